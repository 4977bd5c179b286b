# The agent removes from a node what this annotation says is Muster's. A kubelet may annotate its own Node, and
# could so shed labels and taints that it may not touch itself.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-node-record
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: is-a-kubelet
      expression: '"system:nodes" in request.userInfo.?groups.orValue([])'
  validations:
    - expression: >-
        object.metadata.?annotations[?"muster.dev/owned"].orValue("") ==
        (oldObject == null ? "" : oldObject.metadata.?annotations[?"muster.dev/owned"].orValue(""))
      message: a kubelet may not change the annotation muster.dev/owned
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-node-record
spec:
  policyName: muster-node-record
  validationActions: [Deny]

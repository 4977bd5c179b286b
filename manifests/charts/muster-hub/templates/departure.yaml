# OCM deletes all works in the namespace of a deleted ManagedCluster at once, which would unload the cluster's modules.
# Refused, it tries again until the hub has let go of them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-departure
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: muster.dev/kind, operator: Exists}]
    resourceRules:
      - apiGroups: [work.open-cluster-management.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [manifestworks]
  validations:
    - expression: '!request.userInfo.username.endsWith(":registration-controller-sa")'
      message: Muster's hub removes this work, once it has settled what stays on the cluster
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-departure
spec:
  policyName: muster-departure
  validationActions: [Deny]
---
# The add-on owns the work that holds the agent, and a foreground deletion removes what is owned first.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-addon-departure
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [addon.open-cluster-management.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [clustermanagementaddons, managedclusteraddons]
        resourceNames: [muster]
  validations:
    - expression: request.options.?propagationPolicy.orValue("") != "Foreground"
      message: delete it in the background, or the agent would go before it has revoked the cluster's access grants
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-addon-departure
spec:
  policyName: muster-addon-departure
  validationActions: [Deny]

# What an agent may do on the hub. It is bound in the agent's own work namespace only. Secrets are granted
# one by one, by name, as they travel. These objects outlive an uninstall, as the agents and their works do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-member
  annotations: {helm.sh/resource-policy: keep}
rules:
  # Read its works and hold a finalizer on them. The policy below keeps it from changing anything else.
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks/status]
    verbs: [update, patch]
  # Send its heartbeat.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster-agent]
    verbs: [get, create, update]
  # Renew its own credential.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [muster-agent]
    verbs: [create]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-member
  annotations: {helm.sh/resource-policy: keep}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [work.open-cluster-management.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [manifestworks]
  matchConditions:
    # OCM lets a klusterlet edit its works, and the hub goes by their labels to tell whose they are.
    - name: is-an-agent-or-a-klusterlet-at-a-work-of-musters
      expression: >-
        request.userInfo.username == "system:serviceaccount:" + request.namespace + ":muster-agent" ||
        request.userInfo.?groups.orValue([]).exists(g,
          g.startsWith("system:open-cluster-management:cluster:") && g.endsWith(":addon:muster")) ||
        "system:open-cluster-management:" + request.namespace in request.userInfo.?groups.orValue([]) &&
        [object.metadata.?labels.orValue({}), oldObject.metadata.?labels.orValue({})].exists(labels,
          "muster.dev/kind" in labels || labels[?"open-cluster-management.io/addon-name"].orValue("") == "muster")
  validations:
    - expression: >-
        object.?spec == oldObject.?spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: an agent may change only the finalizers and the status of a work
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-member
  annotations: {helm.sh/resource-policy: keep}
spec:
  policyName: muster-member
  validationActions: [Deny]

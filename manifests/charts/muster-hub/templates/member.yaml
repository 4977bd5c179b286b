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
        resources: [manifestworks, manifestworks/status]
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
        has(request.subResource) ||
        object.?spec == oldObject.?spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: an agent may change only the finalizers and the status of a work
      reason: Forbidden
    # The CRD admits times and numbers that Go cannot decode, and one such work fails the list of the whole fleet's.
    - expression: >-
        !has(request.subResource) ||
        object.?status.?conditions.orValue([]).all(c, timestamp(c.lastTransitionTime) >= timestamp(0)) &&
        object.?status.?resourceStatus.?manifests.orValue([]).all(m,
          m.?resourceMeta.?ordinal.orValue(0) / 2147483648 == 0 &&
          m.?conditions.orValue([]).all(c, timestamp(c.lastTransitionTime) >= timestamp(0)))
      message: a time or an ordinal in the status is out of range
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-member
  annotations: {helm.sh/resource-policy: keep}
spec:
  policyName: muster-member
  validationActions: [Deny]

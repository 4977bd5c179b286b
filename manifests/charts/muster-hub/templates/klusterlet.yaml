# A klusterlet writes these statuses. Their CRDs admit times and quantities that Go cannot decode, and one such object
# fails the list of the whole fleet's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-cluster-status
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.open-cluster-management.io, addon.open-cluster-management.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [managedclusters/status, managedclusteraddons/status]
  validations:
    - expression: object.?status.?conditions.orValue([]).all(c, timestamp(c.lastTransitionTime) >= timestamp(0))
      message: a condition's time is out of range
    - expression: >-
        [object.?status.?capacity.orValue({}), object.?status.?allocatable.orValue({})].all(amounts,
          amounts.all(name, string(amounts[name]).matches("^[-+]?[0-9.]+([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$")))
      message: a capacity is not a quantity
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-cluster-status
spec:
  policyName: muster-cluster-status
  validationActions: [Deny]
---
# The same for the add-on's own works, which a library reads. The hub decodes the status of the others one by one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-addon-work-status
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels: {open-cluster-management.io/addon-name: muster}
    resourceRules:
      - apiGroups: [work.open-cluster-management.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [manifestworks/status]
  validations:
    - expression: >-
        object.?status.?conditions.orValue([]).all(c, timestamp(c.lastTransitionTime) >= timestamp(0)) &&
        object.?status.?resourceStatus.?manifests.orValue([]).all(m,
          m.?resourceMeta.?ordinal.orValue(0) / 2147483648 == 0 &&
          m.?conditions.orValue([]).all(c, timestamp(c.lastTransitionTime) >= timestamp(0)))
      message: a time or an ordinal in the status is out of range
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-addon-work-status
spec:
  policyName: muster-addon-work-status
  validationActions: [Deny]

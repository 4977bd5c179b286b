# A klusterlet writes these statuses. Their CRDs admit times and quantities that Go cannot decode, and one such object
# fails the list of the whole fleet's. The policy muster-member does the same for works.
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

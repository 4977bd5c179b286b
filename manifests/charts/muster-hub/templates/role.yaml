---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-hub
rules:
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - create
  - get
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - aclbindings.hub.muster.dev
  - aclpolicies.hub.muster.dev
  - aclroles.hub.muster.dev
  - authmethods.hub.muster.dev
  - managedclustermodules.hub.kmm.sigs.x-k8s.io
  - managedresources.hub.muster.dev
  - nodepolicies.hub.muster.dev
  - noderegistrations.hub.muster.dev
  resources:
  - customresourcedefinitions
  verbs:
  - update
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - managedclusters.cluster.open-cluster-management.io
  - manifestworks.work.open-cluster-management.io
  - placementdecisions.cluster.open-cluster-management.io
  - placements.cluster.open-cluster-management.io
  resources:
  - customresourcedefinitions
  verbs:
  - update
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - hub.muster.dev
  resources:
  - managedresources
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - hub.muster.dev
  resources:
  - managedresources/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-hub
  namespace: muster-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update

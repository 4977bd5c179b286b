apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-hub
  namespace: muster-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-hub}
subjects:
  - {kind: ServiceAccount, name: muster-hub, namespace: muster-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-hub
  namespace: muster-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-hub}
subjects:
  - {kind: ServiceAccount, name: muster-hub, namespace: muster-system}

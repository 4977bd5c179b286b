apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-agent
  namespace: muster-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-agent}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-agent
  namespace: muster-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-agent}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-system}

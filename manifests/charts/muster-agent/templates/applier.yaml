{{- /* A work may hold any object, RBAC included, so applying works takes every right. Muster's own
controllers need only the generated role. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-agent-applier
rules: {{- toYaml .Values.applierRules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-agent-applier
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-agent-applier}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-system}

# Bind this to whatever scrapes the agent.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-agent-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]

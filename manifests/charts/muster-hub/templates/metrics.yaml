# Bind this to whatever scrapes the hub.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-hub-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]

{{- /* None of these aggregates to Kubernetes' view, edit or admin: whoever edits a hub object is root on the
clusters that it can select. */ -}}
{{- define "muster.readRules" }}
  - apiGroups: [hub.muster.dev, hub.kmm.sigs.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclusters, placements, placementdecisions]
    verbs: [get, list, watch]
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks]
    verbs: [get, list, watch]
  - apiGroups: [addon.open-cluster-management.io]
    resources: [managedclusteraddons]
    verbs: [get, list, watch]
  # The agents' heartbeats.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster-agent]
    verbs: [get, list, watch]
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-viewer
rules:
  {{- include "muster.readRules" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-editor
rules:
  {{- include "muster.readRules" . }}
  - apiGroups: [hub.muster.dev]
    resources: [aclbindings, aclpolicies, aclroles, authmethods, managedresources, nodepolicies, noderegistrations]
    verbs: [create, update, patch, delete]
  - apiGroups: [hub.kmm.sigs.x-k8s.io]
    resources: [managedclustermodules]
    verbs: [create, update, patch, delete]
---
# For `kubectl muster rollout history` and `undo`, and for `diff` of a module whose image the hub builds.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-history
  namespace: muster-system
rules:
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]

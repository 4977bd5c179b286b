{{- /* Stops the hub and removes its finalizers. The lookup finds nothing under `helm template`, whose output,
if applied, would run the Job at once. */ -}}
{{- if and .Values.deploy (lookup "v1" "Namespace" "" "kube-system") }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-hub-uninstall
  namespace: muster-system
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [apps], resources: [deployments], resourceNames: [muster-hub], verbs: [delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-hub-uninstall
  namespace: muster-system
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-hub-uninstall}
subjects:
  - {kind: ServiceAccount, name: muster-hub, namespace: muster-system}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: muster-hub-uninstall
  namespace: muster-system
  annotations: {{ toJson (merge (dict "helm.sh/hook-weight" "1") $hook) }}
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: muster-hub
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: uninstall
          image: {{ quote .Values.image }}
          command: [kubectl-muster, uninstall, --stop-only]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}

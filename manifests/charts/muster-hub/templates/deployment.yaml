{{- if .Values.deploy }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-hub
  namespace: muster-system
  labels: {app.kubernetes.io/name: muster-hub}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: muster-hub}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-hub}
    spec:
      serviceAccountName: muster-hub
      priorityClassName: system-cluster-critical
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations:
        # A hub that manages itself must run to lift a gate that it set.
        - {key: muster.dev/not-ready, operator: Exists}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: muster-hub}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          image: {{ required "image is required: push the one from `make image` and set its reference" .Values.image | quote }}
          command: [muster-hub]
          args:
            - --metrics-bind-address=:8443
            - --health-probe-bind-address=:8081
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # The add-on gives agents the hub's own image.
            - {name: MUSTER_IMAGE, value: {{ quote .Values.image }}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: HTTP_PROXY, value: {{ quote .Values.proxy.httpProxy }}}
            - {name: HTTPS_PROXY, value: {{ quote .Values.proxy.httpsProxy }}}
            - {name: NO_PROXY, value: {{ printf "$(KUBERNETES_SERVICE_HOST),%s" .Values.proxy.noProxy | quote }}}
          ports:
            - {name: metrics, containerPort: 8443}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster-hub
  namespace: muster-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: muster-hub}
---
apiVersion: v1
kind: Service
metadata:
  name: muster-hub-metrics
  namespace: muster-system
  labels: {app.kubernetes.io/name: muster-hub}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: muster-hub}
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
{{- end }}

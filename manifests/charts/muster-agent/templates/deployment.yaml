{{- if .Values.deploy }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-agent
  namespace: muster-system
  labels: {app.kubernetes.io/name: muster-agent}
spec:
  replicas: 1
  # The old pod holds the host's ports, so it goes first. Recreate would wait for ever on a dead node.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: muster-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-agent}
    spec:
      serviceAccountName: muster-agent
      priorityClassName: system-cluster-critical
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: Default # the cluster's DNS runs on the pod network
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      # The taints of a node that is still starting. Tolerating all would keep the agent on a dead or draining node.
      tolerations:
        - {key: muster.dev/not-ready, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.cilium.io/agent-not-ready, operator: Exists}
        - {key: karpenter.sh/unregistered, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: {{ required "image is required: push the one from `make image` and set its reference" .Values.image | quote }}
          command: [muster-agent]
          args:
            - {{ printf "--cluster-name=%s" (required "clusterName is required" .Values.clusterName) | quote }}
            {{- with .Values.workNamespace }}
            - {{ printf "--work-namespace=%s" . | quote }}
            {{- end }}
            - --hub-kubeconfig=/var/run/muster/hub/kubeconfig
            # No replica stands by, so a long Lease only saves writes and rides out a restart of the API server.
            - --leader-elect-lease-duration=60s
            - --metrics-bind-address=:{{ .Values.ports.metrics }}
            - --health-probe-bind-address=:{{ .Values.ports.health }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # Module workers run the agent's own image.
            - {name: MUSTER_IMAGE, value: {{ quote .Values.image }}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: HTTP_PROXY, value: {{ quote .Values.proxy.httpProxy }}}
            - {name: HTTPS_PROXY, value: {{ quote .Values.proxy.httpsProxy }}}
            - {name: NO_PROXY, value: {{ printf "$(KUBERNETES_SERVICE_HOST),%s" .Values.proxy.noProxy | quote }}}
            {{- with .Values.proxy.caBundle }}
            - {name: MUSTER_PROXY_CA, value: {{ quote . }}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
            - {name: health, containerPort: {{ .Values.ports.health }}}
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
          volumeMounts:
            - {name: hub, mountPath: /var/run/muster/hub, readOnly: true}
      volumes:
        - name: hub
          secret: {secretName: {{ quote .Values.hubKubeconfigSecret }}}
{{- end }}

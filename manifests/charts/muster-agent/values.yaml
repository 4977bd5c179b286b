# The cluster's name on the hub.
clusterName: ""
# The hub namespace of the cluster's works. It defaults to clusterName.
workNamespace: ""
# The Secret in muster-system whose key "kubeconfig" reaches the hub.
hubKubeconfigSecret: muster-hub-kubeconfig

# Muster publishes no image: push the one from `make image` and give its full reference here.
image: ""
imagePullSecrets: []
# false leaves out the Deployment, for a program that runs outside its cluster.
deploy: true
nodeSelector:
  kubernetes.io/os: linux
# These add to the tolerations that the program needs.
tolerations: []
# There is no memory limit, because use grows with the cluster.
resources:
  requests: {cpu: 50m, memory: 64Mi}
proxy:
  httpProxy: ""
  httpsProxy: ""
  noProxy: ""
  # PEM certificates to trust, besides the hub's own authority, on the way to the hub.
  caBundle: ""
extraArgs: []
# On the host's network the agent runs before the pod network does, which may be waiting for a driver.
hostNetwork: true
ports:
  metrics: 9781
  health: 9782
# What the agent may apply for a ManagedResource, beyond what its own controllers need.
applierRules:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
  - {nonResourceURLs: ["*"], verbs: ["*"]}

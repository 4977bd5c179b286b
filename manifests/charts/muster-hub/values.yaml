# Muster publishes no image: push the one from `make image` and give its full reference here.
image: ""
imagePullSecrets: []
# false leaves out the Deployment, for a program that runs outside its cluster.
deploy: true
nodeSelector:
  kubernetes.io/os: linux
# These add to the tolerations that the program needs.
tolerations: []
# There is no memory limit, because use grows with the fleet.
resources:
  requests: {cpu: 100m, memory: 128Mi}
proxy:
  httpProxy: ""
  httpsProxy: ""
  noProxy: ""
extraArgs: []
# One replica leads. The others take over when it stops.
replicas: 2

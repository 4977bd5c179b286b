apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
enableServer: false
evictionHard: {memory.available: 10Mi}
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
# Measuring is most of what an idle kubelet does, and emulation makes it dear.
localStorageCapacityIsolation: false
volumeStatsAggPeriod: 1h

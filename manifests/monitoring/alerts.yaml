# Prometheus rules over the hub's metrics. With the Prometheus Operator, this is the spec of a PrometheusRule.
groups:
  - name: muster
    rules:
      - alert: MusterHubNotLeading
        expr: absent(muster_fleet_clusters)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Muster hub is leading. Spokes keep what they have, and no change reaches them.
      - alert: MusterObjectStalled
        expr: muster_object_condition{condition="Stalled"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }}/{{ $labels.name }} is invalid, or its rollout has failed."
          description: "Run: kubectl muster status {{ $labels.kind }}/{{ $labels.name }}"
      - alert: MusterRemovalHeld
        expr: muster_object_condition{condition="RemovalHeld"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Many clusters would lose {{ $labels.kind }}/{{ $labels.name }} at once."
          description: "Restore their labels, or run: kubectl muster approve {{ $labels.kind }}/{{ $labels.name }}"
      - alert: MusterClustersDegraded
        expr: muster_object_clusters{state="Degraded"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }}/{{ $labels.name }} is Degraded on {{ $value }} clusters."
          description: "Run: kubectl muster status {{ $labels.kind }}/{{ $labels.name }}"
      - alert: MusterClustersStuck
        expr: muster_object_clusters{state=~"Progressing|Removing"} > 0 and changes(muster_object_clusters[1h]) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }}/{{ $labels.name }} has been {{ $labels.state }} on {{ $value }} clusters for an hour."
      - alert: MusterClustersOffline
        expr: muster_fleet_clusters{state="Offline"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} clusters send no heartbeat."
      - alert: MusterWritesFailing
        expr: sum(rate(muster_work_requests_total{result="error"}[5m])) > sum(rate(muster_work_requests_total[5m])) / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server refuses most of the hub's writes of ManifestWorks.

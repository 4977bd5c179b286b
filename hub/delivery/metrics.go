package delivery

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
)

// No metric has a cluster among its labels: the series grow with the objects, and not with the fleet.
var (
	objectClustersMetric = prometheus.NewDesc("muster_object_clusters", "Clusters of a hub object, by state.", []string{"kind", "name", "state"}, nil)
	conditionMetric      = prometheus.NewDesc("muster_object_condition", "1 if a condition of a hub object is True.", []string{"kind", "name", "condition"}, nil)
	fleetMetric          = prometheus.NewDesc("muster_fleet_clusters", "Managed clusters, by whether they are online.", []string{"state"}, nil)

	workRequestsMetric = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "muster_work_requests_total", Help: "Requests that change ManifestWorks, by action and result.",
	}, []string{"action", "result"})
)

// count notes a request that changes a work.
func (e *Engine) count(action, namespace, name string, err error) {
	result := "ok"
	if err != nil {
		result = "error"
	}
	workRequestsMetric.WithLabelValues(action, result).Inc()
	if log := e.log.V(1); log.Enabled() {
		log.Info("Changed a work", "action", action, "work", namespace+"/"+name, "result", result)
	}
}

// serveMetrics adds the engine's metrics for as long as it leads: a standby has nothing true to say.
func (e *Engine) serveMetrics() (stop func()) {
	collector := prometheus.CollectorFunc(e.collect)
	if err := metrics.Registry.Register(described{collector}); err != nil {
		e.log.Error(err, "Not serving delivery metrics")
		return func() {}
	}
	return func() { metrics.Registry.Unregister(described{collector}) }
}

// described declares the metrics up front, since there may be no object yet to collect them from.
type described struct{ prometheus.CollectorFunc }

func (described) Describe(out chan<- *prometheus.Desc) {
	out <- objectClustersMetric
	out <- conditionMetric
	out <- fleetMetric
	workRequestsMetric.Describe(out)
}

func (e *Engine) collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int32, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	workRequestsMetric.Collect(out)
	online := map[bool]int32{}
	for _, cluster := range e.fleet.Clusters() {
		online[cluster.Online]++
	}
	gauge(fleetMetric, online[true], "Online")
	gauge(fleetMetric, online[false], string(hubv1.StateOffline))

	for _, o := range e.allObjects() {
		o.mu.Lock()
		status := o.reported
		o.mu.Unlock()
		if status == nil {
			continue
		}
		for state, count := range byState(&status.Counts) {
			gauge(objectClustersMetric, *count, o.key.Kind, o.key.Name, string(state))
		}
		for _, condition := range []string{wire.ConditionReady, wire.ConditionStalled, hubv1.ConditionRemovalHeld} {
			var value int32
			if meta.IsStatusConditionTrue(status.Conditions, condition) {
				value = 1
			}
			gauge(conditionMetric, value, o.key.Kind, o.key.Name, condition)
		}
	}
}

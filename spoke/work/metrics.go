package work

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	repairs = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "muster_agent_repairs_total", Help: "Objects put right after another writer changed or deleted them.",
	})
	orphans = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "muster_agent_orphaned_work", Help: "1 for each work that vanished from the hub without being deleted.",
	}, []string{"work"})
)

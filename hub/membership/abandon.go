package membership

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"muster.dev/muster/api/wire"
)

// What a forced departure leaves unconfirmed is written down.
// +kubebuilder:rbac:groups="",namespace=muster-system,resources=configmaps,verbs=create

// The keys of the ConfigMap that records a forced departure.
const (
	// RecordUnconfirmedKey lists, one Kind/name to a line, what may still be in effect on the cluster.
	RecordUnconfirmedKey = "unconfirmed"
	RecordTimeKey        = "abandonedAt"
	// RecordLastSeenKey is missing if the cluster was online, or was never seen.
	RecordLastSeenKey = "lastSeen"
)

// RecordKey locates the record of a forced departure. The UID is that of the ManagedCluster or add-on that went.
func RecordKey(cluster string, uid types.UID) client.ObjectKey {
	prefix, _, _ := strings.Cut(string(uid), "-")
	return client.ObjectKey{Namespace: wire.SystemNamespace, Name: "abandoned-" + cluster + "-" + prefix}
}

// departing is the object whose deletion started the departure.
func (m *member) departing() client.Object {
	if m.Leaving || m.addOn == nil {
		return m.managed
	}
	return m.addOn
}

func (m *member) abandoned() bool {
	return m.departing().GetAnnotations()[wire.AbandonAnnotation] == "true"
}

// abandon removes works that their cluster has not finished with. The record comes first, so that no crash loses it.
func (r *reconciler) abandon(ctx context.Context, m *member, works []workv1.ManifestWork) error {
	var subjects []string
	for i := range works {
		subjects = append(subjects, subjectOf(&works[i]))
	}
	slices.Sort(subjects)
	key := RecordKey(m.Name, m.departing().GetUID())
	record := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{wire.AbandonAnnotation: m.Name}},
		Data: map[string]string{
			RecordUnconfirmedKey: strings.Join(slices.Compact(subjects), "\n") + "\n",
			RecordTimeKey:        r.clock.Now().UTC().Format(time.RFC3339),
		},
	}
	if !m.LastSeen.IsZero() {
		record.Data[RecordLastSeenKey] = m.LastSeen.UTC().Format(time.RFC3339)
	}
	if err := client.IgnoreAlreadyExists(r.hub.Create(ctx, record)); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Abandoning works", "count", len(works), "record", key)

	// An agent that came back now would put its finalizers back.
	if err := r.suspend(ctx, m.Name); err != nil {
		return err
	}
	for i := range works {
		if err := r.letGo(ctx, &works[i], false); err != nil {
			return err
		}
		if err := r.stripFinalizers(ctx, &works[i]); err != nil {
			return err
		}
	}
	return nil
}

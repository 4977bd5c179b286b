package delivery

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

// Record is what the hub notes on a work, in wire.RecordAnnotation. With the object's status it is all the
// state that a rollout has. Times are in Unix milliseconds.
type Record struct {
	// Revision is the one that the work was rendered from.
	Revision string `json:"revision"`
	// Spec is the hash of the spec as written, and Generation the work's generation then. A later generation
	// means that someone else has edited it.
	Spec       string `json:"spec"`
	Generation int64  `json:"generation"`
	// ClusterUID is the ManagedCluster that the work's status is about.
	ClusterUID types.UID `json:"clusterUID"`
	// Previous is the revision that was applied before this one, and LastGood the last that was Ready.
	Previous string `json:"previous,omitempty"`
	LastGood string `json:"lastGood,omitempty"`
	// Rollout is the ID of the rollout that wrote the revision, if one did.
	Rollout   int64 `json:"rollout,omitempty"`
	UpdatedAt int64 `json:"updatedAt"`
	// ReadyAt is when the revision's soak began.
	ReadyAt int64 `json:"readyAt,omitempty"`
	// Secrets is set if Secrets travel with the work, and OldSecrets until an earlier content's are deleted.
	Secrets    bool `json:"secrets,omitempty"`
	OldSecrets bool `json:"oldSecrets,omitempty"`
}

func (r Record) String() string {
	encoded, _ := json.Marshal(r)
	return string(encoded)
}

func fromMillis(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// Work is the hub's immutable digest of a ManifestWork. It drops the spec and the raw status, which would
// otherwise be most of the hub's memory. Its labels and annotations are only those that are not Muster's.
type Work struct {
	metav1.TypeMeta
	metav1.ObjectMeta

	Owner   Key
	Cluster string
	Content string
	Parts   int
	Record  Record
	// Applied is set if the work's current generation is.
	Applied bool
	// Observation is what the status says of the current generation.
	Observation kind.Observation
}

// DeepCopyObject lets an informer hold the digest, which is never modified.
func (w *Work) DeepCopyObject() runtime.Object { return w }

func (w *Work) deleting() bool { return w.DeletionTimestamp != nil }

// edited reports whether someone else has changed the spec since the hub wrote it.
func (w *Work) edited() bool { return w.Generation > w.Record.Generation }

const ownPrefix = "muster.dev/"

func digest(work *workStatus, k *kind.Kind) *Work {
	w := &Work{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: work.Namespace, Name: work.Name, UID: work.UID, ResourceVersion: work.ResourceVersion,
			Generation: work.Generation, DeletionTimestamp: work.DeletionTimestamp, Finalizers: work.Finalizers,
			Labels: foreign(work.Labels), Annotations: foreign(work.Annotations),
		},
		Owner:   Key{Kind: work.Labels[wire.KindLabel], Name: work.Labels[wire.NameLabel]},
		Cluster: work.Labels[wire.ClusterLabel],
		Content: work.Annotations[wire.ContentAnnotation],
		Parts:   1,
	}
	if parts, err := strconv.Atoi(work.Annotations[wire.PartsAnnotation]); err == nil {
		w.Parts = max(parts, 1)
	}
	// A work without a readable record, such as one taken over from KMM-hub, counts as edited and is rewritten.
	if json.Unmarshal([]byte(work.Annotations[wire.RecordAnnotation]), &w.Record) != nil {
		w.Record = Record{}
	}
	if k != nil {
		w.Applied, w.Observation = observe(work, k)
		w.Observation = distrust(w.Observation, k)
	}
	return w
}

const (
	maxNameBytes = 64
	maxDetails   = 32
	// maxNodes is beyond any real cluster, and keeps one spoke from overflowing the fleet's sums.
	maxNodes = 1_000_000
)

// distrust bounds what a spoke can make the hub remember, add up and print.
func distrust(said kind.Observation, k *kind.Kind) kind.Observation {
	said.Message = wire.Message(said.Message)
	if len(said.Reason) > maxNameBytes || said.Reason != wire.Message(said.Reason) {
		said.Reason = "Reported"
	}
	maps.DeleteFunc(said.Nodes, func(key string, count int32) bool {
		return !slices.Contains(k.NodeTotals, key) || count < 0 || count > maxNodes
	})
	if k.Project == nil || len(said.Details) > maxDetails {
		said.Details = nil
	}
	for key, value := range said.Details {
		if said.Details[key] = wire.Message(value); len(key) > maxNameBytes {
			delete(said.Details, key)
		}
	}
	return said
}

func foreign(entries map[string]string) map[string]string {
	var kept map[string]string
	for key, value := range entries {
		if !strings.HasPrefix(key, ownPrefix) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

// conditionHeld is set by an agent whose site holds it back from the work's generation.
const conditionHeld = "Held"

// observe reads only conditions about the work's current generation.
func observe(work *workStatus, k *kind.Kind) (applied bool, observation kind.Observation) {
	current := func(conditionType string, status metav1.ConditionStatus) *metav1.Condition {
		c := meta.FindStatusCondition(work.Status.Conditions, conditionType)
		if c == nil || c.Status != status || c.ObservedGeneration != work.Generation {
			return nil
		}
		return c
	}
	if work.DeletionTimestamp != nil {
		observation = kind.Observation{State: hubv1.StateProgressing, Reason: "Deleting", Message: "waiting for the cluster to remove it"}
		if c := meta.FindStatusCondition(work.Status.Conditions, workv1.WorkDeleting); c != nil && c.Message != "" {
			observation.Message = c.Message
		}
		return false, observation
	}
	if err := work.Status.unreadable; err != nil {
		return false, kind.Observation{State: hubv1.StateDegraded, Reason: "InvalidStatus", Message: "the work's status does not decode: " + err.Error()}
	}
	if c := current(conditionHeld, metav1.ConditionTrue); c != nil {
		return false, kind.Observation{State: hubv1.StateWaiting, Reason: reasonSiteHold, Message: c.Message}
	}
	if c := current(workv1.WorkApplied, metav1.ConditionFalse); c != nil {
		return false, kind.Observation{State: hubv1.StateDegraded, Reason: "ApplyFailed", Message: applyFailure(&work.Status.ManifestWorkStatus, c)}
	}
	if current(workv1.WorkApplied, metav1.ConditionTrue) == nil {
		return false, applying
	}

	// Feedback is as fresh as Available, which the stock agent writes later than Applied.
	degraded := current(workv1.WorkDegraded, metav1.ConditionTrue)
	if c := current(workv1.WorkAvailable, metav1.ConditionTrue); c != nil {
		observation = k.Observe(&work.Status.ManifestWorkStatus)
	} else {
		observation = kind.Observation{State: hubv1.StateProgressing, Reason: reasonNotAvailable, Message: "applied, and not yet reported available"}
	}
	if degraded != nil && observation.State != hubv1.StateDegraded {
		observation.State, observation.Reason, observation.Message = hubv1.StateDegraded, degraded.Reason, degraded.Message
	}
	return true, observation
}

var applying = kind.Observation{State: hubv1.StateProgressing, Reason: "Applying", Message: "waiting for the cluster to apply it"}

// applyFailure prefers the first failed manifest's own words to the work's summary.
func applyFailure(status *workv1.ManifestWorkStatus, summary *metav1.Condition) string {
	for _, manifest := range status.ResourceStatus.Manifests {
		if c := meta.FindStatusCondition(manifest.Conditions, workv1.ManifestApplied); c != nil && c.Status == metav1.ConditionFalse {
			id := manifest.ResourceMeta
			return id.Kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/") + ": " + c.Message
		}
	}
	return summary.Message
}

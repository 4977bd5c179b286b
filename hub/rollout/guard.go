package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
)

const (
	// QuietPeriod lets a change that arrives in pieces, such as the pages of a Placement, be judged whole.
	QuietPeriod = 2 * time.Second
	// The guard closes when more than guardClusters, and more than one in guardShare of an object's clusters,
	// would lose it within guardMemory.
	guardClusters = 3
	guardShare    = 5
	guardMemory   = 10 * time.Minute
	// batchLength bounds the guard's memory to about ten entries.
	batchLength = time.Minute
)

// Removals are the deselected clusters of one object that still have it.
type Removals struct {
	Clusters []string
	// Latest is when the last of them was deselected.
	Latest time.Time
	// Selected counts the clusters that are to keep it.
	Selected int
	// Approval is the token that an operator has given, if any.
	Approval string
	// Unguarded removals wait only for the quiet period.
	Unguarded bool
}

// Ruling is the guard's answer.
type Ruling struct {
	// Release is set if all of the removals may go ahead, once Status is stored.
	Release bool
	Status  *hubv1.RemovalStatus
	// Until is when the quiet period ends, while it lasts.
	Until time.Time
}

// Guard keeps one slip of a label from stripping a fleet. Once closed it stays closed until the very removals
// that it holds are approved, or none is left.
func Guard(stored *hubv1.RemovalStatus, removals Removals, now time.Time) Ruling {
	status := &hubv1.RemovalStatus{}
	if stored != nil {
		status = stored.DeepCopy()
	}
	if len(removals.Clusters) == 0 {
		if len(status.Recent) == 0 {
			return Ruling{}
		}
		return Ruling{Status: &hubv1.RemovalStatus{Recent: status.Recent}}
	}
	if quiet := removals.Latest.Add(QuietPeriod); now.Before(quiet) {
		return Ruling{Status: stored, Until: quiet}
	}
	if removals.Unguarded {
		return Ruling{Release: true}
	}

	status.Recent = slices.DeleteFunc(status.Recent, func(batch hubv1.RemovalBatch) bool {
		return now.Sub(batch.At.Time) >= guardMemory
	})
	losing := len(removals.Clusters)
	for _, batch := range status.Recent {
		losing += int(batch.Clusters)
	}
	stamp := metav1.NewTime(now).Rfc3339Copy()
	if status.HeldSince == nil && (losing <= guardClusters || losing*guardShare <= losing+removals.Selected) {
		batch := hubv1.RemovalBatch{At: stamp, Clusters: int32(len(removals.Clusters))}
		if last := len(status.Recent) - 1; last >= 0 && status.Recent[last].At.Truncate(batchLength).Equal(now.Truncate(batchLength)) {
			batch.Clusters += status.Recent[last].Clusters
			status.Recent = status.Recent[:last]
		}
		status.Recent = append(status.Recent, batch)
		return Ruling{Release: true, Status: status}
	}

	if status.HeldSince == nil {
		status.HeldSince = &stamp
	} else {
		status.Recent = stored.Recent // ageing alone is no reason to write
	}
	// The time is in the token so that an old approval cannot release the same clusters a second time.
	sum := sha256.Sum256(fmt.Append(nil, status.HeldSince.Unix(), slices.Sorted(slices.Values(removals.Clusters))))
	status.Token = hex.EncodeToString(sum[:6])
	if removals.Approval == status.Token {
		return Ruling{Release: true}
	}
	return Ruling{Status: status}
}

package work

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
)

// Settings are what an operator may tune.
type Settings struct {
	// Class picks the works to apply, by wire.ClassAnnotation. The main agent has none.
	Class string
	// Workers is how many works are handled at once.
	Workers int
	// ClusterID goes into the origin annotation. "<cluster>" reads it from the cluster's identity ConfigMap,
	// and "<default>" does so if there is one.
	ClusterID string
	// SyncPeriod, if set, is how often every object is read again and compared, besides being watched.
	SyncPeriod time.Duration
	// AlwaysUpdate applies unchanged objects too: when their work is taken up, and every SyncPeriod.
	AlwaysUpdate bool
	// PruneGrace is how long a dropped object waits for another work to take it over.
	PruneGrace time.Duration
	// EvictAfter, if set, removes the objects of a work that vanished so long ago.
	EvictAfter time.Duration
	// CollectPeriod, if set, is how often unreferenced ConfigMaps and Secrets older than CollectMinAge go.
	CollectPeriod, CollectMinAge time.Duration
}

// DefaultSettings are the settings that ship.
func DefaultSettings() Settings {
	return Settings{Workers: 10, PruneGrace: 2 * time.Second, CollectMinAge: 10 * time.Minute}
}

// Validate names the first setting that cannot be used.
func (s Settings) Validate() error {
	switch {
	case s.Class != "" && validation.IsDNS1123Label(s.Class) != nil:
		return fmt.Errorf("the class %q is not a DNS label", s.Class)
	case s.Workers < 1:
		return fmt.Errorf("there must be at least one worker, not %d", s.Workers)
	case min(s.SyncPeriod, s.PruneGrace, s.EvictAfter, s.CollectPeriod, s.CollectMinAge) < 0:
		return errors.New("the sync period, prune grace, eviction time and garbage collector's times cannot be negative")
	}
	return nil
}

// Options are an applier's settings and surroundings.
type Options struct {
	Settings
	Hub *rest.Config
	// Namespace holds the works on the hub.
	Namespace string
	// Clock times the sync period, eviction and garbage collection. Graces and back-offs, which wait for
	// other processes, keep real time.
	Clock clock.WithTickerAndDelayedExecution
}

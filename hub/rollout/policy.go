// Package rollout decides which clusters may change, and which may lose an object. Its functions depend only on
// stored state and the time that they are given, so a restart of the hub changes no decision.
package rollout

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the hub's image has no zone files

	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
)

// Policy is a compiled hubv1.Rollout.
type Policy struct {
	// Soak is how long a cluster must stay Ready to pass.
	Soak time.Duration

	deadline       time.Duration
	maxConcurrency *intstr.IntOrString
	maxFailures    *intstr.IntOrString
	failedPhase    hubv1.RolloutPhase
	canaries       labels.Selector // nil if unset
	everyKernel    bool
	window         *window
}

// NewPolicy checks what the schema cannot.
func NewPolicy(spec *hubv1.Rollout) (*Policy, error) {
	policy := &Policy{
		Soak:           spec.MinSuccessTime.Or(0),
		deadline:       spec.ProgressDeadline.Or(0),
		maxConcurrency: spec.MaxConcurrency,
		maxFailures:    spec.MaxFailures,
		failedPhase:    hubv1.RolloutHalted,
		everyKernel:    spec.Canary != nil && spec.Canary.EveryKernel,
	}
	if spec.OnFailure == hubv1.FailurePolicyRollback {
		policy.failedPhase = hubv1.RolloutRolledBack
	}
	var err error
	if spec.Canary != nil && spec.Canary.ClusterSelector != nil {
		if policy.canaries, err = metav1.LabelSelectorAsSelector(spec.Canary.ClusterSelector); err != nil {
			return nil, fmt.Errorf("spec.rollout.canary.clusterSelector: %w", err)
		}
	}
	if spec.Window != nil {
		if policy.window, err = newWindow(spec.Window); err != nil {
			return nil, fmt.Errorf("spec.rollout.window.%w", err)
		}
	}
	return policy, nil
}

// scale resolves a number or a percentage of the fleet. The schema has refused anything else.
func scale(limit *intstr.IntOrString, unset, total int, roundUp bool) int {
	scaled, err := intstr.GetScaledValueFromIntOrPercent(limit, total, roundUp)
	if err != nil {
		return unset
	}
	return scaled
}

type window struct {
	schedule cron.Schedule
	length   time.Duration
	zone     *time.Location
}

func newWindow(spec *hubv1.Window) (*window, error) {
	zone, err := time.LoadLocation(spec.TimeZone)
	if err != nil {
		return nil, fmt.Errorf("timeZone: %w", err)
	}
	// The parser would take a zone from the front of the schedule, and panics if nothing follows it.
	if strings.Contains(spec.Schedule, "=") {
		return nil, errors.New("schedule: must be five cron fields; set the zone in timeZone")
	}
	schedule, err := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(spec.Schedule)
	if err != nil {
		return nil, fmt.Errorf("schedule: %w", err)
	}
	if schedule.Next(time.Unix(0, 0)).IsZero() {
		return nil, errors.New("schedule: names a day that never comes")
	}
	if spec.Duration.Or(0) <= 0 {
		return nil, errors.New("duration: must be longer than zero")
	}
	return &window{schedule: schedule, length: spec.Duration.Or(0), zone: zone}, nil
}

// opens returns the start of the window that now is in, or else of the next one.
func (w *window) opens(now time.Time) time.Time {
	return w.schedule.Next(now.Add(-w.length).In(w.zone))
}

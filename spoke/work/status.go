package work

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/fields"
	"muster.dev/muster/spoke/work/health"
	"muster.dev/muster/spoke/work/rules"
	"muster.dev/muster/spoke/work/target"
)

// Reasons of a work's Degraded and Progressing conditions, besides those that its objects give.
const (
	reasonApplyFailed = "ApplyFailed"
	reasonConflict    = "Conflict"
	reasonFight       = "Fight"
	reasonPruneFailed = "PruneFailed"
	reasonPruning     = "Pruning"
	reasonMissing     = "Missing"
	reasonHealthy     = "Healthy"
)

// usableReason is what the hub's schema accepts. Objects' own reasons are free text.
var usableReason = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,127}$`)

// account is what a pass found out besides the state of the plan's items.
type account struct {
	// held is set if the plan is not of the work's generation.
	held                bool
	generation          int64
	recordErr, pruneErr error
	pruning             string
}

func condition(kind string, holds bool, reason, message string) metav1.Condition {
	c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: wire.Message(message)}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// buildStatus derives a work's whole status. From the previous one it takes the times of transitions, and the
// conditions that others have put there. A work that is held before it has a plan keeps what it had.
func buildStatus(p *plan, account account, previous *workv1.ManifestWorkStatus, now time.Time) workv1.ManifestWorkStatus {
	status := workv1.ManifestWorkStatus{ResourceStatus: previous.ResourceStatus}
	if p != nil {
		before := make(map[target.ID][]metav1.Condition, len(p.items))
		for _, m := range previous.ResourceStatus.Manifests {
			before[idOf(m.ResourceMeta)] = m.Conditions
		}
		status.ResourceStatus.Manifests = make([]workv1.ManifestCondition, len(p.items))
		for ordinal, it := range p.items {
			m := it.status(ordinal, account.recordErr)
			stamp(m.Conditions, p.generation, before[idOf(m.ResourceMeta)], now)
			status.ResourceStatus.Manifests[ordinal] = m
		}
		status.Conditions = p.conditions(account, status.ResourceStatus.Manifests, now)
		stamp(status.Conditions, p.generation, previous.Conditions, now)
	}
	for _, c := range previous.Conditions {
		ours := c.Type == wire.ConditionHeld || p != nil && (c.Type == workv1.WorkDeleting || strings.HasPrefix(c.Reason, rules.ReasonPrefix))
		if !ours && meta.FindStatusCondition(status.Conditions, c.Type) == nil {
			status.Conditions = append(status.Conditions, c)
		}
	}
	if account.held {
		message := fmt.Sprintf("the site holds this cluster with ConfigMap %s/%s", wire.SystemNamespace, wire.HoldName)
		held := []metav1.Condition{condition(wire.ConditionHeld, true, "SiteHold", message)}
		stamp(held, account.generation, previous.Conditions, now)
		status.Conditions = append(status.Conditions, held...)
	}
	return status
}

func stamp(conditions []metav1.Condition, generation int64, previous []metav1.Condition, now time.Time) {
	for i := range conditions {
		c := &conditions[i]
		c.ObservedGeneration, c.LastTransitionTime = generation, metav1.NewTime(now).Rfc3339Copy()
		if was := meta.FindStatusCondition(previous, c.Type); was != nil && was.Status == c.Status {
			c.LastTransitionTime = was.LastTransitionTime
		}
	}
}

func (it *item) status(ordinal int, recordErr error) workv1.ManifestCondition {
	m := it.manifest
	resource := workv1.ManifestResourceMeta{
		Ordinal: int32(ordinal), Group: m.GVK.Group, Version: m.GVK.Version, Kind: m.GVK.Kind, Namespace: m.Namespace, Name: m.Name, //nolint:gosec // a work is under 2 MB
	}
	applied := condition(workv1.ManifestApplied, true, workv1.AppliedManifestComplete, "")
	if err := cmp.Or(it.err, recordErr); err != nil {
		applied = condition(workv1.ManifestApplied, false, workv1.AppliedManifestFailed, err.Error())
		if errors.As(err, new(*fields.RuleError)) {
			applied.Reason = workv1.AppliedManifestSSAIgnoreFieldError
		} else if isConflict(err) {
			applied.Reason = "ApplyConflict"
		}
	}
	available := condition(workv1.ManifestAvailable, true, "ResourceAvailable", "")
	switch {
	case it.intent == nil:
		available.Status, available.Reason = metav1.ConditionUnknown, "IncompleteResourceMeta"
		return workv1.ManifestCondition{ResourceMeta: resource, Conditions: []metav1.Condition{applied, available}}
	case it.mode == unmanaged:
		available.Reason = "ResourceIgnored"
	case it.seen.failure != "":
		available.Status, available.Reason, available.Message = metav1.ConditionUnknown, "FetchingResourceFailed", it.seen.failure
	case it.seen.uid == "":
		available.Status, available.Reason = metav1.ConditionFalse, "ResourceNotAvailable"
	}
	resource.Resource, resource.Namespace = it.ref.Resource, it.ref.Namespace
	conditions := []metav1.Condition{applied, available}
	add := func(c metav1.Condition) {
		if meta.FindStatusCondition(conditions, c.Type) == nil {
			conditions = append(conditions, c)
		}
	}
	if it.complete != nil {
		add(*it.complete)
	}
	for _, c := range it.seen.conditions {
		add(c)
	}
	if it.seen.uid == "" && it.mode != unmanaged {
		for _, c := range rules.Unknown(it.GVK.GroupKind(), it.config.Conditions) {
			add(c)
		}
	}
	return workv1.ManifestCondition{ResourceMeta: resource, Conditions: conditions, StatusFeedbacks: workv1.StatusFeedbackResult{Values: it.seen.feedback}}
}

func isConflict(err error) bool { return errors.As(err, &conflict{}) || isFieldConflict(err) }

// findings collects what makes one of a work's conditions true.
type findings struct {
	reason, first string
	count         int
}

func (f *findings) add(reason, message string) {
	if f.count++; f.count == 1 {
		f.reason, f.first = reason, message
	}
}

func (f *findings) message() string {
	if f.count > 1 {
		return fmt.Sprintf("%.900s (and %d more)", f.first, f.count-1)
	}
	return f.first
}

func (p *plan) conditions(account account, manifests []workv1.ManifestCondition, now time.Time) []metav1.Condition {
	// Troubles are the agent's own, and are reported even if the work has rules for Degraded.
	var failures, troubles, unhealthy, underWay findings
	if account.recordErr != nil {
		failures.add(reasonApplyFailed, account.recordErr.Error())
	}
	for ordinal, it := range p.items {
		verdict := it.seen.verdict()
		if !usableReason.MatchString(verdict.Reason) {
			verdict.Reason = "NotHealthy"
		}
		switch {
		case isConflict(it.err):
			failures.add(reasonConflict, it.failure(ordinal).Error())
		case it.err != nil:
			failures.add(reasonApplyFailed, it.failure(ordinal).Error())
		case !it.fight.next(now).IsZero():
			troubles.add(reasonFight, it.String()+": another writer keeps undoing it, so repairs are slowed down")
		case verdict.State == health.Failed:
			unhealthy.add(verdict.Reason, it.String()+": "+verdict.Message)
		case verdict.State == health.Progressing:
			underWay.add(verdict.Reason, it.String()+": "+verdict.Message)
		case it.seen.uid == "" && it.mode != unmanaged && !it.frozen:
			underWay.add(reasonMissing, it.String()+": it does not exist")
		}
	}
	if account.pruneErr != nil {
		troubles.add(reasonPruneFailed, account.pruneErr.Error())
	}
	if account.pruning != "" {
		underWay.add(reasonPruning, account.pruning)
	}

	applied := condition(workv1.WorkApplied, true, "AppliedManifestWorkComplete", "")
	if failures.count > 0 {
		applied, troubles = condition(workv1.WorkApplied, false, "AppliedManifestWorkFailed", failures.message()), failures
	}
	byRules := aggregateRules(manifests)
	pick := func(kind string, f findings, overrides bool) metav1.Condition {
		c, ruled := byRules[kind]
		if delete(byRules, kind); ruled && !overrides {
			return c
		}
		return condition(kind, f.count > 0, cmp.Or(f.reason, reasonHealthy), f.message())
	}
	conditions := []metav1.Condition{
		applied, aggregateAvailable(manifests),
		pick(workv1.WorkDegraded, cmp.Or(troubles, unhealthy), troubles.count > 0), pick(workv1.WorkProgressing, underWay, false),
	}
	for _, kind := range slices.Sorted(maps.Keys(byRules)) {
		conditions = append(conditions, byRules[kind])
	}
	return conditions
}

func aggregateAvailable(manifests []workv1.ManifestCondition) metav1.Condition {
	counts := map[metav1.ConditionStatus]int{}
	for _, m := range manifests {
		counts[meta.FindStatusCondition(m.Conditions, workv1.ManifestAvailable).Status]++
	}
	if missing := counts[metav1.ConditionFalse]; missing > 0 {
		return condition(workv1.WorkAvailable, false, "ResourcesNotAvailable", fmt.Sprintf("%d of %d objects do not exist", missing, len(manifests)))
	}
	available := condition(workv1.WorkAvailable, true, "ResourcesAvailable", "")
	if unknown := counts[metav1.ConditionUnknown]; unknown > 0 {
		available.Status, available.Reason = metav1.ConditionUnknown, "ResourcesStatusUnknown"
		available.Message = fmt.Sprintf("%d of %d objects could not be looked up", unknown, len(manifests))
	}
	return available
}

// aggregateRules combines each rule-made condition over the manifests, with the message of the one that decides.
// One object is enough to make a work Degraded or Progressing; for anything else it takes them all.
func aggregateRules(manifests []workv1.ManifestCondition) map[string]metav1.Condition {
	aggregated := map[string]metav1.Condition{}
	for _, m := range manifests {
		for _, c := range m.Conditions {
			if !strings.HasPrefix(c.Reason, rules.ReasonPrefix) {
				continue
			}
			rank := []metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionUnknown, metav1.ConditionFalse}
			if c.Type == workv1.WorkDegraded || c.Type == workv1.WorkProgressing {
				slices.Reverse(rank)
			}
			if slices.Index(rank, c.Status) > slices.Index(rank, aggregated[c.Type].Status) {
				aggregated[c.Type] = metav1.Condition{Type: c.Type, Status: c.Status, Reason: "ConditionRulesAggregated", Message: c.Message}
			}
		}
	}
	return aggregated
}

// isComplete says that some manifest has completed, and every one that can has.
func (p *plan) isComplete() (complete bool) {
	for _, it := range p.items {
		if it.complete == nil && meta.FindStatusCondition(rules.Unknown(it.GVK.GroupKind(), it.config.Conditions), workv1.ManifestComplete) != nil {
			return false
		}
		complete = complete || it.complete != nil
	}
	return complete
}

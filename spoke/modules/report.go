package modules

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

// The reasons of a Module's report.
const (
	reasonLoaded         = "Loaded"
	reasonFieldsIgnored  = "FieldsIgnored"
	reasonLoading        = "Loading"
	reasonUnloading      = "Unloading"
	reasonInvalid        = "InvalidSpec"
	reasonUnsupported    = "Unsupported"
	reasonNoNodeSelected = "NoNodeSelected"
	reasonNodeFailed     = "NodeFailed"
	reasonUnmapped       = "KernelUnmapped"
	reasonPluginRefused  = "DevicePluginRefused"
)

// reportInterval spaces out reports of mere progress, each of which travels to the hub. A new verdict goes at once.
const reportInterval = time.Second

// verdict is how a Module stands on one node, by the loader's evidence or by KMM's.
type verdict struct {
	node string
	standing
	state   spokev1.ModuleState
	message string
	// selected is set when the Module targets the node, and current when what it asks for is loaded there.
	selected, current bool
	// desired is set when the node has a configuration to load.
	desired, pluginReady bool
	keepsPlugin          bool
}

// report is how a Module stands in the cluster.
type report struct {
	ready           metav1.ConditionStatus
	reason, message string
	totals          map[string]int
}

// summarize folds verdicts, which are in the order of their nodes' names, into one report.
func summarize(in *intent, verdicts []verdict) report {
	totals := map[string]int{}
	byState := map[spokev1.ModuleState][]verdict{}
	count := func(total string, counts bool) {
		if counts {
			totals[total]++
		}
	}
	for _, v := range verdicts {
		byState[v.state] = append(byState[v.state], v)
		count(wire.NodesTargeted, v.selected)
		count(wire.NodesLoaded, v.selected && v.current)
		count(wire.NodesFailed, v.state == spokev1.ModuleFailed)
		count(wire.NodesUnmapped, v.state == spokev1.ModuleUnmapped)
	}
	failed, unmapped, progressing := byState[spokev1.ModuleFailed], byState[spokev1.ModuleUnmapped], byState[spokev1.ModuleProgressing]
	switch {
	case in.invalid != nil && !in.deleted():
		return report{metav1.ConditionFalse, reasonInvalid, in.invalid.Error(), totals}
	case len(failed) > 0 && in.matched == 0 && !in.deleted() && (failed[0].readyLabel || failed[0].keepsPlugin):
		return report{metav1.ConditionFalse, reasonNoNodeSelected, failed[0].message, totals}
	case len(failed) > 0:
		return report{metav1.ConditionFalse, reasonNodeFailed, nameNodes(append(failed, unmapped...)), totals}
	case len(unmapped) > 0:
		return report{metav1.ConditionFalse, reasonUnmapped, nameNodes(unmapped), totals}
	case len(progressing) > 0 && in.deleted():
		return report{metav1.ConditionUnknown, reasonUnloading, nameNodes(progressing), totals}
	case len(progressing) > 0:
		return report{metav1.ConditionUnknown, reasonLoading, nameNodes(progressing), totals}
	case in.deleted():
		return report{metav1.ConditionUnknown, reasonUnloading, "being deleted", totals}
	}
	return report{metav1.ConditionTrue, reasonLoaded, fmt.Sprintf("loaded on %d of %d nodes", totals[wire.NodesLoaded], totals[wire.NodesTargeted]), totals}
}

// nameNodes quotes each node's message once, with the other nodes that share it, for as long as there is room.
// Nodes that merely queue behind another come last.
func nameNodes(verdicts []verdict) string {
	const room = wire.MaxMessageBytes - len("; and 999999 more")
	var messages []string
	byMessage := map[string][]verdict{}
	for _, v := range verdicts {
		if byMessage[v.message] == nil && v.message != waitingForTurn {
			messages = append(messages, v.message)
		}
		byMessage[v.message] = append(byMessage[v.message], v)
	}
	var text string
	named := 0
	for _, message := range append(messages, waitingForTurn) {
		for i, v := range byMessage[message] {
			next := ", " + v.node
			switch i {
			case 0:
				next = fmt.Sprintf("; node %s (kernel %s): %s", v.node, cmp.Or(v.kernel, "unknown"), message)
			case 1:
				next = "; same on " + v.node
			}
			if named > 0 && len(text)+len(next) > room {
				return fmt.Sprintf("%s; and %d more", text, len(verdicts)-named)
			}
			text, named = strings.TrimPrefix(text+next, "; "), named+1
		}
	}
	return text
}

// noteGaps says what the spec asks for and the agent's loader does not do. A failure of a node comes first.
func (r *report) noteGaps(in *intent, pluginRefusal error) {
	switch ignored := in.ignoredFields(); {
	case r.ready == metav1.ConditionFalse || in.deleted():
	case pluginRefusal != nil:
		r.ready, r.reason, r.message = metav1.ConditionFalse, reasonPluginRefused, pluginRefusal.Error()
	case in.Spec.DRA != nil:
		r.ready, r.reason, r.message = metav1.ConditionFalse, reasonUnsupported, "dra is not acted on without KMM; "+r.message
	case len(ignored) > 0 && r.ready == metav1.ConditionTrue:
		r.reason, r.message = reasonFieldsIgnored, r.message+"; not acted on: "+strings.Join(ignored, ", ")
	}
}

func (r *report) annotations(generation int64) map[string]string {
	annotations := map[string]string{
		wire.ModuleObservedGenerationAnnotation: strconv.FormatInt(generation, 10),
		wire.ModuleReadyAnnotation:              string(r.ready),
		wire.ModuleReasonAnnotation:             r.reason,
		wire.ModuleMessageAnnotation:            wire.Message(r.message),
	}
	for _, total := range wire.ModuleNodeTotals() {
		annotations[wire.ModuleNodesAnnotationPrefix+total] = strconv.Itoa(r.totals[total])
	}
	return annotations
}

// counters fills in KMM's counters.
func counters(in *intent, verdicts []verdict) kmmv1.ModuleStatus {
	status := kmmv1.ModuleStatus{ImageRebuildTriggerGeneration: in.Status.ImageRebuildTriggerGeneration}
	count := func(counters *kmmv1.NodeCounters, desired, available bool) {
		counters.NodesMatchingSelectorNumber++
		if desired {
			counters.DesiredNumber++
		}
		if available {
			counters.AvailableNumber++
		}
	}
	for _, v := range verdicts {
		if v.selected && in.Spec.ModuleLoader != nil {
			count(&status.ModuleLoader, v.desired, v.current)
		}
		if v.selected && in.Spec.DevicePlugin != nil {
			count(&status.DevicePlugin, v.readyLabel || in.Spec.ModuleLoader == nil, v.pluginReady)
		}
	}
	return status
}

// KMM's counters are in the status.
// +kubebuilder:rbac:groups=kmm.sigs.x-k8s.io,resources=modules/status,verbs=patch

// publish writes what has changed of a report and of the counters. It returns how long it has put that off for.
func (l *loader) publish(ctx context.Context, module *kmmv1.Module, report report, status kmmv1.ModuleStatus) (time.Duration, error) {
	next := module.DeepCopy()
	for key, value := range report.annotations(module.Generation) {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, key, value)
	}
	next.Status = status
	reported, counted := maps.Equal(next.Annotations, module.Annotations), next.Status == module.Status
	if reported && counted {
		return 0, nil
	}
	same := func(key string) bool { return next.Annotations[key] == module.Annotations[key] }
	key := client.ObjectKeyFromObject(module)
	if wait := reportInterval - time.Since(l.reportedAt[key]); wait > 0 && report.ready == metav1.ConditionUnknown &&
		same(wire.ModuleObservedGenerationAnnotation) && same(wire.ModuleReadyAnnotation) {
		return wait, nil
	}
	l.reportedAt[key] = time.Now() // Real time, as the queue that brings the Module back keeps.
	// The counters go first, so that they are right by the time that the report says Ready.
	if !counted {
		counting := module.DeepCopy()
		counting.Status = status
		if err := l.client.Status().Patch(ctx, counting, lockedPatch(module)); err != nil {
			return 0, err
		}
		module = counting
	}
	if reported {
		return 0, nil
	}
	reporting := module.DeepCopy()
	reporting.Annotations = next.Annotations
	return 0, l.client.Patch(ctx, reporting, lockedPatch(module))
}

// lockedPatch applies only to the version that was read, and so never to a namesake of the object.
func lockedPatch(from client.Object) client.Patch {
	return client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{})
}

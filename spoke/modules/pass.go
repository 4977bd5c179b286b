package modules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

// parallelNodes is how many nodes' writes are in flight at once.
const parallelNodes = 16

// A pod that the API server refuses is offered again every admissionInterval, and is a failure only after
// admissionGrace: a new namespace gets its default service account a moment after it is created.
const (
	admissionInterval = 250 * time.Millisecond
	admissionGrace    = 10 * time.Second
)

// pass is one round of the loader over the nodes of one Module.
type pass struct {
	*loader
	in     *intent
	plugin *appsv1.DaemonSet
	now    time.Time
	visits []*visit
	// leftovers are the records and workers of nodes that are gone.
	leftovers []client.Object
}

// visit is a pass's business with one node.
type visit struct {
	decision
	// record is as it is stored. It has no UID while it is not.
	record  *spokev1.NodeModule
	workers []*corev1.Pod
	// after is when the node needs another pass even if nothing happens.
	after time.Duration
	err   error
}

// survey gathers the facts about each node that the Module selects or has a record of.
func (l *loader) survey(ctx context.Context, in *intent, nodes []corev1.Node) (*pass, error) {
	var recordList spokev1.NodeModuleList
	var podList corev1.PodList
	options := append(ofModule(client.ObjectKeyFromObject(in)), client.UnsafeDisableDeepCopy)
	if err := errors.Join(l.client.List(ctx, &recordList, options...), l.client.List(ctx, &podList, options...)); err != nil {
		return nil, err
	}
	records := map[string]*spokev1.NodeModule{}
	for i := range recordList.Items {
		records[recordList.Items[i].Spec.Node] = &recordList.Items[i]
	}
	pods := map[string]map[string][]*corev1.Pod{roleWorker: {}, rolePlugin: {}}
	for i := range podList.Items {
		if pod := &podList.Items[i]; pods[pod.Labels[roleLabel]] != nil {
			byNode := pods[pod.Labels[roleLabel]]
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}

	p := &pass{loader: l, in: in, plugin: pluginDaemonSet(in.Module), now: l.clock.Now()}
	for i := range nodes {
		node := &nodes[i]
		record := records[node.Name]
		if record == nil && (in.deleted() || !in.selects(node)) {
			continue
		}
		if record == nil {
			record = newRecord(in.Module, node.Name)
		}
		v, err := p.visit(ctx, node, record, pods[roleWorker][node.Name], pods[rolePlugin][node.Name])
		if err != nil {
			return nil, err
		}
		p.visits = append(p.visits, v)
		delete(records, node.Name)
		delete(pods[roleWorker], node.Name)
	}
	for _, record := range records {
		p.leftovers = append(p.leftovers, record)
	}
	for _, workers := range pods[roleWorker] {
		for _, pod := range workers {
			p.leftovers = append(p.leftovers, pod)
		}
	}
	return p, nil
}

// newRecord has no owner reference: deleting the Module in the foreground would take the record first, and
// with it the knowledge of what to unload.
func newRecord(module *kmmv1.Module, node string) *spokev1.NodeModule {
	return &spokev1.NodeModule{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: module.Namespace, Name: spokev1.NodeModuleName(module.Name, node), Labels: map[string]string{moduleLabel: module.Name},
		},
		Spec: spokev1.NodeModuleSpec{Module: module.Name, Node: node},
	}
}

func (p *pass) visit(ctx context.Context, node *corev1.Node, record *spokev1.NodeModule, workers, plugins []*corev1.Pod) (*visit, error) {
	v := &visit{record: record, workers: workers, decision: decision{
		NodeModuleStatus: *record.Status.DeepCopy(),
		facts: facts{
			goal: p.in.goalFor(node, &record.Status), node: node.Name, now: p.now,
			bootID: node.Status.NodeInfo.BootID, kernel: kernelOf(node), unreachable: unreachable(node),
			retry: p.in.Annotations[wire.RetryAnnotation], plugin: observePlugin(p.plugin, plugins),
		},
	}}
	if v.selected && p.in.invalid == nil {
		v.Selector = p.in.Spec.Selector
	}
	if pod := v.workerPod(); pod != nil {
		v.outcome = workerOutcome(pod)
	}
	// A worker's outcome may yet give the node a working configuration in this pass.
	if (v.Working != nil || v.Worker != nil) && v.remove || v.outdated() {
		v.blocker = p.blocker(ctx, v, node)
	}
	var err error
	v.neighbours, err = neighboursOf(ctx, p.client, record)
	return v, err
}

// workerPod returns the pod of the stored record's step, if it is there.
func (v *visit) workerPod() *corev1.Pod {
	if v.record.Status.Worker == nil {
		return nil
	}
	if at := slices.IndexFunc(v.workers, func(pod *corev1.Pod) bool { return pod.Name == workerName(v.record) }); at >= 0 {
		return v.workers[at]
	}
	return nil
}

// unreachable is not NotReady: a node may well be that until its driver is loaded.
func unreachable(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionUnknown
	})
}

// blocker says what has yet to leave the node before its module may be unloaded, and drains it if it is time.
func (p *pass) blocker(ctx context.Context, v *visit, node *corev1.Node) string {
	if _, labelled := node.Labels[p.in.ReadyLabel()]; v.plugin.present && !v.offersDevicesAlone(p.in) || v.plugin.wanted && labelled {
		return "waiting for the device plugin to stop"
	}
	if !p.in.upgrade.Drain || v.remove {
		return ""
	}
	if v.Stage != spokev1.StageSwapping || !hasUpgradeTaint(node) {
		return "waiting for the taint " + spokev1.ModuleUpgradeTaint
	}
	if v.Worker != nil || v.Presence == spokev1.PresenceAbsent || v.Checked != v.attempt(v.load) {
		return "draining"
	}
	waiting := p.drain(ctx, node.Name)
	if waiting != "" {
		v.after = drainInterval
	}
	return waiting
}

// offersDevicesAlone is true where the Module has only a device plugin left, which no label would stop.
func (v *visit) offersDevicesAlone(in *intent) bool {
	return v.selected && v.plugin.wanted && in.Spec.ModuleLoader == nil
}

// run decides on every node and carries the decisions out. One node's error stops no other.
func (p *pass) run(ctx context.Context) error {
	decisions := make([]*decision, len(p.visits))
	for i, v := range p.visits {
		decisions[i] = &v.decision
	}
	decide(decisions, p.in.maxUnavailable())

	var group errgroup.Group
	group.SetLimit(parallelNodes)
	for _, v := range p.visits {
		group.Go(func() error {
			if v.err = p.save(ctx, v); v.err == nil {
				v.err = p.runWorker(ctx, v)
				return nil
			}
			// Only what is stored counts as evidence.
			v.NodeModuleStatus = *v.record.Status.DeepCopy()
			v.State, v.Message = spokev1.ModuleProgressing, wire.Message("saving its record: "+v.err.Error())
			return nil
		})
	}
	errs := []error{group.Wait()}
	for _, v := range p.visits {
		if v.err != nil {
			errs = append(errs, fmt.Errorf("node %s: %w", v.node, v.err))
		}
	}
	for _, leftover := range p.leftovers {
		errs = append(errs, p.deleteExactly(ctx, leftover))
	}
	return errors.Join(errs...)
}

// The records are the loader's own.
// +kubebuilder:rbac:groups=spoke.muster.dev,resources=nodemodules,verbs=get;list;watch;create;update;delete

func (p *pass) save(ctx context.Context, v *visit) error {
	stored := v.record.UID != ""
	if v.finished() {
		if stored {
			return p.deleteExactly(ctx, v.record)
		}
		return nil
	}
	if stored && equality.Semantic.DeepEqual(v.record.Status, v.NodeModuleStatus) {
		return nil
	}
	record := v.record.DeepCopy()
	v.DeepCopyInto(&record.Status)
	var err error
	if stored {
		err = p.client.Update(ctx, record)
	} else {
		err = p.client.Create(ctx, record)
	}
	if err == nil {
		v.record = record
	}
	return err
}

// finished is true when the Module has no more business with the node.
func (v *visit) finished() bool { return !v.selected && !v.keepsPlugin && v.idle() }

// Workers run in their Module's namespace, where its pull secret and service account are.
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;create;delete

// runWorker makes the node's worker pods match its record: the one that is recorded, and no other.
func (p *pass) runWorker(ctx context.Context, v *visit) error {
	current, busy := v.workerPod(), false
	for _, pod := range v.workers {
		if pod == current && v.Worker != nil {
			continue
		}
		// Two workers never run at once, since the earlier one might yet undo what the later one does.
		busy = busy || !finished(pod)
		if err := p.deleteExactly(ctx, pod); err != nil {
			return err
		}
	}
	if v.Worker == nil || current != nil || busy {
		return nil
	}
	pod := p.workerPod(p.in.Module, v.record)
	err := p.client.Create(ctx, pod)
	if !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
		return err
	}
	if v.State != spokev1.ModuleFailed && p.now.Sub(v.Worker.Since.Time) < admissionGrace {
		v.after = admissionInterval
		return nil
	}
	// Without the pod's name, which changes with each try, the report stays as it is while the cause does.
	v.observeOutcome(outcome{failure: wire.Message(strings.ReplaceAll(err.Error(), pod.Name, v.record.Name))})
	v.State, v.Message = v.describe(&pace{})
	return p.save(ctx, v)
}

func (p *pass) verdicts() []verdict {
	var verdicts []verdict
	for _, v := range p.visits {
		if v.finished() && v.err == nil {
			continue
		}
		verdict := verdict{
			node: v.node, state: v.State, message: v.Message, selected: v.selected, keepsPlugin: v.keepsPlugin,
			current: v.serving() && sameModule(v.load, v.Working), desired: v.wanted() != nil, pluginReady: v.plugin.ready,
			standing: standing{
				bootID: v.BootID, kernel: v.Kernel, loaded: v.serving(), readyLabel: v.serving(),
				pluginLabel: v.plugin.running && v.offersDevices(), taint: v.Stage == spokev1.StageSwapping,
			},
		}
		if p.in.Spec.ModuleLoader == nil && v.idle() {
			verdict.loaded, verdict.current = v.plugin.running || !v.plugin.wanted, !v.plugin.pending()
		}
		if verdict.readyLabel {
			verdict.version = v.Working.Version
		}
		if !verdict.loaded {
			verdict.waiting = v.Message
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

// nextPass is how long until some node needs attention without an event, or zero if none does.
func (p *pass) nextPass() time.Duration {
	var after time.Duration
	for _, v := range p.visits {
		after = sooner(after, v.after)
		for _, failure := range []*spokev1.ModuleFailure{v.UpgradeFailure, v.Failure} {
			if failure != nil && failure.RetryAt != nil {
				after = sooner(after, failure.RetryAt.Sub(p.now))
			}
		}
	}
	return after
}

// sooner returns the shorter of two waits, where one that is not positive means never.
func sooner(a, b time.Duration) time.Duration {
	if b > 0 && (a <= 0 || b < a) {
		return b
	}
	return a
}

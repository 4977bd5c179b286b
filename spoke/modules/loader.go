// Package modules loads the kernel modules that a cluster's Modules ask for, and reports on them node by node.
//
// Each round over a Module reads the caches (pass.go), decides without I/O what every node does next
// (goal.go, decide.go, pace.go), saves that in the node's NodeModule record, and only then runs a worker pod
// for it (pod.go). It never writes a Node: it posts on a board (board.go) that the node writer reads.
package modules

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	"muster.dev/muster/api/wire"
)

// Finalizer holds a Module until it is unloaded from every node.
const Finalizer = "muster.dev/unload"

// loader reconciles one Module at a time, so that it sees all of its own writes, across Modules too.
type loader struct {
	Options
	clock clock.PassiveClock
	// client reads its own writes. A stale record could run an unload again, or close one node too many.
	client client.Client
	// nodes is the manager's cache. reader and writer go straight to the API server.
	nodes      client.Reader
	reader     client.Reader
	writer     client.Client
	kmm        *kmm
	board      *board
	reportedAt map[client.ObjectKey]time.Time
}

// The loader holds a finalizer on each Module and reports in its annotations. It only reads Nodes.
// +kubebuilder:rbac:groups=kmm.sigs.x-k8s.io,resources=modules,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch

// Reconcile implements reconcile.Reconciler.
func (l *loader) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if request.NamespacedName == startKey && l.board.isOpen() {
		return reconcile.Result{}, nil
	}
	nodes, err := l.nodesByName(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	after, err := l.reconcile(ctx, request.NamespacedName, nodes)
	if err = errors.Join(err, l.openBoard(ctx, nodes)); apierrors.IsConflict(err) {
		// Whatever won the race has an event on its way.
		return reconcile.Result{RequeueAfter: sooner(after, time.Second)}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

// nodesByName sorts pointers, since a Node is costly to move.
func (l *loader) nodesByName(ctx context.Context) ([]corev1.Node, error) {
	var list corev1.NodeList
	if err := l.nodes.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	order := make([]*corev1.Node, len(list.Items))
	for i := range list.Items {
		order[i] = &list.Items[i]
	}
	slices.SortFunc(order, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	nodes := make([]corev1.Node, len(order))
	for i, node := range order {
		nodes[i] = *node
	}
	return nodes, nil
}

func (l *loader) reconcile(ctx context.Context, key client.ObjectKey, nodes []corev1.Node) (time.Duration, error) {
	if key == startKey {
		return 0, nil
	}
	module := &kmmv1.Module{}
	if err := l.client.Get(ctx, key, module); apierrors.IsNotFound(err) {
		// Someone took the finalizer off, and so asked that nothing be unloaded.
		l.board.post(key, nil, nodes)
		delete(l.reportedAt, key)
		return 0, l.forget(ctx, key)
	} else if err != nil {
		return 0, err
	}
	in := newIntent(module, nodes)
	installed, known := l.kmm.installed()
	switch {
	case module.Annotations[wire.ReleasedAnnotation] == "true":
		return 0, l.release(ctx, in, nodes)
	case !known:
		return 0, nil // The answer brings every Module back.
	case installed:
		return l.standDown(ctx, in, nodes)
	}
	return l.load(ctx, in, nodes)
}

func (l *loader) load(ctx context.Context, in *intent, nodes []corev1.Node) (time.Duration, error) {
	p, err := l.survey(ctx, in, nodes)
	if err != nil {
		return 0, err
	}
	if !in.deleted() {
		if err := l.setFinalizer(ctx, in.Module, controllerutil.AddFinalizer); err != nil {
			// The records still say what is loaded, and the other Modules must not wait for this one.
			l.post(in, p.verdicts(), nodes)
			return 0, err
		}
	}
	runErr := p.run(ctx)
	verdicts := p.verdicts()
	l.post(in, verdicts, nodes)

	pluginErr := p.runPlugin(ctx)
	if err := errors.Join(runErr, pluginErr); in.deleted() && len(verdicts) == 0 && err == nil {
		return 0, client.IgnoreNotFound(l.setFinalizer(ctx, in.Module, controllerutil.RemoveFinalizer))
	}
	report := summarize(in, verdicts)
	if apierrors.IsInvalid(pluginErr) || apierrors.IsForbidden(pluginErr) {
		report.noteGaps(in, pluginErr)
	} else {
		report.noteGaps(in, nil)
	}
	after, err := l.publish(ctx, in.Module, report, counters(in, verdicts))
	return sooner(after, p.nextPass()), errors.Join(runErr, pluginErr, err)
}

// A device plugin is a DaemonSet.
// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=get;list;watch;create;update;delete

func (p *pass) runPlugin(ctx context.Context) error {
	key := client.ObjectKeyFromObject(p.in)
	if p.in.deleted() || p.plugin == nil && p.in.invalid == nil {
		return p.syncPlugin(ctx, key, nil, nil)
	}
	if p.in.invalid != nil || slices.ContainsFunc(p.visits, func(v *visit) bool { return v.keepsPlugin }) {
		return nil
	}
	inUse := sets.New[string]()
	for _, v := range p.visits {
		if v.Working != nil {
			inUse.Insert(v.Working.Version)
		}
	}
	return p.syncPlugin(ctx, key, p.plugin, inUse)
}

func (l *loader) post(in *intent, verdicts []verdict, nodes []corev1.Node) {
	posting := &posting{module: in.DeepCopy(), nodes: make(map[string]standing, len(verdicts))}
	for _, v := range verdicts {
		posting.nodes[v.node] = v.standing
	}
	l.board.post(client.ObjectKeyFromObject(in), posting, nodes)
}

func (l *loader) openBoard(ctx context.Context, nodes []corev1.Node) error {
	if l.board.isOpen() {
		return nil
	}
	var modules kmmv1.ModuleList
	if err := l.client.List(ctx, &modules, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	l.board.open(modules.Items, nodes)
	return nil
}

func (l *loader) setFinalizer(ctx context.Context, module *kmmv1.Module, change func(client.Object, string) bool) error {
	before := module.DeepCopy()
	if !change(module, Finalizer) {
		return nil
	}
	return l.client.Patch(ctx, module, lockedPatch(before))
}

func ofModule(key client.ObjectKey) []client.ListOption {
	return []client.ListOption{client.InNamespace(key.Namespace), client.MatchingLabels{moduleLabel: key.Name}}
}

// Package work applies a cluster's ManifestWorks, keeps them true and reports on them.
//
// Everything is driven by watches. Each event queues the works it concerns; a worker compares a work's plan
// with the mirrors, which for a converged work takes no request; and a separate queue writes status to the
// hub, so that a slow hub never delays a repair.
//
// A work may hold any object, so the rights to apply it are not generated: they are the chart's applierRules.
package work

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	autoscalingclient "k8s.io/client-go/kubernetes/typed/autoscaling/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/spoke/work/health"
	"muster.dev/muster/spoke/work/mirror"
	"muster.dev/muster/spoke/work/target"
)

// firstPassLimit keeps one hanging work from silencing the heartbeat.
const firstPassLimit = 15 * time.Second

// Applier applies the works of one namespace and class.
type Applier struct {
	Options
	hub     *hub
	records *records
	backups *backups
	client  target.Client
	core    coreclient.CoreV1Interface
	scaling autoscalingclient.AutoscalingV1Interface
	catalog *target.Catalog
	events  events.EventRecorder
	log     logr.Logger

	hold        *mirror.Mirror[object]
	objects     *mirror.Set[target.Selection, object]
	pods        *mirror.Set[target.Selection, health.Pod]
	autoscalers *mirror.Set[target.Selection, scaleTarget]

	queue  workqueue.TypedDelayingInterface[string]
	claims claims
	// states holds a *state for each work.
	states sync.Map
	// connected is set once the hub has listed the works. Until then, recalled may hold their backups.
	connected atomic.Bool
	recalled  sync.Map
	// epoch counts sync periods.
	epoch atomic.Int64
	// lastBusy is when a work's generation was last taken up, or came to be applied.
	lastBusy atomic.Pointer[time.Time]
	// originPrefix is the origin annotation up to the work's name.
	originPrefix  string
	firstPassDone chan struct{}
}

// Add makes the manager's leader apply works to the manager's cluster. It makes no request.
func Add(mgr manager.Manager, options Options) (*Applier, error) {
	err := options.Validate()
	if err != nil {
		return nil, err
	}
	a := &Applier{Options: options, log: mgr.GetLogger().WithName("work"), events: mgr.GetEventRecorder("muster-agent"), firstPassDone: make(chan struct{})}
	a.queue = workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Name: "work"})
	a.lastBusy.Store(&time.Time{})

	config, httpClient := mgr.GetConfig(), mgr.GetHTTPClient()
	if a.client, err = target.NewClient(config, httpClient); err != nil {
		return nil, err
	}
	if a.core, err = coreclient.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	if a.scaling, err = autoscalingclient.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	served, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	a.catalog = target.NewCatalog(served)
	if a.records, err = newRecords(config, httpClient, options, a.queue.Add); err != nil {
		return nil, err
	}
	if a.hub, err = newHub(options, a.queue.Add); err != nil {
		return nil, err
	}
	a.backups = a.newBackups()
	a.setUpWatches()
	return a, mgr.Add(a)
}

// FirstPassDone is closed once the status of every work that the hub first listed is up to date.
func (a *Applier) FirstPassDone() <-chan struct{} { return a.firstPassDone }

// Start runs the applier until the context ends. Until the hub answers, it repairs from its backups.
func (a *Applier) Start(ctx context.Context) error {
	ctx = logr.NewContext(ctx, a.log)
	var running wait.Group
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { a.queue.ShutDown(); a.hub.queue.ShutDown() })

	clusterID, err := a.clusterID(ctx)
	if err != nil {
		return fmt.Errorf("reading the cluster ID: %w", err)
	}
	a.originPrefix = strings.TrimPrefix(clusterID+":", ":") + a.Namespace + "/"
	for _, run := range []func(context.Context){a.hub.works.Run, a.records.Run, a.backups.Run, a.hold.Run} {
		running.StartWithContext(ctx, run)
	}
	if !allClosed(ctx, a.records.Synced(), a.backups.Synced(), a.hold.Synced()) {
		return nil
	}
	if err := filledWithin(ctx, a.hub.works, patience); err != nil && ctx.Err() == nil {
		a.log.Info("The hub does not answer; repairing from the works' backups until it does")
		a.recallAll(ctx)
	}
	for range a.Workers {
		running.Start(func() { drain(a.queue, func(name string) { a.handle(ctx, name) }) })
		running.Start(func() { drain(a.hub.queue, func(name string) { a.hub.flush(ctx, name) }) })
	}
	if !allClosed(ctx, a.hub.works.Synced()) {
		return nil
	}
	first := a.connect(ctx)
	running.Start(func() { a.every(ctx, a.SyncPeriod, func() { a.epoch.Add(1); a.wakeAll() }) })
	running.Start(func() { a.every(ctx, a.CollectPeriod, func() { a.collectGarbage(ctx) }) })
	a.awaitFirstPass(ctx, first)
	<-ctx.Done()
	return nil
}

// connect sets the workers on the works that the hub has listed, and returns those.
func (a *Applier) connect(ctx context.Context) []*workv1.ManifestWork {
	// Every work stakes its claims before any acts, or the loser of a conflict could win for a moment.
	works := a.hub.works.List()
	inParallel(works, func(work *workv1.ManifestWork) {
		if a.handles(work) && work.DeletionTimestamp == nil && a.knownState(work.Name) == nil {
			a.takeUp(ctx, a.stateOf(work), work)
		}
	})
	a.connected.Store(true)
	a.recalled.Clear()
	a.wakeAll()
	for _, record := range a.records.List() {
		a.wake(record.Spec.ManifestWorkName)
	}
	for _, backup := range a.backups.List() {
		a.wake(backup.work)
	}
	return works
}

func allClosed(ctx context.Context, channels ...<-chan struct{}) bool {
	for _, channel := range channels {
		select {
		case <-channel:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (a *Applier) awaitFirstPass(ctx context.Context, works []*workv1.ManifestWork) {
	defer close(a.firstPassDone)
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, firstPassLimit, true, func(context.Context) (bool, error) {
		for ; len(works) > 0; works = works[1:] {
			s := a.knownState(works[0].Name)
			if s != nil && (!s.reported.Load() || a.hub.isPending(s.name)) {
				return false, nil
			}
		}
		return true, nil
	})
}

func (a *Applier) every(ctx context.Context, period time.Duration, do func()) {
	if period == 0 {
		return
	}
	ticker := a.Clock.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
			do()
		}
	}
}

func (a *Applier) wake(works ...string) {
	for _, name := range works {
		a.queue.Add(name)
	}
}

func (a *Applier) wakeAll() {
	for _, work := range a.hub.works.List() {
		a.queue.Add(work.Name)
	}
}

func drain(queue workqueue.TypedInterface[string], handle func(string)) {
	for {
		name, shutDown := queue.Get()
		if shutDown {
			return
		}
		if !queue.ShuttingDown() {
			handle(name)
		}
		queue.Done(name)
	}
}

// inParallel bounds each work on its own, so that one whose webhook hangs cannot use up the others' share.
func inParallel[T any](items []T, do func(T)) {
	const width = 10
	var (
		next    atomic.Int64
		running sync.WaitGroup
	)
	for range min(width, len(items)) {
		running.Go(func() {
			for i := next.Add(1); i <= int64(len(items)); i = next.Add(1) {
				do(items[i-1])
			}
		})
	}
	running.Wait()
}

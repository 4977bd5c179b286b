package delivery

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/recorder"

	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
)

// Options are the engine's settings.
type Options struct {
	Kinds []*kind.Kind
	Fleet *fleet.Registry
	// Clock times what users configure: soaks, deadlines, windows, the removal guard. Retries and the pacing
	// of status writes are plumbing, and use the wall clock.
	Clock clock.WithDelayedExecution
	// Workers bounds the concurrent writes of works.
	Workers int
}

// Objects mostly wait for the server. Slots only compute, and have several workers for the sake of a slow render.
const objectWorkers, slotWorkers = 16, 4

// Engine runs the delivery path for every kind, on the leader.
type Engine struct {
	world
	options Options
	kinds   map[string]*kind.Kind
	log     logr.Logger

	cache cache.Cache
	// client goes to the API server for every read.
	client client.Client
	works  workClient
	events recorder.EventRecorder

	objectQueue *queue[Key]
	// slotQueue has the slots to evaluate, and stepQueue those that call for requests. They are apart so that
	// status keeps up while writes wait.
	slotQueue, stepQueue *queue[slotKey]
	window               *window

	// mu may be taken before an object's lock, and never after.
	mu      sync.RWMutex
	objects map[Key]*object
}

type slotKey struct {
	Key
	cluster string
}

func (k slotKey) String() string { return k.Key.String() + " on " + k.cluster }

// Add makes the manager run an engine. The manager must cache Secrets as SourceCache says.
func Add(mgr manager.Manager, options Options) error {
	works, err := newWorkClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	direct, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	e := &Engine{
		world:   world{fleet: options.Fleet, clock: options.Clock},
		options: options, kinds: map[string]*kind.Kind{}, log: mgr.GetLogger().WithName("delivery"),
		cache: mgr.GetCache(), client: direct, works: works, events: mgr.GetEventRecorder("muster-hub"),
		objectQueue: newQueue("objects", workqueue.DefaultQueue[Key](), options.Clock),
		slotQueue:   newQueue("slots", newTurns(), options.Clock),
		stepQueue:   newQueue("steps", newTurns(), options.Clock),
		objects:     map[Key]*object{},
	}
	e.window = newWindow(e.slotQueue.Add)
	e.dependencies = newDependencies(
		func(dependent Key, cluster string) { e.slotQueue.Add(slotKey{dependent, cluster}) },
		func(key Key) { go e.revisit(key) }, // the caller may hold this very object's lock
	)
	for _, k := range options.Kinds {
		e.kinds[k.GVK.Kind] = k
	}
	return mgr.Add(e)
}

// Start implements manager.Runnable. It decides nothing until it has read everything: a partial view looks
// like clusters that were deselected, or works that are missing.
func (e *Engine) Start(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() {
		e.objectQueue.ShutDown()
		e.slotQueue.ShutDown()
		e.stepQueue.ShutDown()
	})()
	if err := e.watch(ctx); err != nil || ctx.Err() != nil {
		return ignoreIfDone(ctx, err)
	}
	e.startedAt = e.clock.Now()
	defer e.serveMetrics()()
	e.log.Info("Delivering", "objects", len(e.allObjects()), "clusters", len(e.fleet.Clusters()))

	var workers sync.WaitGroup
	for range objectWorkers {
		workers.Go(func() { e.objectQueue.work(ctx, e.log, e.syncObject) })
	}
	for range slotWorkers {
		workers.Go(func() { e.slotQueue.work(ctx, e.log, e.syncSlot) })
	}
	for range e.options.Workers {
		workers.Go(func() { e.stepQueue.work(ctx, e.log, e.takeStep) })
	}
	workers.Wait()
	return nil
}

func ignoreIfDone(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (e *Engine) object(key Key) *object {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.objects[key]
}

func (e *Engine) allObjects() []*object {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Values(e.objects))
}

// edit changes an object's memory under its lock, and makes the object if there is none.
func (e *Engine) edit(key Key, change func(*object)) {
	for {
		o := e.object(key)
		if o == nil {
			e.mu.Lock()
			if o = e.objects[key]; o == nil {
				o = newObject(&e.world, e.kinds[key.Kind], key.Name)
				e.objects[key] = o
			}
			e.mu.Unlock()
		}
		o.mu.Lock()
		forgotten := o.forgotten
		if !forgotten {
			change(o)
		}
		o.mu.Unlock()
		if !forgotten {
			return
		}
	}
}

// forget drops an object of which nothing is left.
func (e *Engine) forget(o *object) {
	e.mu.Lock()
	defer e.mu.Unlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.live == nil && len(o.slots) == 0 {
		o.forgotten = true
		delete(e.objects, o.key)
	}
}

package images

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
)

// Builds run as Jobs, whose pods say why one is stuck or failed.
// +kubebuilder:rbac:namespace=muster-system,groups=batch,resources=jobs,verbs=get;list;watch;create;delete
// +kubebuilder:rbac:namespace=muster-system,groups="",resources=pods,verbs=list
// Dockerfiles are read from ConfigMaps, and results are recorded in them.
// +kubebuilder:rbac:namespace=muster-system,groups="",resources=configmaps,verbs=get;list;watch;create;update;delete
// Registry credentials, build secrets and signing keys.
// +kubebuilder:rbac:namespace=muster-system,groups="",resources=secrets,verbs=get;list;watch
// A failure for an upcoming kernel degrades no cluster, so it shows as an event.
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

var moduleKind = kmmhubv1.GroupVersion.WithKind("ManagedClusterModule")

const (
	// workers mostly wait for registries. They are many so that a slow one leaves enough for the others.
	workers = 64
	// concurrentSignings bounds the memory that signing takes.
	concurrentSignings = 2
)

// Options are the settings of builds.
type Options struct {
	// BuilderImage has buildah on its PATH.
	BuilderImage        string
	MaxConcurrentBuilds int
	BuildTimeout        time.Duration
}

// DefaultOptions are the settings that ship.
func DefaultOptions() Options {
	return Options{BuilderImage: "quay.io/buildah/stable:v1.43.5", MaxConcurrentBuilds: 4, BuildTimeout: time.Hour}
}

// AddFlags lets flags change the options.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.BuilderImage, "builder-image", o.BuilderImage, "image with buildah, which builds module images")
	flags.IntVar(&o.MaxConcurrentBuilds, "max-concurrent-builds", o.MaxConcurrentBuilds, "how many module images may be built at once")
	flags.DurationVar(&o.BuildTimeout, "build-timeout", o.BuildTimeout, "how long a build may take, its wait for a node included")
}

// Service is the Source of a running hub: what it is asked for, it looks up, builds and signs.
type Service struct {
	options Options
	clock   clock.WithTicker
	// client is uncached. cache holds the records, the Jobs, and only the names of other ConfigMaps.
	client   client.Client
	cache    cache.Cache
	recorder events.EventRecorder
	log      logr.Logger

	wants wants
	// queue holds ids, so no two workers are ever at the same image.
	queue    workqueue.TypedRateLimitingInterface[string]
	starting sync.Mutex
	signing  *turns
	changed  atomic.Pointer[func(module string)]
}

// NewService adds a Service to the manager.
func NewService(ctx context.Context, mgr manager.Manager, clock clock.WithTicker, options Options) (*Service, error) {
	if options.BuilderImage == "" || options.MaxConcurrentBuilds < 1 || options.BuildTimeout < time.Second {
		return nil, errors.New("--builder-image must be set, --max-concurrent-builds at least 1, and --build-timeout at least 1s")
	}
	s := &Service{
		options: options, clock: clock, log: mgr.GetLogger().WithName("images"), recorder: mgr.GetEventRecorder("muster-hub"),
		wants:   wants{clock: clock, byKey: map[string]*want{}},
		signing: newTurns(concurrentSignings),
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, 5*time.Minute),
			workqueue.TypedRateLimitingQueueConfig[string]{Name: "images", Clock: clock}),
	}
	ours, err := labels.Parse(imageLabel)
	if err != nil {
		return nil, err
	}
	if s.client, err = client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()}); err != nil {
		return nil, err
	}
	if s.cache, err = cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: map[string]cache.Config{wire.SystemNamespace: {}},
		DefaultTransform:  slim,
		ByObject:          map[client.Object]cache.ByObject{&batchv1.Job{}: {Label: ours}},
	}); err != nil {
		return nil, err
	}
	if err := errors.Join(
		s.watch(ctx, s.cache, &batchv1.Job{}), s.watch(ctx, s.cache, &corev1.ConfigMap{}), s.watch(ctx, mgr.GetCache(), &corev1.Secret{}),
	); err != nil {
		return nil, fmt.Errorf("watching for module images: %w", err)
	}
	return s, errors.Join(mgr.Add(managedCache{s.cache}), mgr.Add(s))
}

// managedCache has the manager fill the cache before it starts any controller, so the first rendering after a
// restart already finds every record.
type managedCache struct{ cache.Cache }

func (c managedCache) GetCache() cache.Cache { return c.Cache }

func slim(value any) (any, error) {
	if object, ok := value.(client.Object); ok {
		object.SetManagedFields(nil)
		object.SetAnnotations(nil)
	}
	if configMap, ok := value.(*corev1.ConfigMap); ok && configMap.Labels[imageLabel] == "" {
		configMap.Data, configMap.BinaryData = nil, nil
	}
	return value, nil
}

func (s *Service) watch(ctx context.Context, informers cache.Informers, object client.Object) error {
	informer, err := informers.GetInformer(ctx, object)
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { s.observe(object, false) },
		UpdateFunc: func(_, object any) { s.observe(object, false) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			s.observe(object, true)
		},
	})
	return err
}

func (s *Service) observe(object any, deleted bool) {
	if record, ok := object.(*corev1.ConfigMap); ok && record.Data[shipKey] != "" {
		// The cache answers from here on. Someone who deletes a record asks for a new look-up.
		s.wants.forget(func(w *want) bool { return w.request.resultRecord() == record.Name })
		s.notify(record.Labels[wire.NameLabel])
		s.wake(func(w *want) bool { return w.request.id == record.Labels[imageLabel] })
		return
	}
	switch object := object.(type) {
	case *batchv1.Job:
		freed := deleted || finished(object)
		s.wake(func(w *want) bool {
			return w.request.id == object.Labels[imageLabel] || freed && w.answer.problem.Reason == reasonQueued
		})
	case client.Object:
		s.wake(func(w *want) bool { return w.request.reads(object.GetName()) })
	}
}

func (s *Service) wake(matches func(*want) bool) {
	for _, w := range s.wants.where(matches) {
		s.queue.Add(w.request.id)
	}
}

// Reference implements Source.
func (s *Service) Reference(r *Request) (string, error) {
	recalled := recall(r, s.record)
	if recalled.image != "" {
		return recalled.image, nil
	}
	current, isNew := s.wants.ask(r, recalled)
	if isNew {
		s.queue.Add(r.id)
	}
	return current.unpack()
}

// Subscribe implements Source.
func (s *Service) Subscribe(changed func(module string)) { s.changed.Store(&changed) }

func (s *Service) notify(module string) {
	if changed := s.changed.Load(); changed != nil {
		(*changed)(module)
	}
}

// Start implements manager.Runnable.
func (s *Service) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, s.log)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for s.work(ctx) {
			}
		})
	}
	s.tidy(ctx)
	s.queue.ShutDown()
	running.Wait()
	return nil
}

package harness

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/onsi/ginkgo/v2"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"muster.dev/muster/api"
	"muster.dev/muster/hub"
	"muster.dev/muster/internal/program"
	"muster.dev/muster/spoke"
)

// InProcess is the hub or an agent running inside the test, under its own RBAC and writing to its usual log.
// It lasts until the end of the suite, container or spec that started it first.
type InProcess struct {
	cluster *Cluster
	build   program.Builder
	stop    func() error
}

// RunHub runs the hub inside the test, in place of its process. configure, unless nil, changes its options at each start.
func (f *Fleet) RunHub(configure func(*hub.Options)) *InProcess {
	ginkgo.GinkgoHelper()
	return f.RunManager(f.Hub, func(ctx context.Context, config *rest.Config, common manager.Options) (manager.Manager, error) {
		options := hub.DefaultOptions()
		if configure != nil {
			configure(&options)
		}
		return options.NewManager(ctx, config, common)
	})
}

// RunAgent is RunHub for a spoke's agent.
func (f *Fleet) RunAgent(cluster *Cluster, configure func(*spoke.Options)) *InProcess {
	ginkgo.GinkgoHelper()
	return f.RunManager(cluster, func(ctx context.Context, config *rest.Config, common manager.Options) (manager.Manager, error) {
		options := spoke.DefaultOptions()
		options.ClusterName, options.WorkNamespace, options.Hub = cluster.Name, cluster.WorkNamespace(), cluster.HubConfig()
		options.HeartbeatInterval = cmp.Or(f.Sandbox.Options.Heartbeat, options.HeartbeatInterval)
		if configure != nil {
			configure(&options)
		}
		return options.NewManager(ctx, config, common)
	})
}

// RunManager runs any manager in place of the cluster's program, with that program's rights.
func (f *Fleet) RunManager(cluster *Cluster, build program.Builder) *InProcess {
	ginkgo.GinkgoHelper()
	f.Stop(cluster.Name)
	p := &InProcess{cluster: cluster, build: build}
	ginkgo.DeferCleanup(p.Stop)
	p.Start()
	return p
}

// Start builds a new manager, which remembers nothing of the last. It does nothing while one is running.
func (p *InProcess) Start() {
	ginkgo.GinkgoHelper()
	if p.stop != nil {
		return
	}
	file, err := p.cluster.sandbox.OpenLog(p.cluster.Name)
	check(err)
	logger := logr.FromSlogHandler(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.Level(-1)}))
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), logger))
	mgr, err := p.build(ctx, p.cluster.ProgramConfig(), manager.Options{
		Scheme:      api.NewScheme(),
		Logger:      logger,
		BaseContext: func() context.Context { return context.WithoutCancel(ctx) },
		Metrics:     metricsserver.Options{BindAddress: "0"},
		Controller:  config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		cancel()
		check(errors.Join(err, file.Close()))
	}
	done := make(chan error, 1)
	go func() {
		err := mgr.Start(ctx)
		if err != nil {
			logger.Error(err, "The manager failed")
		}
		done <- err
	}()
	p.stop = func() error {
		cancel()
		return errors.Join(<-done, file.Close())
	}
}

// Stop ends the manager and waits for it.
func (p *InProcess) Stop() {
	ginkgo.GinkgoHelper()
	if stop := p.stop; stop != nil {
		p.stop = nil
		check(stop())
	}
}

// Package program is what muster-hub and muster-agent have in common: logging, probes, metrics and leader election.
package program

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"muster.dev/muster/api"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/version"
)

// gcPercent is half of Go's default. These programs are idle nearly all their lives, on nodes that others need, so
// their memory counts for more than the collector's share of a burst.
const gcPercent = 50

// Builder adds a program's own options and controllers to the common ones.
type Builder func(context.Context, *rest.Config, manager.Options) (manager.Manager, error)

// Main adds the common flags to a command, and runs the manager that build returns until a signal ends it.
func Main(command *cobra.Command, build Builder) {
	var (
		kubeconfig string
		verbosity  int
		lease      time.Duration
		options    = manager.Options{
			Scheme:                        api.NewScheme(),
			LeaderElectionReleaseOnCancel: true,
			Metrics:                       metricsserver.Options{SecureServing: true, FilterProvider: guardMetrics},
		}
	)
	flags := command.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig of the cluster to run against (default: the pod's service account)")
	flags.IntVarP(&verbosity, "verbosity", "v", 0, "log more: 1 for each write, higher for the Kubernetes client")
	flags.BoolVar(&options.LeaderElection, "leader-elect", true, "act only while holding the leader's Lease")
	flags.DurationVar(&lease, "leader-elect-lease-duration", 15*time.Second, "how long others wait for a leader that has gone silent")
	flags.StringVar(&options.LeaderElectionID, ElectionIDFlag, command.Name(), "name of the leader's Lease")
	flags.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", wire.SystemNamespace, "namespace of the leader's Lease")
	flags.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", `address for /healthz and /readyz, or "0" for none`)
	flags.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", `address for authenticated HTTPS /metrics, or "0" for none`)
	flags.StringVar(&options.PprofBindAddress, "pprof-bind-address", "0", `address for unauthenticated profiling, or "0" for none`)

	command.Version, command.Args, command.SilenceUsage = version.String(), cobra.NoArgs, true
	command.RunE = func(command *cobra.Command, _ []string) error {
		logger := newLogger(os.Stderr, verbosity)
		log.SetLogger(logger)
		klog.SetLogger(logger)

		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(gcPercent)
		}
		if options.PprofBindAddress == "0" {
			runtime.MemProfileRate = 0 // nobody could read the samples
		}
		config, err := LoadConfig(kubeconfig)
		if err != nil {
			return err
		}
		if err := configureElection(&options, config, lease); err != nil {
			return err
		}
		mgr, err := build(command.Context(), config, options)
		if err != nil {
			return err
		}
		if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("caches", synced(mgr))); err != nil {
			return err
		}
		logger.Info("Starting", "program", command.Name(), "version", command.Version)
		return mgr.Start(command.Context())
	}
	if command.ExecuteContext(signals.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}

// synced passes once the program has read its cluster, so that a rolling upgrade to a replica that cannot stops.
// It asks neither for leadership nor, in the agent, for the hub.
func synced(mgr manager.Manager) healthz.Checker {
	return func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), time.Second)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the caches have not synced")
		}
		return nil
	}
}

// LoadConfig reads a kubeconfig, or the pod's own credentials if the path is empty. It never falls back to
// ~/.kube/config: a program that holds root should not guess at its cluster.
func LoadConfig(kubeconfig string) (*rest.Config, error) {
	load := rest.InClusterConfig
	if kubeconfig != "" {
		load = func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", kubeconfig) }
	}
	config, err := load()
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	// Bounded workers limit the load, and the server's priority and fairness pushes back with 429.
	config.QPS = -1
	return config, nil
}

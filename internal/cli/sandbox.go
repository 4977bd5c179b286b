package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"muster.dev/muster/internal/cli/screen"
	"muster.dev/muster/internal/program"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/internal/sandbox/etcd"
	"muster.dev/muster/internal/sandbox/kubelet"
)

func newSandboxCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a fleet on this machine",
		Long: "Run a fleet on this machine: real API servers, and the real hub and agents, on loopback.\n" +
			"Only the nodes are simulated: no container runs and no kernel module is loaded.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		newSandboxUpCommand(),
		newComponentCommand("stop", "Stop one component; its state survives", "Stopped", (*sandbox.Sandbox).Stop),
		newComponentCommand("start", "Start a stopped component and wait until it is ready", "Started", (*sandbox.Sandbox).Start),
		newSandboxDownCommand(),
		newServeCommand("serve-etcd HEALTH_ADDRESS", etcd.Run),
		newServeCommand("serve-ocm DIR", sandbox.ServeOCM),
		newServeCommand("serve-nodes KUBECONFIG", func(ctx context.Context, kubeconfig string) error {
			config, err := program.LoadConfig(kubeconfig)
			if err != nil {
				return err
			}
			return kubelet.Run(ctx, config)
		}),
	)
	return command
}

func newSandboxUpCommand() *cobra.Command {
	options := sandbox.Options{ControllerManager: true, LeaderElection: true, Heartbeat: sandbox.DefaultHeartbeat}
	command := &cobra.Command{
		Use:   "up --dir DIR",
		Short: "Install missing programs, start a fleet and wait until it is ready",
		Args:  cobra.NoArgs,
	}
	flags := command.Flags()
	flags.IntVar(&options.Spokes, "spokes", 3, "number of spokes")
	flags.IntVar(&options.Nodes, "nodes", 3, "number of simulated nodes in each spoke")
	flags.BoolVar(&options.Consul, "consul", false, "also run one Consul, which every agent uses")
	flags.BoolVar(&options.AddOn, "addon", false, "give the spokes their agent through the OCM add-on")
	return withDir(command, func(ctx context.Context, dir string, _ []string) error {
		plugin, err := os.Executable()
		if err == nil {
			plugin, err = filepath.EvalSymlinks(plugin)
		}
		if err != nil {
			return err
		}
		s, err := sandbox.Up(ctx, dir, plugin, options, command.ErrOrStderr())
		if err != nil {
			return err
		}
		simulated := "The nodes are simulated: no container runs on them."
		if options.AddOn {
			simulated = "The nodes and OCM's controllers are simulated."
		}
		_, err = fmt.Fprintf(command.OutOrStdout(), `The sandbox is ready: a hub and %s, with %s in each.
The API servers, the hub and the agents are real. %s

  source %s
  kubectl get managedclusters
  kubectl muster sandbox down --dir %s
`, screen.Counted(options.Spokes, "spoke"), screen.Counted(options.Nodes, "node"), simulated, sandbox.Quote(s.Path("env")), sandbox.Quote(s.Dir))
		return err
	})
}

func newComponentCommand(verb, short, done string, act func(*sandbox.Sandbox, context.Context, string) error) *cobra.Command {
	command := &cobra.Command{
		Use:   verb + " --dir DIR NAME",
		Short: short,
		Long: short + ".\n\nNAME is hub (the controller), hub-apiserver, spoke-N (its agent), spoke-N-apiserver, consul,\n" +
			"or any other component that has a log in DIR.",
		Args: cobra.ExactArgs(1),
	}
	return withDir(command, func(ctx context.Context, dir string, args []string) error {
		s, err := sandbox.Open(dir)
		if err != nil {
			return err
		}
		if err := act(s, ctx, args[0]); err != nil {
			return err
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), done, args[0])
		return err
	})
}

func newSandboxDownCommand() *cobra.Command {
	command := &cobra.Command{Use: "down --dir DIR", Short: "Stop all that the sandbox started; its logs stay", Args: cobra.NoArgs}
	return withDir(command, func(ctx context.Context, dir string, _ []string) error {
		s, err := sandbox.Open(dir)
		if err != nil {
			return err
		}
		if err := s.Down(ctx); err != nil {
			return err
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), "The sandbox is down. Its logs are in", s.Dir)
		return err
	})
}

func withDir(command *cobra.Command, run func(ctx context.Context, dir string, args []string) error) *cobra.Command {
	dir := command.Flags().String("dir", "", "the sandbox's folder")
	cobra.CheckErr(command.MarkFlagRequired("dir"))
	command.RunE = func(command *cobra.Command, args []string) error {
		if *dir == "" {
			return errors.New("--dir is empty")
		}
		log.SetLogger(logr.Discard())
		return run(command.Context(), *dir, args)
	}
	return command
}

// newServeCommand returns a hidden command that is one of the sandbox's own processes.
func newServeCommand(use string, serve func(ctx context.Context, argument string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
			return serve(command.Context(), args[0])
		},
	}
}

// Package cli holds the kubectl plugin's commands.
package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"muster.dev/muster/internal/cli/operate"
	"muster.dev/muster/internal/version"
)

// Run runs `kubectl muster`. As with diff, it returns 1 when the answer is no, and 2 when there is no answer.
func Run(ctx context.Context) int {
	root := NewCommand()
	root.SilenceErrors = true
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, operate.ErrNo):
		return 1
	default:
		root.PrintErrln("Error:", err)
		return 2
	}
}

// NewCommand returns `kubectl muster`.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:          "kubectl-muster",
		Short:        "Manage a fleet of Kubernetes clusters from one hub",
		Version:      version.String(),
		SilenceUsage: true,
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl muster"},
	}
	hub := genericclioptions.NewConfigFlags(true)
	// --cluster names a member of the fleet here, not an entry of the kubeconfig, and no hub kind is namespaced.
	hub.ClusterName, hub.Namespace = nil, nil
	hub.AddFlags(root.PersistentFlags())
	root.AddCommand(newSandboxCommand())
	root.AddCommand(newInstallCommand(hub), newUninstallCommand(hub))
	root.AddCommand(newJoinCommand(hub), newUnjoinCommand(hub))
	root.AddCommand(operate.Commands(hub)...)
	return root
}

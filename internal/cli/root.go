// Package cli holds the kubectl plugin's commands.
package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"muster.dev/muster/internal/version"
)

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
	return root
}

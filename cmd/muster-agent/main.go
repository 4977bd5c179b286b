// Command muster-agent applies one cluster's ManifestWorks and makes them true.
package main

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/internal/program"
	"muster.dev/muster/spoke"
	"muster.dev/muster/spoke/modules/worker"
)

func main() {
	var hubKubeconfig string
	options := spoke.DefaultOptions()
	command := &cobra.Command{Use: "muster-agent", Short: "Apply one cluster's works and report back to the hub"}
	flags := command.Flags()
	flags.StringVar(&options.ClusterName, "cluster-name", "", "this cluster's name on the hub")
	flags.StringVar(&hubKubeconfig, "hub-kubeconfig", "", "kubeconfig with this cluster's credential for the hub")
	flags.StringVar(&options.WorkNamespace, "work-namespace", "", "hub namespace of this cluster's works (default: the cluster's name)")
	flags.DurationVar(&options.HeartbeatInterval, "heartbeat-interval", options.HeartbeatInterval, "how often to report to the hub, which counts the cluster offline after four")
	flags.DurationVar(&options.ConsulSyncPeriod, "consul-sync-period", options.ConsulSyncPeriod, "how often to check Consul's ACLs for drift")
	flags.StringVar(&options.Modules.WorkerImage, "worker-image", options.Modules.WorkerImage, "image of the pods that load kernel modules, which is the agent's own ($MUSTER_IMAGE)")
	flags.StringVar(&options.Modules.FirmwareDir, "firmware-dir", options.Modules.FirmwareDir, "directory on each node for the firmware of kernel modules")
	command.AddCommand(worker.NewCommand())
	cobra.CheckErr(command.MarkFlagRequired("cluster-name"))
	cobra.CheckErr(command.MarkFlagRequired("hub-kubeconfig"))

	program.Main(command, func(ctx context.Context, config *rest.Config, common manager.Options) (manager.Manager, error) {
		var err error
		if options.Hub, err = program.LoadConfig(hubKubeconfig); err != nil {
			return nil, err
		}
		return options.NewManager(ctx, config, common)
	})
}

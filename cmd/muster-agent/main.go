// Command muster-agent applies one cluster's ManifestWorks and makes them true.
package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/internal/program"
	"muster.dev/muster/spoke"
	"muster.dev/muster/spoke/modules/worker"
	"muster.dev/muster/spoke/work"
)

func main() {
	var hubKubeconfig, targetKubeconfig string
	options := spoke.DefaultOptions()
	command := &cobra.Command{Use: "muster-agent", Short: "Apply one cluster's works and report back to the hub"}
	flags := command.Flags()
	flags.StringVar(&options.ClusterName, "cluster-name", "", "this cluster's name on the hub")
	flags.StringVar(&hubKubeconfig, "hub-kubeconfig", "", "kubeconfig with this cluster's credential for the hub")
	flags.StringVar(&targetKubeconfig, "target-kubeconfig", "", "kubeconfig of the cluster to manage, if the agent does not run on it")
	flags.StringVar(&options.WorkNamespace, "work-namespace", "", "hub namespace of this cluster's works (default: the cluster's name)")
	flags.DurationVar(&options.HeartbeatInterval, "heartbeat-interval", options.HeartbeatInterval, "how often to report to the hub, which counts the cluster offline after four")
	flags.DurationVar(&options.ConsulSyncPeriod, "consul-sync-period", options.ConsulSyncPeriod, "how often to check Consul's ACLs for drift")
	flags.StringVar(&options.Modules.WorkerImage, "worker-image", options.Modules.WorkerImage, "image of the pods that load kernel modules, which is the agent's own ($MUSTER_IMAGE)")
	flags.StringVar(&options.Modules.FirmwareDir, "firmware-dir", options.Modules.FirmwareDir, "directory on each node for the firmware of kernel modules")
	addWorkFlags(command, &options.Work)
	command.AddCommand(worker.NewCommand())
	cobra.CheckErr(command.MarkFlagRequired("cluster-name"))
	cobra.CheckErr(command.MarkFlagRequired("hub-kubeconfig"))

	program.Main(command, func(ctx context.Context, config *rest.Config, common manager.Options) (manager.Manager, error) {
		options.ReloadHub = func() (*rest.Config, error) { return program.LoadConfig(hubKubeconfig) }
		options.ProxyCA = []byte(os.Getenv("MUSTER_PROXY_CA"))
		var err error
		if options.Hub, err = options.ReloadHub(); err != nil {
			return nil, err
		}
		if targetKubeconfig != "" {
			if options.Target, err = program.LoadConfig(targetKubeconfig); err != nil {
				return nil, err
			}
		}
		return options.NewManager(ctx, config, common)
	})
}

func addWorkFlags(command *cobra.Command, s *work.Settings) {
	flags := command.Flags()
	flags.StringVar(&s.Class, "class", s.Class, "apply only the works of this class, and do nothing else")
	flags.IntVar(&s.Workers, "workers", s.Workers, "how many works to handle at once")
	flags.StringVar(&s.ClusterID, "cluster-id", s.ClusterID, `ID for the origin annotation; "<cluster>" or, if optional, "<default>" reads ConfigMap kube-system/cluster-identity`)
	flags.DurationVar(&s.SyncPeriod, "sync-period", s.SyncPeriod, "how often to read and compare every object, besides watching it (default: never)")
	flags.BoolVar(&s.AlwaysUpdate, "always-update", s.AlwaysUpdate, "apply unchanged objects too: at start, with each change of their work and every sync period")
	flags.DurationVar(&s.PruneGrace, "prune-grace", s.PruneGrace, "how long a dropped object waits for another work to take it over")
	flags.DurationVar(&s.EvictAfter, "evict-after", s.EvictAfter, "remove the objects of a work that vanished from the hub this long ago (default: never)")
	flags.DurationVar(&s.CollectPeriod, "garbage-collection-period", s.CollectPeriod, "how often to delete unreferenced garbage-collectable ConfigMaps and Secrets (default: never)")
	flags.DurationVar(&s.CollectMinAge, "garbage-collection-min-age", s.CollectMinAge, "how old they must be")
	// Each class has a leader of its own.
	command.PreRunE = func(*cobra.Command, []string) error {
		if s.Class == "" || flags.Changed(program.ElectionIDFlag) {
			return nil
		}
		return flags.Set(program.ElectionIDFlag, command.Name()+"-"+s.Class)
	}
}

// Command muster-hub turns hub objects into ManifestWorks and reports on them.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"muster.dev/muster/hub"
	"muster.dev/muster/internal/program"
)

func main() {
	options := hub.DefaultOptions()
	command := &cobra.Command{Use: "muster-hub", Short: "Deliver hub objects to the fleet and report on them"}
	command.Flags().IntVar(&options.Workers, "workers", options.Workers, "how many works are written at once")
	options.Images.AddFlags(command.Flags())
	command.Flags().StringVar(&options.AgentImage, "agent-image", os.Getenv("MUSTER_IMAGE"), "image that the OCM add-on deploys, which is the hub's own ($MUSTER_IMAGE)")
	program.Main(command, options.NewManager)
}

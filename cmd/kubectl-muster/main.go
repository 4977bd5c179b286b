// Command kubectl-muster is Muster's kubectl plugin.
package main

import (
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"muster.dev/muster/internal/cli"
)

func main() {
	os.Exit(cli.Run(signals.SetupSignalHandler()))
}

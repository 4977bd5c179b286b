package heartbeat

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/version"
)

// newReport describes a cluster. The hold is nil if the site has set none.
func newReport(nodes []corev1.Node, hold *corev1.ConfigMap) wire.Report {
	kernels := map[wire.Kernel]bool{}
	for i := range nodes {
		// A Node can exist before its kubelet has said what it runs.
		if kernel := kernelOf(&nodes[i]); kernel.Release != "" {
			kernels[kernel] = true
		}
	}
	report := wire.Report{Version: version.String()}
	report.Kernels = slices.SortedFunc(maps.Keys(kernels), func(a, b wire.Kernel) int {
		return cmp.Or(cmp.Compare(a.Release, b.Release), cmp.Compare(a.Architecture, b.Architecture))
	})
	if hold != nil {
		report.Hold = cmp.Or(wire.Message(hold.Data[wire.HoldReasonKey]), "no reason given")
	}
	return report
}

func kernelOf(node *corev1.Node) wire.Kernel {
	return wire.Kernel{Release: node.Status.NodeInfo.KernelVersion, Architecture: node.Status.NodeInfo.Architecture}
}

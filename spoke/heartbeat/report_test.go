package heartbeat

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/api/wire"
)

func nodeOn(release, architecture string) corev1.Node {
	return corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KernelVersion: release, Architecture: architecture}}}
}

func TestKernelsAreDistinctAndSorted(t *testing.T) {
	nodes := []corev1.Node{nodeOn("6.1", "arm64"), nodeOn("", ""), nodeOn("6.1", "amd64"), nodeOn("5.15", "arm64"), nodeOn("6.1", "amd64")}
	NewWithT(t).Expect(newReport(nodes, nil).Kernels).To(Equal([]wire.Kernel{
		{Release: "5.15", Architecture: "arm64"}, {Release: "6.1", Architecture: "amd64"}, {Release: "6.1", Architecture: "arm64"},
	}))
}

func TestAHoldAlwaysHasAReason(t *testing.T) {
	g := NewWithT(t)
	g.Expect(newReport(nil, nil).Hold).To(BeEmpty())
	for reason, reported := range map[string]string{"": "no reason given", "\t\n": "no reason given", "stock\r\ntake\x1b": "stock take"} {
		g.Expect(newReport(nil, &corev1.ConfigMap{Data: map[string]string{wire.HoldReasonKey: reason}}).Hold).To(Equal(reported))
	}
}

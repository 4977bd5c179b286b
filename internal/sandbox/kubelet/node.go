package kubelet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// Kernel is the release that a simulated node runs until someone edits it.
const Kernel = "6.1.0-18-amd64"

const (
	operatingSystem = "linux"
	architecture    = "amd64"
)

// NewNode returns a Ready worker.
func NewNode(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		"node-role.kubernetes.io/worker": "",
		corev1.LabelHostname:             name,
		corev1.LabelOSStable:             operatingSystem,
		corev1.LabelArchStable:           architecture,
		// Without these two, the controller manager would write to every new node to add them.
		"beta.kubernetes.io/os":   operatingSystem,
		"beta.kubernetes.io/arch": architecture,
	}}}
	fillStatus(node)
	return node
}

// fillStatus adds what a kubelet would report and the node lacks, and says whether it added anything.
func fillStatus(node *corev1.Node) bool {
	status, before := &node.Status, node.Status.DeepCopy()
	info := &status.NodeInfo
	info.KernelVersion = cmp.Or(info.KernelVersion, Kernel)
	info.BootID = cmp.Or(info.BootID, string(uuid.NewUUID()))
	info.OperatingSystem = cmp.Or(info.OperatingSystem, operatingSystem)
	info.Architecture = cmp.Or(info.Architecture, architecture)
	info.OSImage = cmp.Or(info.OSImage, "Simulated by Muster's sandbox")
	info.KubeletVersion = cmp.Or(info.KubeletVersion, "v1.34.0-simulated")
	if status.Capacity == nil {
		status.Capacity = corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("8"),
			corev1.ResourceMemory: resource.MustParse("32Gi"),
			corev1.ResourcePods:   resource.MustParse("110"),
		}
	}
	if readiness(node) == "" {
		now := metav1.Now()
		status.Conditions = append(status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
			Message: "This node is simulated", LastHeartbeatTime: now, LastTransitionTime: now,
		})
	}
	return !equality.Semantic.DeepEqual(status, before)
}

// unreachable is true of a node whose kubelet is silent. One that is merely not Ready still runs its pods.
func unreachable(node *corev1.Node) bool { return readiness(node) == corev1.ConditionUnknown }

func readiness(node *corev1.Node) corev1.ConditionStatus {
	i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	if i < 0 {
		return ""
	}
	return node.Status.Conditions[i].Status
}

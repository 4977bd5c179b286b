package nodes

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trim is the cache's transform for Nodes. It drops what no part of the agent reads, which is most of a Node:
// its list of images, its resources and its managed fields.
func Trim(object any) (any, error) {
	node, isNode := object.(*corev1.Node)
	if !isNode {
		return object, nil
	}
	node.ManagedFields = nil
	node.Spec = corev1.NodeSpec{ProviderID: node.Spec.ProviderID, Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints}
	info := node.Status.NodeInfo
	node.Status = corev1.NodeStatus{Conditions: node.Status.Conditions, NodeInfo: corev1.NodeSystemInfo{
		BootID: info.BootID, KernelVersion: info.KernelVersion, Architecture: info.Architecture, OperatingSystem: info.OperatingSystem,
	}}
	for i := range node.Status.Conditions {
		condition := &node.Status.Conditions[i]
		condition.LastHeartbeatTime, condition.Message = metav1.Time{}, ""
	}
	return node, nil
}

// Changed reports whether two trimmed versions of a Node differ in anything that the agent acts on. A kubelet's
// routine status update does not.
func Changed(before, after *corev1.Node) bool {
	sameStatus := func(a, b corev1.NodeCondition) bool { return a.Type == b.Type && a.Status == b.Status }
	return before.UID != after.UID ||
		!before.DeletionTimestamp.Equal(after.DeletionTimestamp) ||
		before.Status.NodeInfo != after.Status.NodeInfo ||
		!slices.EqualFunc(before.Status.Conditions, after.Status.Conditions, sameStatus) ||
		!maps.Equal(before.Labels, after.Labels) ||
		!maps.Equal(before.Annotations, after.Annotations) ||
		!slices.Equal(before.Finalizers, after.Finalizers) ||
		!reflect.DeepEqual(before.OwnerReferences, after.OwnerReferences) ||
		!reflect.DeepEqual(&before.Spec, &after.Spec)
}

package kubelet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// schedule binds the pod to any node that it fits, or says that there is none.
func (k kubelet) schedule(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 || pod.Spec.SchedulerName != corev1.DefaultSchedulerName {
		return nil
	}
	nodes := &corev1.NodeList{}
	if err := k.client.List(ctx, nodes, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	total := len(nodes.Items)
	if fitting := slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool { return !fits(pod, &node) }); len(fitting) > 0 {
		return k.client.SubResource("binding").Create(ctx, pod, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: fitting[rand.IntN(len(fitting))].Name},
		})
	}
	if !setCondition(pod, corev1.PodScheduled, false, corev1.PodReasonUnschedulable,
		fmt.Sprintf("0/%d nodes are available: each has an untolerated taint or does not match the pod's node affinity/selector.", total)) {
		return nil
	}
	return k.client.Status().Update(ctx, pod)
}

// fits checks the node selector, required node affinity, taints and a cordon. Resources are not counted.
func fits(pod *corev1.Pod, node *corev1.Node) bool {
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); err != nil || !matches {
		return false
	}
	taints := node.Spec.Taints
	if node.Spec.Unschedulable {
		taints = append(slices.Clip(taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	_, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), taints, pod.Spec.Tolerations,
		func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }, false)
	return !repelled
}

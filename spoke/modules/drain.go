package modules

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

// drainInterval is how often a node that is being drained is looked at. A refused eviction has no event to
// wait for, and watching every pod of the cluster would cost more memory than all the rest of the agent.
const drainInterval = 2 * time.Second

// drainTimeout bounds one look. Pods that it did not get to are evicted by the next.
const drainTimeout = 5 * time.Second

var upgradeTaint = corev1.Taint{Key: spokev1.ModuleUpgradeTaint, Effect: corev1.TaintEffectNoSchedule}

func hasUpgradeTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return upgradeTaint.MatchTaint(&taint) })
}

// An upgrade may drain a node.
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create

// drain evicts a closed node's pods within their disruption budgets. It returns what it still waits for, the
// most stubborn thing first.
func (l *loader) drain(ctx context.Context, node string) string {
	// The client would sit out a budget's Retry-After, and every other Module with it.
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	var pods corev1.PodList
	if err := l.reader.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return "draining: " + err.Error()
	}
	var refused, leaving []string
	for i := range pods.Items {
		pod := &pods.Items[i]
		name := client.ObjectKeyFromObject(pod)
		switch {
		case staysThroughDrain(pod):
			continue
		case pod.DeletionTimestamp != nil:
		case metav1.GetControllerOf(pod) == nil:
			refused = append(refused, fmt.Sprintf("pod %s has no controller to replace it, so it must be deleted by hand", name))
		default:
			eviction := &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}}
			if err := l.writer.SubResource("eviction").Create(ctx, pod, eviction); err != nil && !apierrors.IsNotFound(err) {
				refused = append(refused, fmt.Sprintf("pod %s: %v", name, err))
			}
		}
		leaving = append(leaving, fmt.Sprintf("waiting for pod %s to end", name))
	}
	if waits := slices.Concat(refused, leaving); len(waits) > 0 {
		return "draining: " + waits[0]
	}
	return ""
}

// staysThroughDrain is true for a pod that would come straight back, and for the agent, which must see the
// upgrade through even on a cluster of one node.
func staysThroughDrain(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return finished(pod) || static || owner != nil && owner.Kind == "DaemonSet" ||
		pod.Labels["app.kubernetes.io/name"] == wire.AgentName ||
		slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool {
			return toleration.ToleratesTaint(klog.Background(), &upgradeTaint, false)
		})
}

package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// RevisionAnnotation is equal on a Deployment and on its newest ReplicaSet.
const RevisionAnnotation = "deployment.kubernetes.io/revision"

// Pod is what is kept of a workload's pod.
type Pod struct {
	Name string
	// Controller is zero for a pod that has none.
	Controller metav1.OwnerReference
	// Revision tells the versions of a StatefulSet or a DaemonSet apart.
	Revision string
	Verdict  Verdict
}

// ReducePod keeps what is needed of a pod.
func ReducePod(object metav1.Object) *Pod {
	pod := object.(*corev1.Pod)
	reduced := &Pod{Name: pod.Name, Revision: cmp.Or(pod.Labels["pod-template-generation"], pod.Labels[appsv1.StatefulSetRevisionLabel])}
	if controller := metav1.GetControllerOf(pod); controller != nil {
		reduced.Controller = *controller
	}
	// A workload replaces a pod that is evicted or on its way out.
	if pod.DeletionTimestamp == nil && pod.Status.Reason == "" {
		reduced.Verdict = OfPod(pod)
	}
	return reduced
}

// OfPod finds the failures that waiting will not cure. It never quotes a container's own last words, which
// may hold secrets, and gives one wording to all the phases of a back-off, so that the status stays still.
func OfPod(pod *corev1.Pod) Verdict {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		var reason string
		if waiting := container.State.Waiting; waiting != nil {
			reason = waiting.Reason
		}
		exit := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{})
		switch {
		case reason == "CrashLoopBackOff", container.State.Terminated != nil && exit.ExitCode != 0 && container.RestartCount > 0:
			message := fmt.Sprintf("container %s is in CrashLoopBackOff", container.Name)
			if exit.ExitCode != 0 {
				message += strings.TrimSuffix(fmt.Sprintf(" after exit code %d, %s", exit.ExitCode, exit.Reason), ", ")
			}
			return Verdict{Failed, "CrashLoopBackOff", message}
		case reason == "ImagePullBackOff", reason == "ErrImagePull":
			return Verdict{Failed, "ImagePullBackOff", fmt.Sprintf("container %s is in ImagePullBackOff: cannot pull %s", container.Name, container.Image)}
		case reason == "InvalidImageName", reason == "ErrImageNeverPull", reason == "CreateContainerConfigError":
			return Verdict{Failed, reason, fmt.Sprintf("container %s is in %s: %s", container.Name, reason, container.State.Waiting.Message)}
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return Verdict{Failed, "PodFailed", cmp.Or(pod.Status.Reason, "its phase is Failed")}
	}
	return Verdict{}
}

// Workload says which pods are those of a workload's present version. A crashing pod of the version before
// must not count against the fix that is replacing it.
type Workload struct {
	UID      types.UID
	Selector string
	// Revision is a Pod's, or with ByReplicaSet the RevisionAnnotation of the pod's controller.
	Revision     string
	ByReplicaSet bool
}

// WorkloadOf returns nil unless the object has pods and its controller has seen its present generation.
func WorkloadOf(object *unstructured.Unstructured) *Workload {
	workload := &Workload{UID: object.GetUID()}
	switch object.GroupVersionKind().GroupKind().String() {
	case "Deployment.apps":
		workload.Revision, workload.ByReplicaSet = object.GetAnnotations()[RevisionAnnotation], true
	case "StatefulSet.apps":
		workload.Revision, _, _ = unstructured.NestedString(object.Object, "status", "updateRevision")
	case "DaemonSet.apps":
		workload.Revision = object.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]
	case "ReplicaSet.apps":
	default:
		return nil
	}
	var labels metav1.LabelSelector
	content, _, _ := unstructured.NestedMap(object.Object, "spec", "selector")
	if !observed(object) || runtime.DefaultUnstructuredConverter.FromUnstructured(content, &labels) != nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&labels)
	if err != nil {
		return nil
	}
	workload.Selector = selector.String()
	return workload
}

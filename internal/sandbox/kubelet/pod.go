package kubelet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Words in an image's name that make its container fail.
const (
	// brokenWord makes it exit with an error.
	brokenWord = "broken"
	// pullWord, together with brokenWord, makes its image impossible to pull.
	pullWord = "pull"
)

// run sets the status that the pod settles in. It leaves alone, and returns false for, a pod that has ended or whose
// status already describes its images.
func run(pod *corev1.Pod) bool {
	spec, status := &pod.Spec, &pod.Status
	if status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed ||
		describes(status.InitContainerStatuses, spec.InitContainers) && describes(status.ContainerStatuses, spec.Containers) {
		return false
	}
	status.StartTime = cmp.Or(status.StartTime, new(metav1.Now()))
	status.ObservedGeneration = pod.Generation
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil

	initialized := true
	for _, container := range spec.InitContainers {
		result := waiting(container, "PodInitializing", "")
		if initialized {
			sidecar := ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
			result = start(container, sidecar, sidecar || spec.RestartPolicy != corev1.RestartPolicyNever)
			initialized = result.Ready || succeeded(result)
			result.Ready = initialized
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, result)
	}
	for _, container := range spec.Containers {
		result := waiting(container, "PodInitializing", "")
		if initialized {
			result = start(container, spec.RestartPolicy == corev1.RestartPolicyAlways, spec.RestartPolicy != corev1.RestartPolicyNever)
		}
		status.ContainerStatuses = append(status.ContainerStatuses, result)
	}
	status.Phase = phase(status)

	ready := !slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
	notReady := "ContainersNotReady"
	if status.Phase == corev1.PodSucceeded {
		notReady = "PodCompleted"
	}
	setCondition(pod, corev1.PodScheduled, true, "", "")
	setCondition(pod, corev1.PodInitialized, initialized, "ContainersNotInitialized", "")
	setCondition(pod, corev1.ContainersReady, ready, notReady, "")
	setCondition(pod, corev1.PodReady, ready, notReady, "")
	return true
}

func describes(statuses []corev1.ContainerStatus, containers []corev1.Container) bool {
	return slices.EqualFunc(statuses, containers, func(s corev1.ContainerStatus, c corev1.Container) bool { return s.Image == c.Image })
}

// start returns the status of a container that is meant to stay up, or else to run once.
func start(container corev1.Container, staysUp, restartsOnFailure bool) corev1.ContainerStatus {
	broken := strings.Contains(container.Image, brokenWord)
	if broken && strings.Contains(container.Image, pullWord) {
		return waiting(container, "ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: not found (simulated)", container.Image))
	}
	now := metav1.Now()
	exit := &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: now, FinishedAt: now}
	if broken {
		exit.Reason, exit.ExitCode, exit.Message = "Error", 1, fmt.Sprintf("simulated failure: the image %s is broken", container.Image)
	}
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Started: new(false)}
	switch {
	case broken && restartsOnFailure:
		status = waiting(container, "CrashLoopBackOff", "back-off 40s restarting failed container="+container.Name)
		status.RestartCount, status.LastTerminationState.Terminated = 3, exit
	case broken || !staysUp:
		status.State.Terminated = exit
	default:
		status.State.Running, status.Started, status.Ready = &corev1.ContainerStateRunning{StartedAt: now}, new(true), true
	}
	return status
}

func waiting(container corev1.Container, reason, message string) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: container.Name, Image: container.Image, Started: new(false),
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}
}

func phase(status *corev1.PodStatus) corev1.PodPhase {
	containers := status.ContainerStatuses
	switch {
	case slices.ContainsFunc(status.InitContainerStatuses, failed):
		return corev1.PodFailed
	case slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil && c.RestartCount == 0 }):
		return corev1.PodPending
	case slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Terminated == nil }):
		return corev1.PodRunning
	case slices.ContainsFunc(containers, failed):
		return corev1.PodFailed
	default:
		return corev1.PodSucceeded
	}
}

func succeeded(c corev1.ContainerStatus) bool {
	return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
}

func failed(c corev1.ContainerStatus) bool { return c.State.Terminated != nil && !succeeded(c) }

// setCondition says whether it changed anything. Only a condition that does not hold has a reason and a message.
func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool, reason, message string) bool {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if !holds {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, reason, message
	}
	conditions := pod.Status.Conditions
	switch i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
	case i < 0:
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
	case conditions[i].Status == condition.Status && conditions[i].Reason == condition.Reason && conditions[i].Message == condition.Message:
		return false
	default:
		conditions[i] = condition
	}
	return true
}

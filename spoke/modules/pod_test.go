package modules

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestWorkerOutcome(t *testing.T) {
	waiting := func(reason, message string) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}}}
	}
	ended := func(code int32, reason, message string) []corev1.ContainerStatus {
		state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, Message: message}}
		return []corev1.ContainerStatus{{Name: "modprobe", State: state}}
	}
	for name, test := range map[string]struct {
		status corev1.PodStatus
		want   *outcome
	}{
		"not yet seen by the kubelet": {},
		"pulling":                     {status: corev1.PodStatus{InitContainerStatuses: waiting("PodInitializing", "")}},
		"between containers":          {status: corev1.PodStatus{InitContainerStatuses: ended(0, "Completed", ""), ContainerStatuses: waiting("ContainerCreating", "")}},
		"succeeded":                   {corev1.PodStatus{Phase: corev1.PodSucceeded}, &outcome{ranModprobe: true}},
		"a pull that fails":           {corev1.PodStatus{InitContainerStatuses: waiting("ErrImagePull", "denied")}, &outcome{failure: "ErrImagePull: denied"}},
		"an image without the files":  {corev1.PodStatus{InitContainerStatuses: ended(1, "Error", "no directory")}, &outcome{failure: "no directory"}},
		"modprobe refuses":            {corev1.PodStatus{ContainerStatuses: ended(1, "Error", "in\nuse\n")}, &outcome{"in use", true}},
		"killed": {
			corev1.PodStatus{ContainerStatuses: ended(137, "OOMKilled", "")}, &outcome{"container modprobe exited with code 137 (OOMKilled)", true},
		},
		"past its deadline": {
			corev1.PodStatus{Phase: corev1.PodFailed, Message: "too slow", ContainerStatuses: ended(137, "Error", "")}, &outcome{"too slow", true},
		},
		"rejected by the kubelet": {corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods"}, &outcome{failure: "OutOfpods"}},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(workerOutcome(&corev1.Pod{Status: test.status})).To(Equal(test.want))
		})
	}
}

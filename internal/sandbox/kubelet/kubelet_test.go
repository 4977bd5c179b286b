package kubelet

import (
	"slices"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func containers(images ...string) (list []corev1.Container) {
	for i, image := range images {
		list = append(list, corev1.Container{Name: strconv.Itoa(i), Image: image})
	}
	return list
}

func states(pod *corev1.Pod) (words []string) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := c.State; {
		case state.Waiting != nil:
			words = append(words, state.Waiting.Reason)
		case state.Terminated != nil:
			words = append(words, state.Terminated.Reason)
		default:
			words = append(words, "Running")
		}
	}
	return words
}

func ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func TestPodsSettleByRestartPolicyAndImage(t *testing.T) {
	type words = []string
	sidecar := []corev1.Container{{Name: "sidecar", Image: "good", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	for name, c := range map[string]struct {
		policy     corev1.RestartPolicy
		init, main []corev1.Container
		phase      corev1.PodPhase
		states     words
		ready      bool
	}{
		"server":             {"Always", containers("good"), containers("good"), "Running", words{"Completed", "Running"}, true},
		"sidecar":            {"Always", sidecar, containers("good"), "Running", words{"Running", "Running"}, true},
		"job":                {"OnFailure", nil, containers("good"), "Succeeded", words{"Completed"}, false},
		"one broken of two":  {"Always", nil, containers("good", "broken"), "Running", words{"Running", "CrashLoopBackOff"}, false},
		"retried job":        {"OnFailure", nil, containers("broken"), "Running", words{"CrashLoopBackOff"}, false},
		"failed job":         {"Never", nil, containers("good", "broken"), "Failed", words{"Completed", "Error"}, false},
		"retried init":       {"OnFailure", containers("broken", "good"), containers("good"), "Pending", words{"CrashLoopBackOff", "PodInitializing", "PodInitializing"}, false},
		"failed init":        {"Never", containers("broken"), containers("good"), "Failed", words{"Error", "PodInitializing"}, false},
		"pull error":         {"Never", nil, containers("broken-pull"), "Pending", words{"ImagePullBackOff"}, false},
		"pull error of init": {"Always", containers("broken-pull"), containers("good"), "Pending", words{"ImagePullBackOff", "PodInitializing"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: c.policy, InitContainers: c.init, Containers: c.main}}
			g.Expect(run(pod)).To(BeTrue())
			g.Expect(pod.Status.Phase).To(Equal(c.phase))
			g.Expect(states(pod)).To(Equal(c.states))
			g.Expect(ready(pod)).To(Equal(c.ready))
			g.Expect(run(pod)).To(BeFalse(), "a settled pod was written again")
		})
	}
}

func TestANewImageRepairsACrashLoop(t *testing.T) {
	g := NewWithT(t)
	pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: "Always", Containers: containers("broken")}}
	run(pod)
	g.Expect(pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.Message).To(ContainSubstring("broken"))

	pod.Spec.Containers[0].Image = "good"
	g.Expect(run(pod)).To(BeTrue())
	g.Expect(ready(pod)).To(BeTrue())
}

func TestFits(t *testing.T) {
	taint := func(effect corev1.TaintEffect) corev1.NodeSpec {
		return corev1.NodeSpec{Taints: []corev1.Taint{{Key: "a", Effect: effect}}}
	}
	pinned := func(name string) corev1.PodSpec {
		term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: "In", Values: []string{name}}}}
		return corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}}
	}
	tolerant := corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: "Exists"}}}
	for name, c := range map[string]struct {
		pod  corev1.PodSpec
		node corev1.NodeSpec
		fits bool
	}{
		"selected":         {pod: corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelHostname: "here"}}, fits: true},
		"not selected":     {pod: corev1.PodSpec{NodeSelector: map[string]string{"gpu": "yes"}}},
		"pinned here":      {pod: pinned("here"), fits: true},
		"pinned elsewhere": {pod: pinned("there")},
		"NoSchedule":       {node: taint("NoSchedule")},
		"NoExecute":        {node: taint("NoExecute")},
		"PreferNoSchedule": {node: taint("PreferNoSchedule"), fits: true},
		"tolerated":        {pod: tolerant, node: taint("NoSchedule"), fits: true},
		"cordoned":         {node: corev1.NodeSpec{Unschedulable: true}},
		"tolerated cordon": {pod: tolerant, node: corev1.NodeSpec{Unschedulable: true}, fits: true},
	} {
		node := NewNode("here")
		node.Spec = c.node
		NewWithT(t).Expect(fits(&corev1.Pod{Spec: c.pod}, node)).To(Equal(c.fits), name)
	}
}

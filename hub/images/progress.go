package images

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/hub/kind"
)

// progress returns the problem that describes a Job which has not succeeded.
func (a *attempt) progress(ctx context.Context, job *batchv1.Job) error {
	var pods corev1.PodList
	if err := a.client.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)}); err != nil {
		return err
	}
	var pod corev1.Pod
	if len(pods.Items) > 0 {
		pod = slices.MaxFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	}
	failure := condition(job, batchv1.JobFailed)
	if failure == nil {
		reason, state := stateOf(&pod)
		return kind.Waiting(reason, "%s", a.describe(job, state))
	}
	if job.Annotations[recipeAnnotation] != a.recipe {
		// It may have printed Secrets that this request does not name, and so cannot redact.
		return kind.Degraded(reasonBuildFailed, "%s", a.describe(job, "failed for another module, kernel or revision; its log says why"))
	}
	cause := cmp.Or(lastLines(redact(failedOutput(&pod), a.secrets)), pod.Status.Message, failure.Message, failure.Reason)
	return kind.Degraded(reasonBuildFailed, "%s", a.describe(job, "failed: "+cause))
}

// stateOf describes the pod of an unfinished Job, with what keeps it from starting if anything is known to.
func stateOf(pod *corev1.Pod) (reason, state string) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return reasonUnschedulable, "has no node: " + c.Message
		}
	}
	for _, container := range pod.Status.InitContainerStatuses {
		waiting := container.State.Waiting
		if waiting == nil {
			return reasonBuilding, "is running"
		}
		if waiting.Message != "" {
			return reasonPodPending, "is starting: " + waiting.Message
		}
	}
	return reasonPodPending, "is starting"
}

// failedOutput is the end of the failed container's log, which the kubelet puts in the pod's status.
func failedOutput(pod *corev1.Pod) string {
	const kubeletKeeps = 2048
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 {
			output := ended.Message
			if len(output) >= kubeletKeeps { // its first line is cut, perhaps within a secret that redact would then miss
				_, output, _ = strings.Cut(output, "\n")
			}
			if ended.Reason == "OOMKilled" {
				output += "\n" + ended.Reason
			}
			return output
		}
	}
	return ""
}

// redact hides what a build printed of its Secrets as they are. It cannot know what the build derived from them.
func redact(output string, secrets []*corev1.Secret) string {
	const shortest = 4 // a shorter line is in any text
	var hidden []string
	for _, secret := range secrets {
		for _, value := range secret.Data {
			var config struct{ Auths map[string]authn.AuthConfig }
			_ = json.Unmarshal(value, &config) // most values are no Docker configuration
			for _, auth := range config.Auths {
				hidden = append(hidden, auth.Auth, auth.Password, auth.IdentityToken, auth.RegistryToken)
			}
			for line := range strings.Lines(string(value)) {
				hidden = append(hidden, strings.TrimSpace(line))
			}
		}
	}
	// Longest first, so that one secret within another leaves nothing of the other.
	slices.SortFunc(hidden, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, text := range hidden {
		if len(text) >= shortest {
			pairs = append(pairs, text, "[redacted]")
		}
	}
	return strings.NewReplacer(pairs...).Replace(output)
}

// lastLines joins as many of the last lines as fit in a status message.
func lastLines(output string) string {
	const room = 600
	lines := strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' })
	text := strings.Join(lines, " | ")
	if len(text) > room {
		text = "..." + text[len(text)-room:]
	}
	return text
}

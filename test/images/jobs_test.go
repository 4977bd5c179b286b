package images_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

// The hub's cluster has no nodes and no Job controller, so the specs play both.

func (m module) jobs() []batchv1.Job {
	GinkgoHelper()
	var jobs batchv1.JobList
	Expect(hub.List(ctx, &jobs, client.MatchingLabels{wire.NameLabel: m.Name})).To(Succeed())
	return jobs.Items
}

// job waits for an unfinished Job that builds for the kernel.
func (m module) job(kernel string) *batchv1.Job {
	GinkgoHelper()
	var found []batchv1.Job
	Eventually(m.jobs).Should(ContainElement(Satisfy(func(job batchv1.Job) bool {
		return len(job.Status.Conditions) == 0 && slices.Contains(buildArgs(&job), "--build-arg=KERNEL_FULL_VERSION="+kernel)
	}), &found))
	return &found[0]
}

func buildArgs(job *batchv1.Job) []string { return job.Spec.Template.Spec.InitContainers[0].Args }

// succeed pushes an image with /opt/nic.ko where the Job would, ends the Job, and returns the image's digest.
func succeed(job *batchv1.Job, content []byte) string {
	GinkgoHelper()
	pod := job.Spec.Template.Spec
	args := pod.Containers[0].Args
	digest := push(strings.TrimPrefix(args[len(args)-1], "docker://"), pod.NodeSelector[corev1.LabelArchStable], "opt/nic.ko", content)
	complete(job)
	return digest
}

// build lets the Job for a kernel succeed, and returns the reference that the module should then ship.
func (m module) build(kernel string) string {
	GinkgoHelper()
	job := m.job(kernel)
	return m.repository() + "@" + succeed(job, []byte(job.UID))
}

func complete(job *batchv1.Job) {
	GinkgoHelper()
	job.Status.CompletionTime = new(metav1.Now())
	end(job, batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
}

func fail(job *batchv1.Job, output string) {
	GinkgoHelper()
	addPod(job, corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{
		Name: "build", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: output}},
	}}})
	end(job, batchv1.JobFailureTarget, batchv1.JobFailed)
}

func addPod(job *batchv1.Job, status corev1.PodStatus) {
	GinkgoHelper()
	pod := &corev1.Pod{ObjectMeta: *job.Spec.Template.ObjectMeta.DeepCopy(), Spec: *job.Spec.Template.Spec.DeepCopy()}
	pod.Namespace, pod.GenerateName = job.Namespace, job.Name
	Expect(hub.Create(ctx, pod)).To(Succeed(), "the namespace must admit the pod")
	pod.Status = status
	Expect(hub.Status().Update(ctx, pod)).To(Succeed())
}

func end(job *batchv1.Job, conditions ...batchv1.JobConditionType) {
	GinkgoHelper()
	job.Status.StartTime = &job.CreationTimestamp
	for _, condition := range conditions {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue})
	}
	Expect(hub.Status().Update(ctx, job)).To(Succeed())
}

// runCommandLines runs a Job's containers as processes, with its volumes as folders under a temporary one.
func runCommandLines(job *batchv1.Job) {
	GinkgoHelper()
	root, pod := GinkgoT().TempDir(), job.Spec.Template
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		replacements := []string{"$$", "$"}
		for _, mount := range container.VolumeMounts {
			dir := filepath.Join(root, mount.Name)
			Expect(os.MkdirAll(dir, 0o700)).To(Succeed())
			volume := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
			for name, content := range filesOf(&pod, pod.Spec.Volumes[volume]) {
				Expect(os.WriteFile(filepath.Join(dir, name), content, 0o600)).To(Succeed())
			}
			replacements = append(replacements, mount.MountPath, dir)
		}
		var args []string
		for _, arg := range slices.Concat(container.Command[1:], container.Args) {
			args = append(args, strings.NewReplacer(replacements...).Replace(arg))
		}
		output, err := harness.Output(exec.CommandContext(ctx, container.Command[0], args...))
		GinkgoWriter.Print(output)
		Expect(err).NotTo(HaveOccurred())
	}
	complete(job)
}

func filesOf(pod *corev1.PodTemplateSpec, volume corev1.Volume) map[string][]byte {
	GinkgoHelper()
	files := map[string][]byte{}
	switch {
	case volume.ConfigMap != nil:
		var configMap corev1.ConfigMap
		Expect(hub.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: volume.ConfigMap.Name}, &configMap)).To(Succeed())
		for _, item := range volume.ConfigMap.Items {
			files[item.Path] = []byte(configMap.Data[item.Key])
		}
	case volume.Secret != nil:
		var secret corev1.Secret
		Expect(hub.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: volume.Secret.SecretName}, &secret)).To(Succeed())
		if len(volume.Secret.Items) == 0 {
			return secret.Data
		}
		for _, item := range volume.Secret.Items {
			files[item.Path] = secret.Data[item.Key]
		}
	case volume.DownwardAPI != nil:
		for _, item := range volume.DownwardAPI.Items {
			files[item.Path] = []byte(pod.Annotations[strings.Split(item.FieldRef.FieldPath, "'")[1]])
		}
	}
	return files
}

package modules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/modules/worker"
)

// Labels of the pods and DaemonSets that run for a Module.
const (
	moduleLabel = "muster.dev/module"
	roleLabel   = "muster.dev/module-role"
	roleWorker  = "worker"
	rolePlugin  = "device-plugin"
)

// jobAnnotation carries a worker's job. In an argument or a plain variable, the kubelet would expand $(NAME).
const jobAnnotation = "muster.dev/job"

// workerDeadlineSeconds leaves time to pull an image of a few gigabytes over a slow link.
const workerDeadlineSeconds = 60 * 60

// workerName differs for each step, and for a record that was deleted and made again.
func workerName(record *spokev1.NodeModule) string {
	return fmt.Sprintf("%s-%.4s-%d", record.Name, record.UID, record.Status.Workers)
}

// workerPod is the pod for a record's current step.
func (o *Options) workerPod(module *kmmv1.Module, record *spokev1.NodeModule) *corev1.Pod {
	step := record.Status.Worker
	job, err := json.Marshal(worker.Job{
		Action: step.Action, Config: step.Config, BootID: record.Status.BootID, Kernel: record.Status.Kernel, FirmwareDir: o.FirmwareDir,
	})
	utilruntime.Must(err)

	access := step.Config.Access
	if loader := module.Spec.ModuleLoader; loader != nil {
		// An earlier configuration's service account may be gone.
		access.ServiceAccount = loader.ServiceAccountName
	}
	if step.Action == spokev1.ActionUnload && access.PullPolicy != corev1.PullNever {
		// The tag may have moved or gone, and what is on the node is what was loaded.
		access.PullPolicy = corev1.PullIfNotPresent
	}

	install := workerContainer(worker.StepInstall, o.WorkerImage, corev1.PullIfNotPresent, "muster-agent")
	install.VolumeMounts = []corev1.VolumeMount{{Name: "program", MountPath: worker.ProgramDir}}
	fetch := workerContainer(worker.StepFetch, step.Config.Image, access.PullPolicy, worker.ProgramPath)
	fetch.VolumeMounts = []corev1.VolumeMount{
		{Name: "program", MountPath: worker.ProgramDir, ReadOnly: true},
		{Name: "files", MountPath: worker.FetchDir},
	}
	modprobe := workerContainer(worker.StepModprobe, o.WorkerImage, corev1.PullIfNotPresent, "muster-agent")
	modprobe.VolumeMounts = []corev1.VolumeMount{
		{Name: "files", MountPath: worker.FilesDir},
		// Module images link to either path for the in-tree modules that they depend on.
		{Name: "modules", MountPath: "/lib/modules", ReadOnly: true},
		{Name: "modules", MountPath: "/host/lib/modules", ReadOnly: true},
	}
	volumes := []corev1.Volume{
		{Name: "program", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		{Name: "files", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		hostVolume("modules", "/lib/modules", corev1.HostPathDirectory),
	}
	// SELinux's default type for containers may neither read the node's modules nor load one.
	modprobe.SecurityContext.SELinuxOptions = &corev1.SELinuxOptions{Type: "spc_t"}
	if step.Action != spokev1.ActionCheck {
		modprobe.SecurityContext.Capabilities.Add = []corev1.Capability{"SYS_MODULE"}
		if step.Config.Modprobe.FirmwarePath != "" {
			volumes = append(volumes,
				hostVolume("firmware", o.FirmwareDir, corev1.HostPathDirectoryOrCreate),
				hostVolume("firmware-class", "/sys/module/firmware_class/parameters", corev1.HostPathDirectory))
			modprobe.VolumeMounts = append(modprobe.VolumeMounts,
				corev1.VolumeMount{Name: "firmware", MountPath: worker.NodeFirmwareDir},
				corev1.VolumeMount{Name: "firmware-class", MountPath: worker.FirmwareClassDir})
		}
	}

	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: record.Namespace, Name: workerName(record),
			Labels:      map[string]string{moduleLabel: module.Name, roleLabel: roleWorker},
			Annotations: map[string]string{jobAnnotation: string(job)},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: spokev1.GroupVersion.String(), Kind: "NodeModule", Name: record.Name, UID: record.UID, Controller: new(true),
			}},
		},
		Spec: corev1.PodSpec{
			// The node may have no pod network, and may refuse other pods, until its driver is loaded.
			NodeName: record.Spec.Node, HostNetwork: true,
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			InitContainers:                []corev1.Container{install, fetch},
			Containers:                    []corev1.Container{modprobe},
			Volumes:                       volumes,
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(workerDeadlineSeconds)),
			ServiceAccountName:            access.ServiceAccount,
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			ImagePullSecrets:              pullSecrets(module, access.PullSecret),
			TerminationGracePeriodSeconds: new(int64(5)),
		},
	}
}

func workerContainer(step, image string, policy corev1.PullPolicy, program string) corev1.Container {
	return corev1.Container{
		Name: step, Image: image, ImagePullPolicy: policy,
		Command: []string{program, worker.CommandName, step},
		Env: []corev1.EnvVar{{Name: worker.JobVariable, ValueFrom: &corev1.EnvVarSource{
			FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + jobAnnotation + "']"},
		}}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

func hostVolume(name, path string, kind corev1.HostPathType) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}}}
}

// pullSecrets offers the kubelet the Module's secret, and the one that an earlier image was pulled with.
func pullSecrets(module *kmmv1.Module, earlier string) []corev1.LocalObjectReference {
	var secrets []corev1.LocalObjectReference
	for _, name := range slices.Compact([]string{cmp.Or(module.Spec.ImageRepoSecret, &corev1.LocalObjectReference{}).Name, earlier}) {
		if name != "" {
			secrets = append(secrets, corev1.LocalObjectReference{Name: name})
		}
	}
	return secrets
}

// workerOutcome is nil while the pod is on its way. An image that cannot be pulled is a failure at once: the
// kubelet would try for ever, and the node must be free to go back or to take a corrected spec.
func workerOutcome(pod *corev1.Pod) *outcome {
	if pod.Status.Phase == corev1.PodSucceeded {
		return &outcome{ranModprobe: true}
	}
	failure := podFailure(pod)
	if failure == "" {
		return nil
	}
	return &outcome{failure: failure, ranModprobe: slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.State.Terminated != nil
	})}
}

// podFailure says what is wrong with a pod in the container's or the kubelet's own words, if anything is.
func podFailure(pod *corev1.Pod) string {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		ended, waiting := status.State.Terminated, status.State.Waiting
		if waiting != nil && waiting.Reason == "CrashLoopBackOff" && status.LastTerminationState.Terminated != nil {
			ended = status.LastTerminationState.Terminated
		}
		switch {
		case ended != nil && ended.ExitCode != 0 && (ended.Message != "" || pod.Status.Message == ""):
			return wire.Message(cmp.Or(ended.Message, fmt.Sprintf("container %s exited with code %d (%s)", status.Name, ended.ExitCode, ended.Reason)))
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
			return wire.Message(waiting.Reason + ": " + waiting.Message)
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return wire.Message(cmp.Or(pod.Status.Message, pod.Status.Reason, "the pod failed"))
	}
	return ""
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

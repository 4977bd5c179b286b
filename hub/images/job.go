package images

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
)

const (
	// finishedJobLifetime is how long a failed build's log stays. When its Job goes, the build is tried again.
	finishedJobLifetime = time.Hour

	dockerfileKey = "dockerfile"
	localImage    = "localhost/module"

	// registriesAnnotation is mounted as the builder's registries.conf. Dockerfiles written for KMM expect a short
	// name to mean Docker Hub, where the builder's image would want to ask.
	registriesAnnotation = "muster.dev/registries"
	registriesConf       = `unqualified-search-registries = ["docker.io"]`
)

// Where the pod's volumes are mounted.
const (
	storageDir = "/muster/storage"
	contextDir = "/muster/context"
	configDir  = "/muster/config"
	authDir    = "/muster/auth"
	secretsDir = "/muster/secrets"
)

func jobName(r *Request) string { return "muster-build-" + r.id }

func nodeSelector(r *Request) map[string]string {
	selector := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: r.buildArchitecture()}
	maps.Copy(selector, r.Build.Selector)
	return selector
}

// jobSpec builds in an init container and pushes from the main one, so no shell ever reads a user's text.
func jobSpec(r *Request, destination string, options *Options) batchv1.JobSpec {
	pod := corev1.PodSpec{
		RestartPolicy:                corev1.RestartPolicyNever,
		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),
		NodeSelector:                 nodeSelector(r),
		Tolerations:                  r.tolerations,
	}

	var mounts []corev1.VolumeMount
	mount := func(name, path string, source corev1.VolumeSource) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: source.EmptyDir == nil})
	}
	mount("storage", storageDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	mount("context", contextDir, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: r.Build.DockerfileConfigMap, Items: []corev1.KeyToPath{{Key: dockerfileKey, Path: "Dockerfile"}},
	}})
	mount("config", configDir, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{
		Path: "registries.conf", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + registriesAnnotation + "']"},
	}}}})
	// vfs and chroot need neither a device nor a container runtime.
	common := []string{
		"--storage-driver=vfs", "--root=" + storageDir + "/root", "--runroot=" + storageDir + "/run",
		"--registries-conf=" + configDir + "/registries.conf",
	}
	if r.repoSecret != "" {
		mount("auth", authDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
			SecretName: r.repoSecret, Items: []corev1.KeyToPath{{Key: corev1.DockerConfigJsonKey, Path: "config.json"}},
		}})
		common = append(common, "--authfile="+authDir+"/config.json")
	}
	push := slices.Concat([]string{"push"}, common, []string{tlsVerify(r.RegistryTLS), localImage, "docker://" + destination})
	pod.Containers = []corev1.Container{builder("push", options.BuilderImage, push, mounts)}

	build := slices.Concat([]string{"build"}, common, buildArgs(r), []string{
		tlsVerify(r.Build.BaseImageRegistryTLS), "--isolation=chroot", "--format=docker", "--platform=linux/" + r.buildArchitecture(),
		"--tag=" + localImage, "--file=" + contextDir + "/Dockerfile",
	})
	for i, name := range r.buildSecrets() {
		mount(fmt.Sprint("secret-", i), secretsDir+"/"+name, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}})
		build = append(build, fmt.Sprintf("--volume=%s/%s:/run/secrets/%[2]s:ro", secretsDir, name))
	}
	pod.InitContainers = []corev1.Container{builder("build", options.BuilderImage, append(build, contextDir), mounts)}

	return batchv1.JobSpec{
		BackoffLimit:            new(int32(1)), // once more, for a drained node or a dropped connection
		ActiveDeadlineSeconds:   new(int64(options.BuildTimeout / time.Second)),
		TTLSecondsAfterFinished: new(int32(finishedJobLifetime / time.Second)),
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{imageLabel: r.id}, Annotations: map[string]string{registriesAnnotation: registriesConf}},
			Spec:       pod,
		},
	}
}

func builder(name, image string, args []string, mounts []corev1.VolumeMount) corev1.Container {
	for i, arg := range args {
		args[i] = strings.ReplaceAll(arg, "$", "$$") // or the kubelet would expand $(NAME)
	}
	return corev1.Container{
		Name: name, Image: image, Command: []string{"buildah"}, Args: args, VolumeMounts: slices.Clone(mounts),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		// buildah unshares a mount namespace and mounts in it, which the default profiles forbid.
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:       new(int64(0)),
			Capabilities:    &corev1.Capabilities{Add: []corev1.Capability{"SYS_ADMIN"}},
			SeccompProfile:  &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined},
			AppArmorProfile: &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined},
		},
	}
}

func buildArgs(r *Request) []string {
	values := maps.Clone(r.Variables)
	for _, arg := range r.Build.BuildArgs {
		values[arg.Name] = arg.Value
	}
	// As in KMM, these four cannot be overridden, and the release is as it is rather than as it fits in a tag.
	values["KERNEL_FULL_VERSION"], values["KERNEL_VERSION"] = r.Kernel, r.Kernel
	values["MOD_NAME"], values["MOD_NAMESPACE"] = r.Variables["MOD_NAME"], r.Variables["MOD_NAMESPACE"]
	var args []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		args = append(args, "--build-arg="+name+"="+values[name])
	}
	return args
}

// tlsVerify has one switch for both of KMM's: buildah allows plain HTTP whenever it skips verification.
func tlsVerify(options kmmv1.TLS) string {
	return fmt.Sprintf("--tls-verify=%t", !options.Insecure && !options.InsecureSkipTLSVerify)
}

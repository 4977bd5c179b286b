package modules

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

const (
	// versionLabel tells apart the DaemonSets of a Module whose nodes run different versions.
	versionLabel = "muster.dev/module-version"
	// templateAnnotation identifies the spec that a plugin's pod was made from.
	templateAnnotation = "muster.dev/template"
	kubeletPluginsDir  = "/var/lib/kubelet/device-plugins"
)

// pluginState is how the device plugin stands on one node.
type pluginState struct {
	wanted bool
	// present is set while any pod of the plugin is there, and running while one is ready.
	present, running bool
	// ready and failure are about the current spec alone.
	ready   bool
	failure string
}

func (p pluginState) pending() bool { return p.wanted && !p.ready }

func observePlugin(wanted *appsv1.DaemonSet, pods []*corev1.Pod) pluginState {
	state := pluginState{wanted: wanted != nil}
	for _, pod := range pods {
		state.present = state.present || !finished(pod)
		if pod.DeletionTimestamp != nil {
			continue
		}
		ready := slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
		})
		state.running = state.running || ready
		// A node that keeps an earlier version keeps that version's plugin.
		if wanted != nil && (pod.Labels[versionLabel] != wanted.Labels[versionLabel] ||
			pod.Annotations[templateAnnotation] == wanted.Spec.Template.Annotations[templateAnnotation]) {
			state.ready, state.failure = ready, podFailure(pod)
		}
	}
	return state
}

// pluginDaemonSet is the Module's device plugin, or nil if it has none.
func pluginDaemonSet(module *kmmv1.Module) *appsv1.DaemonSet {
	plugin := module.Spec.DevicePlugin.DeepCopy()
	if plugin == nil {
		return nil
	}
	version, nodeSelector := "", maps.Clone(module.Spec.Selector)
	if loader := module.Spec.ModuleLoader; loader != nil {
		version, nodeSelector = loader.Container.Version, map[string]string{module.ReadyLabel(): ""}
		if version != "" {
			nodeSelector[module.LoadedVersionLabel()] = version
		}
	}
	container := pluginContainer("device-plugin", &plugin.Container)
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "kubelet-device-plugins", MountPath: kubeletPluginsDir})
	pod := corev1.PodSpec{
		Containers:        []corev1.Container{container},
		Volumes:           append(plugin.Volumes, hostVolume("kubelet-device-plugins", kubeletPluginsDir, corev1.HostPathDirectory)),
		NodeSelector:      nodeSelector,
		PriorityClassName: "system-node-critical",
		// The gate may be waiting for this very pod.
		Tolerations: slices.Concat(module.Spec.Tolerations, []corev1.Toleration{
			{Key: spokev1.GateTaint, Operator: corev1.TolerationOpExists},
		}),
		ImagePullSecrets:             pullSecrets(module, ""),
		ServiceAccountName:           plugin.ServiceAccountName,
		AutomountServiceAccountToken: plugin.AutomountServiceAccountToken,
	}
	if plugin.InitContainer != nil {
		pod.InitContainers = []corev1.Container{pluginContainer("device-plugin-init", plugin.InitContainer)}
	}
	labels := map[string]string{moduleLabel: module.Name, roleLabel: rolePlugin, versionLabel: version}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: module.Namespace, Name: fmt.Sprintf("%s-device-plugin-%.6s", module.Name, fingerprint(module.Name, version)), Labels: labels,
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: kmmv1.GroupVersion.String(), Kind: "Module", Name: module.Name, UID: module.UID, Controller: new(true),
			}},
		},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: maps.Clone(labels)},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(labels), Annotations: map[string]string{templateAnnotation: fingerprint(pod)}},
				Spec:       pod,
			},
		},
	}
}

func pluginContainer(name string, spec *kmmv1.PluginContainer) corev1.Container {
	return corev1.Container{
		Name: name, Image: spec.Image, ImagePullPolicy: spec.ImagePullPolicy, Command: spec.Command, Args: spec.Args,
		Env: spec.Env, Resources: spec.Resources, VolumeMounts: spec.VolumeMounts,
		SecurityContext:          &corev1.SecurityContext{Privileged: new(true)},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// syncPlugin makes a Module's DaemonSets match wanted, which may be nil. Those of the versions in use stay.
func (l *loader) syncPlugin(ctx context.Context, key client.ObjectKey, wanted *appsv1.DaemonSet, inUse sets.Set[string]) error {
	var existing appsv1.DaemonSetList
	if err := l.client.List(ctx, &existing, ofModule(key)...); err != nil {
		return err
	}
	var errs []error
	found := false
	for i := range existing.Items {
		live := &existing.Items[i]
		switch version := live.Labels[versionLabel]; {
		case wanted != nil && live.Name == wanted.Name:
			found = true
			errs = append(errs, l.updatePlugin(ctx, live, wanted))
		case live.DeletionTimestamp == nil && (version == "" || !inUse.Has(version)):
			errs = append(errs, l.deleteExactly(ctx, live))
		}
	}
	if wanted != nil && !found {
		errs = append(errs, l.client.Create(ctx, wanted.DeepCopy()))
	}
	return errors.Join(errs...)
}

// updatePlugin goes by the template's fingerprint, since the API server and admission fill in defaults.
func (l *loader) updatePlugin(ctx context.Context, live, wanted *appsv1.DaemonSet) error {
	if live.Spec.Template.Annotations[templateAnnotation] == wanted.Spec.Template.Annotations[templateAnnotation] &&
		len(live.OwnerReferences) > 0 && live.OwnerReferences[0].UID == wanted.OwnerReferences[0].UID {
		return nil
	}
	live.OwnerReferences, live.Spec.Template = wanted.OwnerReferences, *wanted.Spec.Template.DeepCopy()
	return l.client.Update(ctx, live)
}

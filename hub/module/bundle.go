package module

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

// shipped is the Module as spokes get it.
func shipped(source *kmmhubv1.ManagedClusterModule) (*kmmv1.Module, error) {
	module := &kmmv1.Module{
		TypeMeta:   metav1.TypeMeta{APIVersion: kmmv1.GroupVersion.String(), Kind: "Module"},
		ObjectMeta: metav1.ObjectMeta{Namespace: source.Spec.SpokeNamespace, Name: source.Name},
		Spec:       *source.Spec.ModuleSpec.DeepCopy(),
	}
	// Images are the hub's business.
	module.Spec.ImageRebuildTriggerGeneration = nil
	if loader := module.Spec.ModuleLoader; loader != nil {
		loader.Container.Build, loader.Container.Sign = nil, nil
		for i := range loader.Container.KernelMappings {
			mapping := &loader.Container.KernelMappings[i]
			mapping.Build, mapping.Sign = nil, nil
		}
	}
	// KMM unloads from a node whose taint the Module does not tolerate, be it a cordon or Muster's own gate.
	everyNoSchedule := corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	if !slices.Contains(module.Spec.Tolerations, everyNoSchedule) {
		module.Spec.Tolerations = append(module.Spec.Tolerations, everyNoSchedule)
	}
	if source.Spec.Upgrade != nil {
		upgrade, err := json.Marshal(source.Spec.Upgrade)
		if err != nil {
			return nil, err
		}
		module.Annotations = map[string]string{wire.ModuleUpgradeAnnotation: string(upgrade)}
	}
	return module, nil
}

func bundle(module *kmmv1.Module, forAgent bool) *kind.Bundle {
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	namespace.SetName(module.Namespace)
	// Worker pods load kernel modules, which no lesser level allows. A namespace that exists is left as it is.
	namespace.SetLabels(map[string]string{"pod-security.kubernetes.io/enforce": "privileged"})
	namespaceID := workv1.ResourceIdentifier{Resource: "namespaces", Name: module.Namespace}

	work := workv1.ManifestWorkSpec{
		Workload: workv1.ManifestsTemplate{Manifests: []workv1.Manifest{kind.Manifest(module), kind.Manifest(namespace)}},
		ManifestConfigs: []workv1.ManifestConfigOption{{
			ResourceIdentifier: workv1.ResourceIdentifier{Group: kmmv1.GroupVersion.Group, Resource: "modules", Namespace: module.Namespace, Name: module.Name},
			UpdateStrategy:     kind.ServerSideApply(),
			FeedbackRules:      []workv1.FeedbackRule{{Type: workv1.JSONPathsType, JsonPaths: feedback(forAgent)}},
		}, {
			ResourceIdentifier: namespaceID,
			UpdateStrategy:     &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeCreateOnly},
		}},
		DeleteOption: &workv1.DeleteOption{
			PropagationPolicy: workv1.DeletePropagationPolicyTypeSelectivelyOrphan,
			SelectivelyOrphan: &workv1.SelectivelyOrphan{OrphaningRules: []workv1.OrphaningRule{workv1.OrphaningRule(namespaceID)}},
		},
	}
	if !forAgent {
		// A klusterlet's server-side apply could never remove a field that it first wrote for KMM-hub, by an update.
		work.ManifestConfigs[0].UpdateStrategy = &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeUpdate}
		// The role outlasts the work, or the klusterlet could lose its right to delete the Module before using it.
		role := klusterletRole()
		work.Workload.Manifests = append(work.Workload.Manifests, kind.Manifest(role))
		orphans := work.DeleteOption.SelectivelyOrphan
		orphans.OrphaningRules = append(orphans.OrphaningRules, workv1.OrphaningRule{Group: rbacv1.GroupName, Resource: "clusterroles", Name: role.Name})
	}
	return &kind.Bundle{Works: []workv1.ManifestWorkSpec{work}, Labels: map[string]string{wire.KMMWorkLabel: module.Name}}
}

// klusterletRole lets a stock work agent manage Modules, which it cannot as installed.
func klusterletRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{
			Name:   "muster-klusterlet-modules",
			Labels: map[string]string{"open-cluster-management.io/aggregate-to-work": "true"},
		},
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{kmmv1.GroupVersion.Group},
			Resources: []string{"modules"},
			Verbs:     []string{"get", "list", "watch", "create", "update", "patch", "delete"},
		}},
	}
}

// feedback asks the agent for its report. Without the agent there are only KMM's counters, which can be stale:
// the hub does not read them, but people do.
func feedback(forAgent bool) []workv1.JsonPath {
	var paths []workv1.JsonPath
	if !forAgent {
		for _, part := range []string{"moduleLoader", "devicePlugin"} {
			for _, counter := range []string{"nodesMatchingSelectorNumber", "desiredNumber", "availableNumber"} {
				paths = append(paths, workv1.JsonPath{Name: part + "." + counter, Path: ".status." + part + "." + counter})
			}
		}
		return paths
	}
	annotation := func(name, key string) workv1.JsonPath {
		return workv1.JsonPath{Name: name, Path: ".metadata.annotations." + strings.ReplaceAll(key, ".", `\.`)}
	}
	paths = append(paths,
		workv1.JsonPath{Name: kind.FeedbackGeneration, Path: ".metadata.generation"},
		annotation(kind.FeedbackObservedGeneration, wire.ModuleObservedGenerationAnnotation),
		annotation(kind.FeedbackReady, wire.ModuleReadyAnnotation),
		annotation(kind.FeedbackReason, wire.ModuleReasonAnnotation),
		annotation(kind.FeedbackMessage, wire.ModuleMessageAnnotation),
	)
	for _, total := range wire.ModuleNodeTotals() {
		paths = append(paths, annotation(kind.FeedbackNodesPrefix+total, wire.ModuleNodesAnnotationPrefix+total))
	}
	return paths
}

package kind

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// SpokeObject is one object of a spoke.muster.dev kind, whose status is a spokev1.Status.
type SpokeObject struct {
	Kind, Name string
	Spec       any
	// NodeTotals are the keys of status.nodes to feed back.
	NodeTotals []string
	// Details are further values to feed back, each under its name in Observation.Details.
	Details []workv1.JsonPath
}

// Bundle ships the object with the feedback rules that ObserveReport needs.
func (o SpokeObject) Bundle() *Bundle {
	const ready = `.status.conditions[?(@.type=="Ready")]`
	paths := []workv1.JsonPath{
		{Name: FeedbackGeneration, Path: ".metadata.generation"},
		{Name: FeedbackObservedGeneration, Path: ".status.observedGeneration"},
		{Name: FeedbackReady, Path: ready + ".status"},
		{Name: FeedbackReason, Path: ready + ".reason"},
		{Name: FeedbackMessage, Path: ready + ".message"},
	}
	for _, key := range o.NodeTotals {
		paths = append(paths, workv1.JsonPath{Name: FeedbackNodesPrefix + key, Path: ".status.nodes." + key})
	}
	for _, detail := range o.Details {
		paths = append(paths, workv1.JsonPath{Name: FeedbackDetailPrefix + detail.Name, Path: detail.Path})
	}

	gvk := spokev1.GroupVersion.WithKind(o.Kind)
	resource, _ := meta.UnsafeGuessKindToResource(gvk) // safe for Muster's kinds, whose plurals are regular
	object := &unstructured.Unstructured{Object: map[string]any{"spec": o.Spec}}
	object.SetGroupVersionKind(gvk)
	object.SetName(o.Name)
	return &Bundle{NeedsAgent: true, Works: []workv1.ManifestWorkSpec{{
		Workload: workv1.ManifestsTemplate{Manifests: []workv1.Manifest{Manifest(object)}},
		ManifestConfigs: []workv1.ManifestConfigOption{{
			ResourceIdentifier: workv1.ResourceIdentifier{Group: gvk.Group, Resource: resource.Resource, Name: o.Name},
			UpdateStrategy:     ServerSideApply(),
			FeedbackRules:      []workv1.FeedbackRule{{Type: workv1.JSONPathsType, JsonPaths: paths}},
		}},
	}}}
}

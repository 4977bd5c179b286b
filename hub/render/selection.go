// Package render turns a hub object into the clusters that it selects and the works that each of them gets.
// It is pure, so the hub and the CLI reach the same answers.
package render

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
)

// Decode gives a hub object its type. Objects are read untyped and decoded one by one, so that one which does
// not decode cannot keep the others from being listed.
func Decode(k *kind.Kind, object *unstructured.Unstructured) (hubv1.Object, error) {
	typed := k.New()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return nil, fmt.Errorf("spec: %w", err)
	}
	return typed, nil
}

// Selection is a compiled hubv1.Target.
type Selection struct {
	// Placement is nil if the object names none.
	Placement *types.NamespacedName
	cluster   string
	selector  labels.Selector
}

// NewSelection compiles a target.
func NewSelection(target hubv1.Target) (*Selection, error) {
	if target.Labels == nil && target.ClusterSelector == nil && target.PlacementRef == nil && target.Cluster == "" {
		return nil, errors.New("spec.clusterSelector: required")
	}
	selector, err := labels.ValidatedSelectorFromSet(target.Labels)
	if err != nil {
		return nil, fmt.Errorf("spec.selector: %w", err)
	}
	if target.ClusterSelector != nil {
		more, err := metav1.LabelSelectorAsSelector(target.ClusterSelector)
		if err != nil {
			return nil, fmt.Errorf("spec.clusterSelector: %w", err)
		}
		requirements, _ := more.Requirements()
		selector = selector.Add(requirements...)
	}
	selection := &Selection{cluster: target.Cluster, selector: selector}
	if ref := target.PlacementRef; ref != nil {
		selection.Placement = &types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
	}
	return selection, nil
}

// Matches reports whether a cluster has the name and labels that are asked for, whatever the Placement says.
func (s *Selection) Matches(cluster *fleet.Cluster) bool {
	return (s.cluster == "" || s.cluster == cluster.Name) && s.selector.Matches(labels.Set(cluster.Labels))
}

// Mismatch says why Matches is false.
func (s *Selection) Mismatch(cluster *fleet.Cluster) string {
	if s.cluster != "" && s.cluster != cluster.Name {
		return "it is for cluster " + s.cluster
	}
	requirements, _ := s.selector.Requirements()
	for _, requirement := range requirements {
		if requirement.Matches(labels.Set(cluster.Labels)) {
			continue
		}
		if value, found := cluster.Labels[requirement.Key()]; found {
			return fmt.Sprintf("it needs %s, and the cluster has %s=%s", requirement.String(), requirement.Key(), value)
		}
		return fmt.Sprintf("it needs %s, and the cluster has no label %s", requirement.String(), requirement.Key())
	}
	return ""
}

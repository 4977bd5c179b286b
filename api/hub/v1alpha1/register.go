// Package v1alpha1 declares the kinds that a platform team applies on the hub.
//
// +kubebuilder:object:generate=true
// +groupName=hub.muster.dev
package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API that this package declares.
var GroupVersion = schema.GroupVersion{Group: "hub.muster.dev", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	metav1.AddToGroupVersion(scheme, GroupVersion)
	scheme.AddKnownTypes(GroupVersion, slices.Concat(
		resourceTypes(), nodeTypes(), aclTypes(),
	)...)
	return nil
}

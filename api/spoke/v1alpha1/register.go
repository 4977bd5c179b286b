// Package v1alpha1 declares the kinds that the agent acts on in a member cluster.
//
// +kubebuilder:object:generate=true
// +groupName=spoke.muster.dev
package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API that this package declares.
var GroupVersion = schema.GroupVersion{Group: "spoke.muster.dev", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	metav1.AddToGroupVersion(scheme, GroupVersion)
	scheme.AddKnownTypes(GroupVersion, slices.Concat(
		moduleTypes(), nodeTypes(), aclTypes(),
	)...)
	return nil
}

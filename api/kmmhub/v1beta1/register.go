// Package v1beta1 declares KMM-hub's ManagedClusterModule, extended with Muster's fields.
//
// +kubebuilder:object:generate=true
// +groupName=hub.kmm.sigs.x-k8s.io
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API that this package declares.
var GroupVersion = schema.GroupVersion{Group: "hub.kmm.sigs.x-k8s.io", Version: "v1beta1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	metav1.AddToGroupVersion(scheme, GroupVersion)
	scheme.AddKnownTypes(GroupVersion, &ManagedClusterModule{}, &ManagedClusterModuleList{})
	return nil
}

package resource

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

var (
	namespaceKind  = metav1.GroupKind{Kind: "Namespace"}
	crdKind        = metav1.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	apiServiceKind = metav1.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

var builtInKinds = sync.OnceValue(func() sets.Set[metav1.GroupKind] {
	kinds := sets.New(crdKind, apiServiceKind)
	for gvk := range clientgoscheme.Scheme.AllKnownTypes() {
		kinds.Insert(metav1.GroupKind(gvk.GroupKind()))
	}
	return kinds
})

var clusterScopedKinds = sets.New(strings.Fields(`
	APIService CertificateSigningRequest ClusterRole ClusterRoleBinding ClusterTrustBundle ComponentStatus CSIDriver
	CSINode CustomResourceDefinition DeviceClass DeviceTaintRule FlowSchema IngressClass IPAddress
	MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node
	PersistentVolume PriorityClass PriorityLevelConfiguration ResourcePoolStatusRequest ResourceSlice RuntimeClass
	ServiceCIDR StorageClass StorageVersion StorageVersionMigration ValidatingAdmissionPolicy
	ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass`)...)

// catalog holds the kinds that a bundle itself defines. The hub cannot ask a cluster about its kinds, so it knows
// these and the built-in ones.
type catalog map[metav1.GroupKind]apiResource

// apiResource is how a kind is served.
type apiResource struct {
	plural string
	// known is false when the plural is a guess and the scope is unknown.
	known         bool
	clusterScoped bool
}

func (c catalog) learn(object *unstructured.Unstructured) {
	if groupKind(object) != crdKind {
		return
	}
	spec := func(path ...string) string {
		value, _, _ := unstructured.NestedString(object.Object, append([]string{"spec"}, path...)...)
		return value
	}
	c[metav1.GroupKind{Group: spec("group"), Kind: spec("names", "kind")}] = apiResource{
		plural: spec("names", "plural"), known: true, clusterScoped: spec("scope") == "Cluster",
	}
}

func (c catalog) lookUp(kind metav1.GroupKind) apiResource {
	builtIn := builtInKinds().Has(kind)
	if defined, found := c[kind]; found && !builtIn {
		return defined
	}
	guess, _ := meta.UnsafeGuessKindToResource(schema.GroupKind(kind).WithVersion(""))
	return apiResource{plural: guess.Resource, known: builtIn, clusterScoped: builtIn && clusterScopedKinds.Has(kind.Kind)}
}

func groupKind(object *unstructured.Unstructured) metav1.GroupKind {
	return metav1.GroupKind(object.GroupVersionKind().GroupKind())
}

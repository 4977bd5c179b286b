package addon

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/manifests/charts"
)

// A klusterlet's operator copies its own pull Secret, if it has one, into each namespace with this label.
const (
	pullSecret      = "open-cluster-management-image-pull-credentials"
	pullSecretLabel = "addon.open-cluster-management.io/namespace"
)

// Manifests renders the agent's chart for one cluster. An error shows on the ManagedClusterAddOn and keeps what is deployed.
func (a *addOn) Manifests(ctx context.Context, managed *clusterv1.ManagedCluster, instance *addonv1beta1.ManagedClusterAddOn) ([]runtime.Object, error) {
	if metav1.HasAnnotation(managed.ObjectMeta, wire.JoinedAnnotation) {
		return nil, errors.New("the cluster joined without OCM: it runs Muster's agent already, and no klusterlet")
	}
	if a.image == "" {
		return nil, errors.New("the hub was started without --agent-image")
	}
	cluster := a.registry.Cluster(managed.Name)
	if cluster == nil {
		return nil, errors.New("the hub has yet to read the ManagedCluster")
	}
	config, err := a.config(ctx, instance)
	if err != nil {
		return nil, err
	}
	values := charts.Agent{
		Pod:         charts.Pod{Image: a.image, ImagePullSecrets: []corev1.LocalObjectReference{{Name: pullSecret}}},
		ClusterName: managed.Name, WorkNamespace: cluster.AddOnNamespace(),
	}
	if config != nil {
		configure(&values.Pod, &config.Spec)
	}
	rendered, err := values.Objects()
	if err != nil {
		return nil, err
	}
	objects := make([]runtime.Object, len(rendered))
	for i, object := range rendered {
		if object.GetKind() == "Namespace" {
			// It holds the site's own settings, and the hub itself on a hub that manages itself.
			object.SetAnnotations(map[string]string{addonv1beta1.DeletionOrphanAnnotationKey: ""})
			object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{pullSecretLabel: "true"}))
		}
		objects[i] = object
	}
	return slices.Insert(objects, 1, runtime.Object(klusterletRole())), nil
}

// klusterletRole lets a stock work agent manage the chart's admission policy, which it cannot as installed. The role
// stays behind, since removing the policy takes it too.
func klusterletRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{
			Name:        "muster-klusterlet-admission",
			Labels:      map[string]string{"open-cluster-management.io/aggregate-to-work": "true"},
			Annotations: map[string]string{addonv1beta1.DeletionOrphanAnnotationKey: ""},
		},
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{"admissionregistration.k8s.io"},
			Resources: []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings"},
			Verbs:     []string{"get", "list", "watch", "create", "update", "patch", "delete"},
		}},
	}
}

// Package membership lets clusters into the fleet and out of it: their namespaces on the hub, their agents'
// identity and rights, their availability, and what must happen before they may go.
package membership

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
)

// AgentRole is the ClusterRole, shipped in the hub's chart, that an agent holds in its work namespace.
const AgentRole = "muster-member"

// NamespaceError says why a cluster cannot have its work namespace.
type NamespaceError struct {
	Namespace string
	why       string
}

func (e *NamespaceError) Error() string { return fmt.Sprintf("namespace %q %s", e.Namespace, e.why) }

// CheckName refuses a cluster name that cannot be a namespace of its own.
func CheckName(name string) error {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return &NamespaceError{Namespace: name, why: "is not valid: " + problems[0]}
	}
	reserved := []string{
		metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease, wire.SystemNamespace,
	}
	if slices.Contains(reserved, name) || strings.HasPrefix(name, "open-cluster-management") {
		return &NamespaceError{Namespace: name, why: "is reserved for the hub's own use"}
	}
	return nil
}

// CheckNamespace refuses an existing namespace that is not the cluster's to use.
func CheckNamespace(namespace metav1.Object, cluster string) error {
	problem := &NamespaceError{Namespace: namespace.GetName()}
	ours, ocms := namespace.GetLabels()[wire.ClusterLabel], namespace.GetLabels()[clusterv1.ClusterNameLabelKey]
	switch {
	case namespace.GetDeletionTimestamp() != nil:
		problem.why = "is being deleted, and can be used again once it is gone"
	case ours != "" && ours != cluster:
		problem.why = fmt.Sprintf("belongs to cluster %q", ours)
	case ocms != "" && ocms != cluster:
		problem.why = fmt.Sprintf("belongs to cluster %q", ocms)
	case ours == "" && ocms == "":
		problem.why = fmt.Sprintf("was not made for cluster %q; if it is that cluster's, label it %s=%s",
			cluster, clusterv1.ClusterNameLabelKey, cluster)
	default:
		return nil
	}
	return problem
}

// Admit gives a cluster its work namespace and, if it runs Muster's agent, the agent's identity and rights there.
// It writes only what is missing or wrong.
func Admit(ctx context.Context, hub client.Client, cluster *fleet.Cluster) error {
	if err := CheckName(cluster.WorkNamespace()); err != nil {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: objectMeta("", cluster.WorkNamespace(), cluster.Name)}
	if err := getOrCreate(ctx, hub, namespace); err != nil || !cluster.HasAgent() {
		return err
	}
	if err := CheckNamespace(namespace, cluster.Name); err != nil {
		return err
	}
	agent := objectMeta(namespace.Name, wire.AgentName, cluster.Name)
	if cluster.Applier == fleet.Agent {
		account := &corev1.ServiceAccount{ObjectMeta: *agent.DeepCopy(), AutomountServiceAccountToken: new(false)}
		if err := getOrCreate(ctx, hub, account); err != nil {
			return err
		}
	}
	return grant(ctx, hub, &rbacv1.RoleBinding{
		ObjectMeta: agent,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: AgentRole},
		Subjects:   []rbacv1.Subject{cluster.AgentSubject()},
	})
}

// grant replaces a binding that differs, because the role of one cannot be changed.
func grant(ctx context.Context, hub client.Client, wanted *rbacv1.RoleBinding) error {
	live := wanted.DeepCopy()
	if err := getOrCreate(ctx, hub, live); err != nil {
		return err
	}
	if live.RoleRef == wanted.RoleRef && slices.Equal(live.Subjects, wanted.Subjects) && live.Labels[wire.ClusterLabel] == wanted.Labels[wire.ClusterLabel] {
		return nil
	}
	if err := hub.Delete(ctx, live, client.Preconditions{ResourceVersion: &live.ResourceVersion}); client.IgnoreNotFound(err) != nil {
		return err
	}
	return hub.Create(ctx, wanted)
}

// Revoke voids every credential of a cluster's agent, and its rights in one namespace.
func Revoke(ctx context.Context, hub client.Client, namespace, cluster string) error {
	for _, object := range []client.Object{&rbacv1.RoleBinding{}, &corev1.ServiceAccount{}} {
		if err := deleteOwn(ctx, hub, client.ObjectKey{Namespace: namespace, Name: wire.AgentName}, object, cluster); err != nil {
			return err
		}
	}
	return nil
}

func objectMeta(namespace, name, cluster string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{wire.ClusterLabel: cluster}}
}

// getOrCreate creates the object, or overwrites it with the one that exists. If another writer creates it in
// between, it fails with AlreadyExists, and the caller tries again.
func getOrCreate[T any, P interface {
	*T
	client.Object
}](ctx context.Context, hub client.Client, object P) error {
	var existing T
	err := hub.Get(ctx, client.ObjectKeyFromObject(object), P(&existing))
	if apierrors.IsNotFound(err) {
		return hub.Create(ctx, object)
	}
	if err == nil {
		*object = existing
	}
	return err
}

// deleteOwn deletes an object if Muster made it for the cluster.
func deleteOwn(ctx context.Context, hub client.Client, key client.ObjectKey, object client.Object, cluster string) error {
	if err := hub.Get(ctx, key, object); err != nil {
		return client.IgnoreNotFound(err)
	}
	if object.GetLabels()[wire.ClusterLabel] != cluster || object.GetDeletionTimestamp() != nil {
		return nil
	}
	return client.IgnoreNotFound(hub.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}))
}

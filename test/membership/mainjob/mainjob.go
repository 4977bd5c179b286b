// Package mainjob delivers the examples, and says what they must look like on a cluster as it joins, moves and leaves.
package mainjob

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

// The hub objects, as kubectl names them.
const (
	Module   = "managedclustermodule/nic-driver"
	Resource = "managedresource/site-config"
	Grant    = "aclbinding/on-call"
	Nodes    = "nodepolicy/fast-network"
)

// Each poll starts a kubectl, and the job takes a module through a simulated pod.
const (
	pause    = 500 * time.Millisecond
	patience = 3 * time.Minute
)

// LoadedLabel is on a node that has the module.
const LoadedLabel = "kmm.node.kubernetes.io/drivers.nic-driver.ready"

// Apply creates a module, a bundle of manifests, a grant and a node policy for the clusters labelled env=sandbox.
func Apply(hub *harness.Cluster) {
	ginkgo.GinkgoHelper()
	args := []string{"apply"}
	for _, name := range []string{"module", "managed-resource", "acl-kubernetes", "node-policy"} {
		args = append(args, "--filename="+harness.Path("manifests/examples/"+name+".yaml"))
	}
	gomega.Expect(hub.Kubectl(args...)).Error().NotTo(gomega.HaveOccurred())
}

// Field returns a function to poll for a JSONPath of an object.
func Field(cluster *harness.Cluster, path string, object ...string) func() (string, error) {
	return func() (string, error) {
		return cluster.Kubectl(append([]string{"get", "--output=jsonpath={" + path + "}"}, object...)...)
	}
}

// AwaitReady waits until the whole job is in effect on so many clusters.
func AwaitReady(hub *harness.Cluster, clusters int) {
	ginkgo.GinkgoHelper()
	gomega.Eventually(Field(hub, ".items[*].status.numberReady", Module, Resource, Grant, Nodes)).WithTimeout(patience).WithPolling(pause).
		Should(gomega.Equal(strings.TrimSpace(strings.Repeat(fmt.Sprint(clusters, " "), 4))), func() string {
			status, _ := hub.Kubectl("get", "fleet")
			return status
		})
}

// Condition returns a function to poll for a ManagedCluster's condition, which is zero while it is missing.
func Condition(ctx context.Context, hub client.Reader, cluster, kind string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		managed := &clusterv1.ManagedCluster{}
		err := hub.Get(ctx, client.ObjectKey{Name: cluster}, managed)
		if condition := meta.FindStatusCondition(managed.Status.Conditions, kind); condition != nil {
			return *condition, err
		}
		return metav1.Condition{}, err
	}
}

// Works returns a function to poll for the kinds of Muster's works in a namespace.
func Works(ctx context.Context, hub client.Reader, namespace string) func() ([]string, error) {
	return func() ([]string, error) {
		works := &workv1.ManifestWorkList{}
		err := hub.List(ctx, works, client.InNamespace(namespace), client.HasLabels{wire.KindLabel})
		var kinds []string
		for i := range works.Items {
			kinds = append(kinds, works.Items[i].Labels[wire.KindLabel])
		}
		return kinds, err
	}
}

// Lasting returns the objects on a spoke that outlive its membership, with their names alone set.
func Lasting() []client.Object {
	return []client.Object{
		&kmmv1.Module{ObjectMeta: metav1.ObjectMeta{Namespace: "drivers", Name: "nic-driver"}},
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "platform", Name: "site"}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "platform"}},
	}
}

// UIDs reads those of the lasting objects, none of which may be on its way out.
func UIDs(ctx context.Context, spoke client.Reader) (uids []types.UID) {
	ginkgo.GinkgoHelper()
	for _, object := range Lasting() {
		gomega.Expect(spoke.Get(ctx, client.ObjectKeyFromObject(object), object)).To(gomega.Succeed())
		gomega.Expect(object.GetDeletionTimestamp()).To(gomega.BeNil(), "%T %s", object, object.GetName())
		uids = append(uids, object.GetUID())
	}
	return uids
}

// Grants lists the RoleBindings on a spoke that name the example's group.
func Grants(ctx context.Context, spoke client.Reader) (names []string) {
	ginkgo.GinkgoHelper()
	bindings := &rbacv1.RoleBindingList{}
	gomega.Expect(spoke.List(ctx, bindings)).To(gomega.Succeed())
	for _, binding := range bindings.Items {
		if len(binding.Subjects) > 0 && binding.Subjects[0].Name == "on-call" {
			names = append(names, binding.Namespace+"/"+binding.Name)
		}
	}
	return names
}

// ExpectWithdrawn checks, without waiting, a spoke that Muster's agent has finished with: no grant, no taint, the
// driver still loaded, and the lasting objects in place with nothing on them that only the agent could remove.
func ExpectWithdrawn(ctx context.Context, spoke client.Reader, uids []types.UID) {
	ginkgo.GinkgoHelper()
	gomega.Expect(Grants(ctx, spoke)).To(gomega.BeEmpty())
	node := &corev1.Node{}
	gomega.Expect(spoke.Get(ctx, client.ObjectKey{Name: "node-1"}, node)).To(gomega.Succeed())
	gomega.Expect(node.Spec.Taints).To(gomega.BeEmpty())
	gomega.Expect(node.Labels).To(gomega.And(gomega.HaveKey(LoadedLabel), gomega.Not(gomega.HaveKey("example.com/network"))))
	gomega.Expect(UIDs(ctx, spoke)).To(gomega.Equal(uids))
	for _, object := range Lasting() {
		gomega.Expect(spoke.Get(ctx, client.ObjectKeyFromObject(object), object)).To(gomega.Succeed())
		gomega.Expect(object.GetFinalizers()).To(gomega.BeEmpty(), "%T %s", object, object.GetName())
		gomega.Expect(object.GetOwnerReferences()).NotTo(gomega.ContainElement(gomega.HaveField("Name", gomega.HavePrefix("muster"))))
	}
}

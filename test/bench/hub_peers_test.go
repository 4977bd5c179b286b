//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/puppet"
)

const peerNamespace = metav1.NamespaceDefault

// addPeer records a peer's process, and reports whether that is new.
func (b *hubBench) addPeer(component sandbox.Component, crds ...string) bool {
	if _, err := b.fleet.Sandbox.Component(component.Name); err == nil {
		return false
	}
	Expect(b.fleet.Sandbox.Add(component)).To(Succeed())
	for _, crd := range crds {
		Expect(b.fleet.Hub.Kubectl("apply", "--server-side", "--filename", crd)).Error().To(Succeed())
	}
	Expect(b.fleet.Hub.Kubectl("wait", "crd", "--all", "--for=condition=Established")).Error().To(Succeed())
	return true
}

// replicaSet is OCM's ManifestWorkReplicaSet controller, with its rate limits lifted.
func (b *hubBench) replicaSet(ctx context.Context) hubContender {
	const name, pageSize = "ocm-work-manager", 100
	module, err := harness.Output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "open-cluster-management.io/api"))
	Expect(err).NotTo(HaveOccurred())
	crds, _ := filepath.Glob(filepath.Join(strings.TrimSpace(module), "work", "v1alpha1", "*.crd.yaml"))
	ports, err := b.fleet.Sandbox.FreePorts(1)
	Expect(err).NotTo(HaveOccurred())
	b.addPeer(sandbox.Component{Name: name, Command: []string{
		bench.OCM.Program("work"), "manager", "--kubeconfig=" + b.fleet.Hub.Kubeconfig(), "--namespace=" + peerNamespace,
		fmt.Sprintf("--listen=127.0.0.1:%d", ports[0]), "--disable-leader-election", "--feature-gates=ManifestWorkReplicaSet=true",
		"--kube-api-qps=5000", "--kube-api-burst=10000",
	}}, crds...)

	setStatus := func(object client.Object, set func()) {
		Expect(client.IgnoreAlreadyExists(b.Hub.Create(ctx, object))).To(Succeed())
		patch := client.MergeFrom(object.DeepCopyObject().(client.Object))
		set()
		Expect(b.Hub.Status().Patch(ctx, object, patch)).To(Succeed())
	}
	decide := func(clusters []string) {
		var pages []string
		for page := range slices.Chunk(clusters, pageSize) {
			decision := &clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{
				Namespace: peerNamespace, Name: fmt.Sprint("all-", len(pages)),
				Labels: map[string]string{clusterv1beta1.PlacementLabel: "all", clusterv1beta1.DecisionGroupIndexLabel: "0"},
			}}
			pages = append(pages, decision.Name)
			setStatus(decision, func() {
				for _, cluster := range page {
					decision.Status.Decisions = append(decision.Status.Decisions, clusterv1beta1.ClusterDecision{ClusterName: cluster})
				}
			})
		}
		placement := &clusterv1beta1.Placement{ObjectMeta: metav1.ObjectMeta{Namespace: peerNamespace, Name: "all"}}
		setStatus(placement, func() {
			placement.Status.NumberOfSelectedClusters = int32(len(clusters))
			placement.Status.DecisionGroups = []clusterv1beta1.DecisionGroupStatus{{Decisions: pages, ClustersCount: int32(len(clusters))}}
		})
	}
	decide(b.Clusters)
	return hubContender{
		component: name, deselect: func() { decide(b.Clusters[:len(b.Clusters)-1]) }, reselect: func() {},
		object: func(name string) client.Object {
			spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&b.work.Spec)
			Expect(err).NotTo(HaveOccurred())
			return &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "work.open-cluster-management.io/v1alpha1", "kind": "ManifestWorkReplicaSet",
				"metadata": map[string]any{"namespace": peerNamespace, "name": name},
				"spec":     map[string]any{"manifestWorkTemplate": spec, "placementRefs": []any{map[string]any{"name": "all"}}},
			}}
		},
	}
}

// kmmHub is KMM's hub as released: no flag lifts its rate limit. It needs its other CRDs in KMM_BIN/crds.
func (b *hubBench) kmmHub(ctx context.Context) hubContender {
	const name = "kmm-hub"
	if b.addPeer(sandbox.Component{
		Name: name, Env: []string{"OPERATOR_NAMESPACE=" + peerNamespace, "KUBECONFIG=" + b.fleet.Hub.Kubeconfig()},
		Command: []string{bench.KMM.Program("manager-hub"), "--config=" + name},
	}, bench.KMM.Program("crds")) {
		// Without this it would listen on every interface.
		Expect(b.Hub.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: peerNamespace, Name: name}, Data: map[string]string{
			"controller_config.yaml": `{healthProbeBindAddress: "0", metrics: {bindAddress: "0"}, leaderElection: {enabled: false}}`,
		}})).To(Succeed())
		Expect(client.IgnoreAlreadyExists(b.Hub.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: peerNamespace, Name: "default"}}))).To(Succeed())
		Expect(puppet.Each(b.Clusters, func(name string) error {
			cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
			patch := client.MergeFrom(cluster.DeepCopy())
			cluster.Status.ClusterClaims = []clusterv1.ManagedClusterClaim{{Name: wire.KMMKernelClaim, Value: puppet.Kernel}}
			return b.Hub.Status().Patch(ctx, cluster, patch)
		})).To(Succeed())
		b.completePods(ctx)
	}
	// Nothing collects what its last run left.
	Expect(b.fleet.Hub.Kubectl("delete", "--raw", "/apis/kmm.sigs.x-k8s.io/v1beta1/namespaces/"+peerNamespace+"/moduleimagesconfigs")).Error().To(Succeed())
	c := b.muster(ctx)
	c.component = name
	return c
}

// completePods lets the pod with which KMM checks each cluster's image succeed at once.
func (b *hubBench) completePods(ctx context.Context) {
	pods, err := b.fleet.Hub.Watch(ctx, &corev1.PodList{}, client.InNamespace(peerNamespace))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(pods.Stop)
	go func() {
		for event := range pods.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == watch.Added {
				pod.Status.Phase = corev1.PodSucceeded
				_ = b.Hub.Status().Update(ctx, pod) // if it fails, the works never come and the benchmark says so
			}
		}
	}()
}

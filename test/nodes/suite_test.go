package nodes_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/internal/sandbox/kubelet"
	"muster.dev/muster/test/harness"
)

var (
	fleet *harness.Fleet
	// site is the spoke whose writer runs inside the test.
	site *harness.Cluster
	ctx  = context.Background()
)

func TestNodes(t *testing.T) { harness.Run(t, "nodes") }

var _ = BeforeSuite(func() {
	fleet = harness.Start(harness.Options{Spokes: 2})
	site = fleet.Spokes[1]
	Eventually(site.List).WithArguments(ctx, &spokev1.NodePolicyList{}).Should(Succeed())
	Eventually(site.List).WithArguments(ctx, &spokev1.NodeRegistrationList{}).Should(Succeed())
})

const gateTaint = spokev1.GateTaint + ":NoSchedule"

// create makes an object that lasts for the spec.
func create[T client.Object](cluster *harness.Cluster, object T) T {
	GinkgoHelper()
	Expect(cluster.Create(ctx, object)).To(Succeed())
	DeferCleanup(remove, cluster, object)
	return object
}

// remove deletes an object, and waits for its finalizers.
func remove(cluster *harness.Cluster, object client.Object) {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(cluster.Delete(ctx, object))).To(Succeed())
	Eventually(cluster.Get).WithArguments(ctx, client.ObjectKeyFromObject(object), object).Should(MatchError(ContainSubstring("not found")))
}

// get returns a function that reads the object afresh.
func get[T any, P interface {
	*T
	client.Object
}](cluster *harness.Cluster, object P) func() (P, error) {
	key := client.ObjectKeyFromObject(object)
	return func() (P, error) {
		fresh := P(new(T))
		return fresh, cluster.Get(ctx, key, fresh)
	}
}

func edit[T any, P interface {
	*T
	client.Object
}](cluster *harness.Cluster, object P, change func(P)) {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		fresh, err := get(cluster, object)()
		if err != nil {
			return err
		}
		change(fresh)
		return cluster.Update(ctx, fresh)
	})).To(Succeed())
}

// patchStatus plays the node's kubelet.
func patchStatus(cluster *harness.Cluster, node *corev1.Node, status string) {
	GinkgoHelper()
	patch := client.RawPatch("application/strategic-merge-patch+json", []byte(`{"status":`+status+`}`))
	Expect(cluster.Status().Patch(ctx, node.DeepCopy(), patch)).To(Succeed())
}

// newNode is a Ready worker with some taints, each spelt key:effect.
func newNode(name string, taints ...string) *corev1.Node {
	node := kubelet.NewNode(name)
	for _, taint := range taints {
		key, effect, _ := strings.Cut(taint, ":")
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffect(effect)})
	}
	return node
}

func createNodes(count int) []*corev1.Node {
	GinkgoHelper()
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		nodes[i] = create(site, newNode(fmt.Sprintf("node-%02d", i)))
	}
	return nodes
}

func listNodes() ([]corev1.Node, error) {
	var list corev1.NodeList
	err := site.List(ctx, &list)
	return list.Items, err
}

func createPolicy(name string, spec spokev1.NodePolicySpec) *spokev1.NodePolicy {
	GinkgoHelper()
	return create(site, &spokev1.NodePolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
}

func haveTaints(taints ...string) types.GomegaMatcher {
	return HaveField("Spec.Taints", WithTransform(func(present []corev1.Taint) (spelt []string) {
		for _, taint := range present {
			spelt = append(spelt, taint.ToString())
		}
		return spelt
	}, ConsistOf(taints)))
}

func haveLabel(key, value string) types.GomegaMatcher {
	return HaveField("Labels", HaveKeyWithValue(key, value))
}

func lackLabel(key string) types.GomegaMatcher { return HaveField("Labels", Not(HaveKey(key))) }

// haveCondition matches a condition that is about the object's current generation.
func haveCondition(name string, status metav1.ConditionStatus, reason string, message ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Status", status), HaveField("Reason", reason)}
	for _, part := range message {
		matchers = append(matchers, HaveField("Message", ContainSubstring(part)))
	}
	return WithTransform(func(object client.Object) (metav1.Condition, error) {
		var decoded struct {
			Status struct{ Conditions []metav1.Condition }
		}
		text, err := json.Marshal(object)
		if err = errors.Join(err, json.Unmarshal(text, &decoded)); err != nil {
			return metav1.Condition{}, err
		}
		if found := meta.FindStatusCondition(decoded.Status.Conditions, name); found != nil && found.ObservedGeneration == object.GetGeneration() {
			return *found, nil
		}
		return metav1.Condition{}, nil
	}, SatisfyAll(matchers...))
}

func beApplied() types.GomegaMatcher { return haveCondition("Ready", "True", "Applied") }

// history records every version of the site's nodes from now on.
func history() func() []*corev1.Node {
	GinkgoHelper()
	var list corev1.NodeList
	Expect(site.List(ctx, &list)).To(Succeed())
	watch, err := site.Watch(ctx, &list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(watch.Stop)
	var (
		mu       sync.Mutex
		versions []*corev1.Node
	)
	go func() {
		for event := range watch.ResultChan() {
			if node, isNode := event.Object.(*corev1.Node); isNode {
				mu.Lock()
				versions = append(versions, node)
				mu.Unlock()
			}
		}
	}()
	return func() []*corev1.Node {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(versions)
	}
}

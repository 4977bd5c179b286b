package acl_test

import (
	"context"
	"testing"

	"github.com/hashicorp/consul/api"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

const (
	policy  = spokev1.AclPolicyKind
	role    = spokev1.AclRoleKind
	binding = spokev1.AclBindingKind
	method  = spokev1.AuthMethodKind
)

var (
	ctx   = context.Background()
	fleet *harness.Fleet
	// spoke is where most specs make spoke objects directly. Its agent reaches Consul through tap.
	spoke *harness.Cluster
	tap   *consulTap
	// consul has the management token.
	consul *api.Client
)

func TestACL(t *testing.T) { harness.Run(t, "acl") }

var _ = BeforeSuite(func() {
	often := []string{"--consul-sync-period=200ms"}
	fleet = harness.Start(harness.Options{Spokes: 2, Consul: true, Flags: map[string][]string{"spoke-1": often, "spoke-2": often}})
	spoke, consul, tap = fleet.Spokes[0], consulAs(fleet.Sandbox.ConsulToken), newConsulTap()
	pointAtConsul(nil)
	tap.awaitPasses(1)
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// item is one ACL object on a spoke.
type item struct {
	cluster    *harness.Cluster
	kind, name string
}

// create makes a spoke object that lasts until the end of the spec.
func create(kind, name, spec string) item {
	GinkgoHelper()
	return createOn(spoke, kind, name, spec)
}

func createOn(cluster *harness.Cluster, kind, name, spec string) item {
	GinkgoHelper()
	i := item{cluster, kind, name}
	Expect(cluster.Create(ctx, i.object(spec))).To(Succeed())
	DeferCleanup(i.remove)
	return i
}

func (i item) object(spec string) *unstructured.Unstructured {
	GinkgoHelper()
	o := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal([]byte("spec: {"+spec+"}"), &o.Object)).To(Succeed())
	o.SetGroupVersionKind(spokev1.GroupVersion.WithKind(i.kind))
	o.SetName(i.name)
	return o
}

// patch merges fields into the spec.
func (i item) patch(spec string) item {
	GinkgoHelper()
	Expect(i.cluster.Patch(ctx, i.object(spec), client.Merge)).To(Succeed())
	return i
}

func (i item) delete() {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(i.cluster.Delete(ctx, i.object("")))).To(Succeed())
}

// remove deletes the object, and waits until it is gone.
func (i item) remove() {
	GinkgoHelper()
	i.delete()
	Eventually(i.status).Should(BeNil(), "%s %s is still there", i.kind, i.name)
}

// status is nil once the object is gone, and empty while it is about an older generation.
func (i item) status() (*spokev1.AclStatus, error) {
	o := i.object("")
	if err := i.cluster.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	var typed struct {
		Status spokev1.AclStatus `json:"status"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &typed)
	if typed.Status.ObservedGeneration != o.GetGeneration() {
		return &spokev1.AclStatus{}, err
	}
	return &typed.Status, err
}

func (i item) condition() (*metav1.Condition, error) {
	status, err := i.status()
	if status == nil {
		return nil, err
	}
	return meta.FindStatusCondition(status.Conditions, wire.ConditionReady), err
}

func (i item) ready() item {
	GinkgoHelper()
	Eventually(i.condition).Should(And(Not(BeNil()), HaveField("Status", metav1.ConditionTrue)), "%s %s", i.kind, i.name)
	return i
}

func (i item) fails(reason, message string) item {
	GinkgoHelper()
	Eventually(i.condition).Should(failure(reason, message), "%s %s", i.kind, i.name)
	return i
}

func failure(reason, message string) types.GomegaMatcher {
	return And(Not(BeNil()), HaveField("Status", metav1.ConditionFalse), HaveField("Reason", reason), HaveField("Message", ContainSubstring(message)))
}

// can asks the spoke's API server what `kubectl auth can-i` would. Its authorizer may lag a write by a moment.
func can(user, verb, resource, namespace string) func() (bool, error) {
	return func() (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource, Namespace: namespace},
		}}
		err := spoke.Create(ctx, review)
		return review.Status.Allowed, err
	}
}

// pointAtConsul sets the spoke's Secret to the tap and the management token, with some keys changed.
func pointAtConsul(changes map[string]string) {
	GinkgoHelper()
	secret := consulSecret()
	secret.Data = map[string][]byte{wire.ConsulAddressKey: []byte(tap.URL + "\r\n"), wire.ConsulTokenKey: []byte(fleet.Sandbox.ConsulToken + "\n")}
	secret.StringData = changes
	err := spoke.Update(ctx, secret)
	if apierrors.IsNotFound(err) {
		err = spoke.Create(ctx, secret)
	}
	Expect(err).NotTo(HaveOccurred())
}

func consulSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: wire.ConsulSecret}}
}

package work_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	apitypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke"
	"muster.dev/muster/test/harness"
)

func TestWork(t *testing.T) { harness.Run(t, "work") }

// agent names the agent's process. The hub's controller stays off: the specs write works themselves.
const agent = "spoke-1"

var (
	fleet        *harness.Fleet
	hub, cluster *harness.Cluster
	ctx          = context.Background()
	// ns is the spec's own namespace on the spoke, and the start of its works' names.
	ns    string
	specs int
)

var _ = BeforeSuite(func() {
	fleet = harness.Start(harness.Options{Spokes: 1, Nodes: 1, ControllerManager: true, Idle: []string{"hub", "hub-controller-manager"}})
	hub, cluster = fleet.Hub, fleet.Spokes[0]
})

var _ = BeforeEach(func() {
	specs++
	ns = fmt.Sprintf("spec%d", specs)
	Expect(cluster.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}})).To(Succeed())
	fleet.Start(agent)
	// A work that a spec leaves failing would go on making requests in the next.
	DeferCleanup(func() {
		var works workv1.ManifestWorkList
		Expect(hub.List(ctx, &works)).To(Succeed())
		for _, w := range works.Items {
			if w.DeletionTimestamp == nil {
				patch := client.RawPatch(apitypes.MergePatchType, []byte(`{"spec":{"deleteOption":{"propagationPolicy":"Orphan"}}}`))
				Expect(hub.Patch(ctx, &w, patch)).To(Succeed())
				Expect(hub.Delete(ctx, &w)).To(Succeed())
			}
		}
	})
})

// runAgent replaces the agent's process, for the rest of the spec, with one that has other options.
func runAgent(configure func(*spoke.Options)) *harness.InProcess {
	return fleet.RunAgent(cluster, configure)
}

// object parses YAML in which $NS stands for the spec's namespace.
func object(format string, args ...any) *unstructured.Unstructured {
	GinkgoHelper()
	raw, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(fmt.Sprintf(format, args...), "$NS", ns)))
	Expect(err).NotTo(HaveOccurred())
	o := &unstructured.Unstructured{}
	Expect(o.UnmarshalJSON(raw)).To(Succeed())
	return o
}

func configMap(name, data string) *unstructured.Unstructured {
	return object(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %q, namespace: $NS}, data: {%s}}`, name, data)
}

func deployment(name, image string, replicas int) *unstructured.Unstructured {
	return object(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: $NS}, spec: {
		replicas: %[3]d, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}, creationTimestamp: null}, spec: {
		hostNetwork: false, volumes: [], containers: [{name: main, image: %[2]q, ports: [{containerPort: 80}], resources: {requests: {cpu: "0.1"}}}]}}}}`,
		name, image, replicas)
}

// widgets is a CRD of the spec's own, without a schema or a status subresource.
func widgets() *unstructured.Unstructured {
	return object(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.example.com}, spec: {
		group: $NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
}

func widget(name, spec string) *unstructured.Unstructured {
	return object(`{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: %s, namespace: $NS}, spec: {%s}}`, name, spec)
}

func annotated(o *unstructured.Unstructured, key, value string) *unstructured.Unstructured {
	o = o.DeepCopy()
	Expect(unstructured.SetNestedField(o.Object, value, "metadata", "annotations", key)).To(Succeed())
	return o
}

// work is a ManifestWork under test. It holds what was last written.
type work struct{ *workv1.ManifestWork }

func newWork(name string, objects ...*unstructured.Unstructured) work {
	w := work{&workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.WorkNamespace(), Name: ns + "-" + name, Annotations: map[string]string{}}}}
	w.Spec.Workload.Manifests = manifests(objects...)
	return w
}

func manifests(objects ...*unstructured.Unstructured) (list []workv1.Manifest) {
	for _, o := range objects {
		list = append(list, workv1.Manifest{RawExtension: runtime.RawExtension{Object: o}})
	}
	return list
}

// with sets fields of the spec from YAML.
func (w work) with(format string, args ...any) work {
	GinkgoHelper()
	Expect(yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(fmt.Sprintf(format, args...), "$NS", ns)+"}"), &w.Spec)).To(Succeed())
	return w
}

// configured adds a manifestConfig for every object of a resource, given as "group/resource".
func (w work) configured(resource, settings string) work {
	GinkgoHelper()
	var config workv1.ManifestConfigOption
	Expect(yaml.UnmarshalStrict([]byte("{"+settings+"}"), &config)).To(Succeed())
	group, name, _ := strings.Cut(resource, "/")
	config.ResourceIdentifier = workv1.ResourceIdentifier{Group: group, Resource: name, Namespace: "*", Name: "*"}
	w.Spec.ManifestConfigs = append(w.Spec.ManifestConfigs, config)
	return w
}

func (w work) create() work {
	GinkgoHelper()
	Expect(hub.Create(ctx, w.ManifestWork)).To(Succeed())
	return w
}

func (w work) edit(change func()) work {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		*w.ManifestWork = *w.fetch()
		change()
		return hub.Update(ctx, w.ManifestWork)
	})).To(Succeed())
	return w
}

func (w work) ship(objects ...*unstructured.Unstructured) work {
	GinkgoHelper()
	return w.edit(func() { w.Spec.Workload.Manifests = manifests(objects...) })
}

func (w work) fetch() *workv1.ManifestWork {
	GinkgoHelper()
	current := &workv1.ManifestWork{}
	Expect(hub.Get(ctx, client.ObjectKeyFromObject(w), current)).To(Succeed())
	return current
}

// conditions renders the conditions that are about the work's generation, each as "Type=Status Reason: message".
func (w work) conditions() (lines []string) {
	current := w.fetch()
	for _, c := range current.Status.Conditions {
		if c.ObservedGeneration == current.Generation {
			lines = append(lines, fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message))
		}
	}
	return lines
}

// shows waits until each pattern matches a condition.
func (w work) shows(patterns ...string) work {
	GinkgoHelper()
	var matchers []types.GomegaMatcher
	for _, pattern := range patterns {
		matchers = append(matchers, ContainElement(MatchRegexp("^"+pattern)))
	}
	Eventually(w.conditions).Should(And(matchers...))
	return w
}

func (w work) applied() work {
	GinkgoHelper()
	return w.shows("Applied=True", "Available=True")
}

// settled waits for the last write that a healthy work causes, which is that of its record.
func (w work) settled() work {
	GinkgoHelper()
	w.shows("Applied=True", "Available=True", "Degraded=False", "Progressing=False")
	Eventually(func() []workv1.AppliedManifestResourceMeta { return w.record().Status.AppliedResources }).
		Should(And(HaveLen(len(w.Spec.Workload.Manifests)), HaveEach(HaveField("UID", Not(BeEmpty())))))
	return w
}

func (w work) manifestCondition(ordinal int, kind string) *metav1.Condition {
	return meta.FindStatusCondition(w.fetch().Status.ResourceStatus.Manifests[ordinal].Conditions, kind)
}

func (w work) recordKey() client.ObjectKey { return client.ObjectKey{Name: "muster." + w.Name} }

func (w work) record() *workv1.AppliedManifestWork {
	GinkgoHelper()
	record := &workv1.AppliedManifestWork{}
	Expect(client.IgnoreNotFound(cluster.Get(ctx, w.recordKey(), record))).To(Succeed())
	return record
}

func (w work) backup() *unstructured.Unstructured {
	hash := sha256.Sum256([]byte(w.recordKey().Name))
	return object(`{apiVersion: v1, kind: Secret, metadata: {name: muster-work-%x, namespace: %s}}`, hash[:8], wire.SystemNamespace)
}

func (w work) delete() work {
	GinkgoHelper()
	Expect(hub.Delete(ctx, w.ManifestWork)).To(Succeed())
	return w
}

func (w work) gone() {
	GinkgoHelper()
	Eventually(func() error { return hub.Get(ctx, client.ObjectKeyFromObject(w), &workv1.ManifestWork{}) }).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

// live reads an object on the spoke. One that is not there has no UID.
func live(o *unstructured.Unstructured) *unstructured.Unstructured {
	GinkgoHelper()
	found := &unstructured.Unstructured{}
	found.SetGroupVersionKind(o.GroupVersionKind())
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(o), found); !meta.IsNoMatchError(err) {
		Expect(client.IgnoreNotFound(err)).To(Succeed())
	}
	return found
}

// uid and field return functions, for Eventually and Consistently.
func uid(o *unstructured.Unstructured) func() apitypes.UID {
	return func() apitypes.UID { return live(o).GetUID() }
}

func field(o *unstructured.Unstructured, path ...string) func() any {
	return func() any {
		value, _, _ := unstructured.NestedFieldNoCopy(live(o).Object, path...)
		return value
	}
}

// tamper changes an object on the spoke with a merge patch in YAML, as somebody else.
func tamper(o *unstructured.Unstructured, patch string) {
	GinkgoHelper()
	raw, err := yaml.YAMLToJSON([]byte("{" + patch + "}"))
	Expect(err).NotTo(HaveOccurred())
	kind := apitypes.StrategicMergePatchType
	if o.GetKind() == "Widget" {
		kind = apitypes.MergePatchType
	}
	Expect(cluster.Patch(ctx, o.DeepCopy(), client.RawPatch(kind, raw), client.FieldOwner("somebody"))).To(Succeed())
}

// pastGrace is longer than the agent waits before it prunes.
const pastGrace = "3s"

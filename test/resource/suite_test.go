package resource_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

var (
	fleet      *harness.Fleet
	hub, spoke *harness.Cluster
	ctx        = context.Background()
)

func TestResource(t *testing.T) { harness.Run(t, "resource") }

var _ = BeforeSuite(func() {
	fleet = harness.Start(harness.Options{Spokes: 1, Nodes: 1})
	hub, spoke = fleet.Hub, fleet.Spokes[0]
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// bundle is a ManagedResource for the sandbox's spoke.
type bundle string

// apply takes the rest of the spec as the inside of a YAML flow mapping.
func (b bundle) apply(spec string) (string, error) {
	return hub.ApplyYAML(fmt.Sprintf("---\n{apiVersion: hub.muster.dev/v1alpha1, kind: ManagedResource, metadata: {name: %s}, spec: {clusterSelector: {matchLabels: {env: sandbox}}, %s}}", b, spec))
}

// fromSecret applies the bundle with its manifests in a Secret of the same name.
func (b bundle) fromSecret(manifests, spec string) {
	GinkgoHelper()
	store(string(b), []byte(manifests))
	must(b.apply(fmt.Sprintf("secretRefs: [{name: %s}], %s", b, spec)))
}

func store(name string, manifests []byte) {
	GinkgoHelper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: name}, Data: map[string][]byte{"all.yaml": manifests}}
	if hub.Create(ctx, secret) != nil {
		Expect(hub.Update(ctx, secret)).To(Succeed())
	}
}

func zipped(text string) []byte {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	must(writer.Write([]byte(text)))
	Expect(writer.Close()).To(Succeed())
	return buffer.Bytes()
}

// status is zero until it is about the current generation.
func (b bundle) status() hubv1.FleetStatus {
	GinkgoHelper()
	var live hubv1.ManagedResource
	Expect(hub.Get(ctx, client.ObjectKey{Name: string(b)}, &live)).To(Succeed())
	if live.Status.ObservedGeneration != live.Generation {
		return hubv1.FleetStatus{}
	}
	return live.Status
}

func (b bundle) works() []workv1.ManifestWork {
	GinkgoHelper()
	var works workv1.ManifestWorkList
	Expect(hub.List(ctx, &works, client.MatchingLabels{wire.NameLabel: string(b)})).To(Succeed())
	return works.Items
}

func (b bundle) delete() {
	GinkgoHelper()
	must(hub.Kubectl("delete", "managedresource", string(b), "--timeout=2m"))
}

func beReady() OmegaMatcher { return HaveField("NumberReady", int32(1)) }

func beDegraded(message string) OmegaMatcher {
	return And(HaveField("NumberDegraded", int32(1)), HaveField("Problems", ContainElement(HaveField("Message", ContainSubstring(message)))))
}

func configMap(name, metadata, data string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %q, %s}, data: {%s}}\n", name, metadata, data)
}

// field returns a function that reads part of an object in the spoke's default namespace, or "" if it is not there.
func field(object, path string) func() string {
	return func() string {
		GinkgoHelper()
		return must(spoke.Kubectl("get", object, "--ignore-not-found", "--output=jsonpath={"+path+"}"))
	}
}

func uid(object string) func() string { return field(object, ".metadata.uid") }

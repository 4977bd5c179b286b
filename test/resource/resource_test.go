package resource_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/resource"
	"muster.dev/muster/test/harness"
)

var _ = Describe("ManagedResource", func() {
	It("delivers the example", func() {
		must(hub.Kubectl("apply", "--filename", harness.Path("manifests/examples/managed-resource.yaml")))
		Eventually(bundle("site-config").status).Should(beReady())
		Expect(spoke.Kubectl("get", "configmap", "--namespace=platform", "--selector=example.com/team=platform", "--output=yaml")).To(ContainSubstring("logLevel: info"))
	})

	DescribeTable("is refused at kubectl apply",
		func(spec, message string) {
			_, err := bundle("refused").apply(spec)
			Expect(err).To(MatchError(ContainSubstring(message)))
		},
		Entry("with an inline Secret", "manifests: [{apiVersion: v1, kind: Secret, metadata: {name: a}}]", "only from secretRefs"),
		Entry("with an inline List", "manifests: [{apiVersion: v1, kind: List, metadata: {name: a}}]", "items of a List"),
		Entry("with a nameless manifest", "manifests: [{apiVersion: v1, kind: Pod, metadata: {generateName: a}}]", "metadata.name: Required"),
		Entry("with nothing", "manifests: []", "set manifests or secretRefs"),
		Entry("with a bad label", "allowEmpty: true, injectLabels: {'a b': c}", "keys must be label keys"),
		Entry("with a Secret twice", "secretRefs: [{name: a}, {name: a}]", "Duplicate value"),
	)

	It("follows its Secret, and removes nothing for one that is broken, empty or gone", func() {
		const b = bundle("follow")
		b.fromSecret(configMap("stays", "", "v: one")+configMap("goes", "", ""), "")
		Eventually(b.status).Should(beReady())
		stays := uid("configmap/stays")()

		store("follow", []byte("\ufeff"+strings.ReplaceAll(configMap("stays", "", "v: two"), "\n", "\r\n")))
		Eventually(field("configmap/stays", ".data.v")).Should(Equal("two"))
		Eventually(uid("configmap/goes")).Should(BeEmpty())
		Eventually(b.status).Should(beReady())
		work := b.works()[0]

		store("follow", []byte(configMap("other", "", "")+"---\nkind: [ConfigMap\n"))
		Eventually(b.status).Should(beDegraded("Secret follow, key all.yaml: document 2: line"))
		store("follow", nil)
		Eventually(b.status).Should(beDegraded("allowEmpty"))
		must(hub.Kubectl("delete", "secret", "--namespace", wire.SystemNamespace, "follow"))
		Eventually(b.status).Should(beDegraded("muster-system/follow"))
		Expect(b.works()).To(ConsistOf(And(HaveField("UID", work.UID), HaveField("Generation", work.Generation))))
		Expect(uid("configmap/stays")()).To(Equal(stays))

		b.fromSecret("", "allowEmpty: true")
		Eventually(uid("configmap/stays")).Should(BeEmpty())
		Eventually(b.status).Should(beReady())
	})

	It("refuses bundles that are too large or deep, and delivers another meanwhile", func() {
		laughs := "l0: &l0 [a, a, a, a, a, a, a, a, a]\n"
		for i := 1; i < 12; i++ {
			laughs += fmt.Sprintf("l%d: &l%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 9))
		}
		nested := configMap("a", "", "a: "+strings.Repeat("[", 1000)+strings.Repeat("]", 1000))
		bundle("bad-aliases").fromSecret(laughs, "")
		bundle("bad-gzip").fromSecret(strings.Repeat(string(zipped(strings.Repeat(" ", 4<<20))), 200), "")
		must(bundle("bad-depth").apply("manifests: [" + nested[4:] + "]"))
		bundle("good").fromSecret(configMap("good", "", ""), "")

		Eventually(bundle("good").status).Should(beReady())
		for b, cause := range map[bundle]string{"bad-aliases": "expand to more than", "bad-gzip": "larger than 32 MiB", "bad-depth": "more than 200 deep"} {
			Eventually(b.status).Should(beDegraded(cause))
			Expect(b.works()).To(BeEmpty())
			b.delete()
		}
	})

	It("replaces variables, and holds a cluster that lacks a label", func() {
		const b = bundle("variables")
		must(b.apply(`substituteVariables: true, injectLabels: {site: "${CLUSTER_NAME}"}, manifests: [` +
			configMap("for-${CLUSTER_NAME}", `labels: {rack: "${CLUSTER_LABEL:rack}"}`, `script: "echo ${HOME}"`)[4:] + "]"))
		Eventually(b.status).Should(beDegraded("the cluster has no label rack"))
		for _, rack := range []string{"007", "true"} {
			must(hub.Kubectl("label", "managedcluster", spoke.Name, "--overwrite", "rack="+rack))
			Eventually(field("configmap/for-spoke-1", ".metadata.labels.rack}/{.metadata.labels.site}/{.data.script")).Should(Equal(rack + "/spoke-1/echo ${HOME}"))
		}
	})

	It("sends Secrets by reference, and shows their data nowhere", func() {
		const b = bundle("secrets")
		secret := func(password, rest string) string {
			return "---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: " + password + "}, " + rest + "}\n"
		}
		encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
		travelling := func() []corev1.Secret {
			var secrets corev1.SecretList
			Expect(hub.List(ctx, &secrets, client.InNamespace(spoke.WorkNamespace()), client.MatchingLabels{wire.NameLabel: string(b)})).To(Succeed())
			return secrets.Items
		}
		var visible strings.Builder
		look := func() {
			visible.WriteString(must(hub.Kubectl("get", "managedresources,manifestworks,controllerrevisions", "-A", "-o", "json")))
		}

		for _, password := range []string{"hunter2-one", "hunter2-two"} {
			b.fromSecret(secret(password, ""), "")
			Eventually(field("secret/login", ".data.password")).Should(Equal(encoded(password)))
			Eventually(travelling).Should(ConsistOf(HaveField("Immutable", HaveValue(BeTrue()))))
			look()
		}

		By("letting the agent read no other Secret")
		other := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: spoke.WorkNamespace(), Name: "other"}}
		Expect(hub.Create(ctx, other)).To(Succeed())
		agent := must(client.New(spoke.HubConfig(), client.Options{}))
		Expect(agent.Get(ctx, client.ObjectKeyFromObject(&travelling()[0]), &corev1.Secret{})).To(Succeed())
		Expect(agent.Get(ctx, client.ObjectKeyFromObject(other), other)).To(MatchError(apierrors.IsForbidden, "forbidden"))

		By("failing on the hub, and then on the spoke")
		store(string(b), []byte(secret("*hunter2", "")))
		Eventually(b.status).Should(beDegraded("an alias has no anchor"))
		look()
		store(string(b), []byte(secret("hunter2-new", "type: kubernetes.io/tls")))
		Eventually(b.status).Should(beDegraded("login"))
		look()

		b.delete()
		Expect(uid("secret/login")()).To(BeEmpty())
		Expect(travelling()).To(BeEmpty())
		visible.WriteString(must(hub.Kubectl("get", "events", "-A", "-o", "json")) + must(spoke.Kubectl("get", "events,appliedmanifestworks", "-A", "-o", "json")))
		visible.WriteString(fleet.Log(hub.Name) + fleet.Log(spoke.Name))
		Expect(visible.String()).NotTo(Or(ContainSubstring("hunter2"), ContainSubstring(encoded("hunter"))))
	})

	It("splits 10 MB, and recreates nothing when the bundle shrinks to one work", func() {
		const b, count = bundle("large"), 200
		documents := make([]string, count)
		for i := range documents {
			documents[i] = configMap(fmt.Sprint("part-", i), "labels: {bundle: large}", "text: "+strings.Repeat("x", 52_500))
		}
		uids := func() map[string]types.UID {
			list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
			Expect(spoke.List(ctx, list, client.MatchingLabels{"bundle": "large"})).To(Succeed())
			found := map[string]types.UID{}
			for _, item := range list.Items {
				found[item.Name] = item.UID
			}
			return found
		}
		store("large-1", zipped(strings.Join(documents[:8], "")))
		store("large-2", zipped(strings.Join(documents[8:], "")))
		must(b.apply("secretRefs: [{name: large-1}, {name: large-2}]"))
		Eventually(b.status, "3m").Should(beReady())
		before, total := uids(), 0
		Expect(before).To(HaveLen(count))
		for _, work := range b.works() {
			size := 0
			for _, manifest := range work.Spec.Workload.Manifests {
				size += manifest.Size()
			}
			Expect(size).To(BeNumerically("<=", 512_000), "OCM's limit")
			total += size
		}
		Expect(total).To(BeNumerically(">", 10<<20))

		must(b.apply("secretRefs: [{name: large-1}]"))
		Eventually(uids, "3m").Should(HaveLen(8))
		Eventually(func() int { return len(b.works()) }).Should(Equal(1))
		for name, id := range uids() {
			Expect(id).To(Equal(before[name]), name)
		}
		b.delete()
	})

	It("applies a CRD with its objects, and reports a workload's real health", func() {
		const b = bundle("chart")
		chart := func(image string) string {
			return `---
{apiVersion: example.com/v1, kind: Gateway, metadata: {name: edge}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gateways.example.com, namespace: stray, creationTimestamp: null}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gateway, plural: gateways}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
status: {storedVersions: []}
---
apiVersion: v1
kind: Pod
metadata: {name: ` + image + `}
spec: {containers: [{name: main, image: ` + image + `}]}
`
		}
		b.fromSecret(chart("web"), "")
		Eventually(b.status).Should(beReady())
		Expect(uid("gateways.example.com/edge")()).NotTo(BeEmpty())
		store(string(b), []byte(chart("broken")))
		Eventually(b.status).Should(beDegraded("broken"))
	})

	It("honours Gardener's annotations and deletionPolicy", func() {
		const b, orphaned = bundle("gardener"), bundle("orphaned")
		manifests := func(value string) string {
			return configMap("ignored", "annotations: {"+wire.IgnoreAnnotation+": 'true'}", "v: "+value) +
				configMap("kept", "annotations: {"+wire.KeepObjectAnnotation+": 'true'}", "v: "+value)
		}
		b.fromSecret(manifests("one"), "")
		orphaned.fromSecret(configMap("orphaned", "", ""), "deletionPolicy: Orphan")
		Eventually(b.status).Should(beReady())
		Eventually(orphaned.status).Should(beReady())
		store(string(b), []byte(manifests("two")))
		Eventually(field("configmap/kept", ".data.v")).Should(Equal("two"))
		Expect(field("configmap/ignored", ".data.v")()).To(Equal("one"))

		b.delete()
		orphaned.delete()
		Expect(uid("configmap/ignored")()).To(BeEmpty())
		Expect(field("configmap/kept", ".metadata.name}{.metadata.ownerReferences")()).To(Equal("kept"))
		Expect(field("configmap/orphaned", ".metadata.name}{.metadata.ownerReferences")()).To(Equal("orphaned"))
	})

	It("leaves a bundle of another class to that class's agent", func() {
		const b = bundle("classed")
		b.fromSecret(configMap("classed", "", ""), "class: extra")
		Eventually(b.works).Should(HaveLen(1))
		Consistently(uid("configmap/classed")).Should(BeEmpty())
		b.fromSecret(configMap("classed", "", ""), "")
		Eventually(b.status).Should(beReady())
		Expect(uid("configmap/classed")()).NotTo(BeEmpty())
	})

	It("knows the plural and scope of every kind that the API server stores", func() {
		checked := 0
		for _, group := range must(must(discovery.NewDiscoveryClientForConfig(spoke.Config)).ServerPreferredResources()) {
			if name, _, isNamed := strings.Cut(group.GroupVersion, "/"); isNamed && strings.Contains(name, ".") && !strings.HasSuffix(name, ".k8s.io") {
				continue
			}
			for _, served := range group.APIResources {
				if !slices.Contains(served.Verbs, "patch") {
					continue
				}
				kept := fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {"name": "a", "annotations": {%q: "true"}}}`, group.GroupVersion, served.Kind, wire.KeepObjectAnnotation)
				object := &hubv1.ManagedResource{Spec: hubv1.ManagedResourceSpec{SecretRefs: []hubv1.ManifestSource{{Name: "a"}}}}
				render := must(resource.Kind().Compile(kind.Input{Object: object, Sources: map[string]map[string][]byte{"a": {"a": []byte(kept)}}}))
				rule := must(render(nil)).Works[0].DeleteOption.SelectivelyOrphan.OrphaningRules[0]
				Expect(rule.Resource).To(Equal(served.Name))
				Expect(rule.Namespace).To(Equal(map[bool]string{true: "default"}[served.Namespaced]), served.Name)
				checked++
			}
		}
		Expect(checked).To(BeNumerically(">", 50))
	})
})

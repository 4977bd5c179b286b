package resource

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/yaml"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
)

var paris = &fleet.Cluster{Name: "paris", Labels: map[string]string{"example.com/zone": "007", "empty": ""}}

// compileWith compiles a spec that also refers to a Secret "bundle" with the stored text under the key "all.yaml".
func compileWith(name, spec, stored string) (kind.Renderer, error) {
	resource := &hubv1.ManagedResource{}
	resource.Name = name
	resource.Spec.SecretRefs = []hubv1.ManifestSource{{Name: "bundle"}}
	if err := yaml.Unmarshal([]byte(spec), &resource.Spec); err != nil {
		panic(err)
	}
	return Kind().Compile(kind.Input{Object: resource, Sources: map[string]map[string][]byte{"bundle": {"all.yaml": []byte(stored)}}})
}

func render(t *testing.T, spec, stored string) *kind.Bundle {
	t.Helper()
	g := NewWithT(t)
	renderer, err := compileWith("app", spec, stored)
	g.Expect(err).NotTo(HaveOccurred())
	bundle, err := renderer(paris)
	g.Expect(err).NotTo(HaveOccurred())
	return bundle
}

func manifest(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}, %s}\n", apiVersion, kind, metadata, rest)
}

func configMap(metadata, rest string) string { return manifest("v1", "ConfigMap", metadata, rest) }
func secret(metadata, rest string) string    { return manifest("v1", "Secret", metadata, rest) }

func annotated(name, value string) string {
	return fmt.Sprintf("name: a, annotations: {%s: %q}", name, value)
}

var widgetCRD = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: widgetry.example.com",
	"spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgetry}}")

func TestManifestsAsDelivered(t *testing.T) {
	const labels, pod = "labels: {team: x}", "template: {metadata: {labels: {team: x}}}"
	const inject, vary, inDefault = "injectLabels: {team: x}", "substituteVariables: true", "name: a, namespace: default"
	for name, test := range map[string]struct{ spec, stored, want string }{
		"a missing namespace": {"", configMap("name: a", ""), configMap(inDefault, "")},
		"a namespace on a cluster-scoped kind": {"",
			manifest("v1", "Namespace", "name: a, namespace: b", ""), manifest("v1", "Namespace", "name: a", "")},
		"a kind that the bundle defines": {"",
			manifest("example.com/v1", "Widget", "name: a", "") + widgetCRD, manifest("example.com/v1", "Widget", inDefault, "")},
		"a kind of unknown scope": {"", manifest("example.com/v1", "Node", "name: a", ""), manifest("example.com/v1", "Node", "name: a", "")},
		"what kubectl get adds": {"",
			configMap("name: a, uid: u, resourceVersion: '1', creationTimestamp: null, managedFields: [], ownerReferences: [{uid: u}]", "status: {a: b}"), configMap(inDefault, "")},
		"Helm's hooks for other times": {"",
			configMap(annotated("helm.sh/hook", "pre-install,pre-delete"), "") + secret(annotated("helm.sh/hook", "pre-delete"), "stringData: 1"),
			configMap(inDefault+", annotations: {helm.sh/hook: 'pre-install,pre-delete'}", "")},
		"what Helm would keep": {"", configMap(annotated("helm.sh/resource-policy", "keep"), ""),
			configMap(inDefault+", annotations: {helm.sh/resource-policy: keep, "+wire.KeepObjectAnnotation+": 'true'}", "")},
		"what Helm would keep, overruled": {"",
			configMap("name: a, annotations: {helm.sh/resource-policy: keep, "+wire.KeepObjectAnnotation+": 'false'}", ""),
			configMap(inDefault+", annotations: {helm.sh/resource-policy: keep, "+wire.KeepObjectAnnotation+": 'false'}", "")},
		"an escape alone": {vary, configMap("name: a", "a: '$${CLUSTER_NAME}'"), configMap(inDefault, "a: '${CLUSTER_NAME}'")},
		"labels over null and over others": {inject,
			manifest("apps/v1", "Deployment", "name: a, labels: null", "spec: {selector: {}, template: {metadata: {labels: {team: z, k: null}}}}"),
			manifest("apps/v1", "Deployment", inDefault+", "+labels, "spec: {selector: {}, template: {metadata: {labels: {team: x, k: null}}}}")},
		"labels on claims": {inject,
			manifest("apps/v1", "StatefulSet", "name: a", "spec: {template: {}, volumeClaimTemplates: [{}]}"),
			manifest("apps/v1", "StatefulSet", inDefault+", "+labels, "spec: {"+pod+", volumeClaimTemplates: [{metadata: {"+labels+"}}]}")},
		"labels on a CronJob's Jobs and pods": {inject,
			manifest("batch/v1", "CronJob", "name: a", "spec: {jobTemplate: {spec: {template: {}}}}"),
			manifest("batch/v1", "CronJob", inDefault+", "+labels, "spec: {jobTemplate: {metadata: {"+labels+"}, spec: {"+pod+"}}}")},
		"variables are off by default": {"", configMap("name: a", "data: {a: '${CLUSTER_NAME}'}"), configMap(inDefault, "data: {a: '${CLUSTER_NAME}'}")},
		"variables stay text": {vary + "\ninjectLabels: {site: '${CLUSTER_NAME}'}",
			configMap("name: 'a-${CLUSTER_NAME}', namespace: '${CLUSTER_NAME}'", "data: {'${CLUSTER_NAME}': '${CLUSTER_LABEL:example.com/zone}'}"),
			configMap("name: a-paris, namespace: paris, labels: {site: paris}", "data: {paris: '007'}")},
		"defaults, escapes and the variables of others": {vary,
			configMap("name: a", `list: ['${CLUSTER_LABEL:none:-"a": b}', '${CLUSTER_LABEL:empty}', '$${CLUSTER_NAME} ${HOME} $$ ${CLUSTER_ID}', 9007199254740993]`),
			configMap(inDefault, `list: ['"a": b', '', '${CLUSTER_NAME} ${HOME} $$ ${CLUSTER_ID}', 9007199254740993]`)},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			manifests := render(t, test.spec, test.stored).Works[0].Workload.Manifests
			want, err := yaml.YAMLToJSON([]byte(test.want))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(string(manifests[len(manifests)-1].Raw)).To(Equal(string(want)))
		})
	}
}

func TestRefusalsNameTheirCauseAndNoData(t *testing.T) {
	const at = "Secret bundle, key all.yaml: document 1: "
	for _, test := range []struct{ spec, stored, want string }{
		{"secretRefs: []", "#", "the bundle has no objects; set spec.allowEmpty"},
		{"manifests: [{apiVersion: v1, kind: Namespace, metadata: {name: a}}]", "# nothing\n", "Secret bundle has no objects; set spec.allowEmpty"},
		{"", manifest("v1", "'Secret '", "name: a", "stringData: {a: hunter2}"), at + "kind must be one word"},
		{"secretRefs: [{name: other}]", "", "spec.secretRefs[0]: Secret muster-system/other does not exist"},
		{"", configMap("name: a", "") + "---\na: b: hunter2", "Secret bundle, key all.yaml: document 2: line 4: mapping values"},
		{"", configMap("", ""), at + "metadata.name must be set"},
		{"", configMap("generateName: a", ""), at + "metadata.generateName cannot be used"},
		{"", manifest("a/b/c", "Thing", "name: a", ""), at + "apiVersion must be"},
		{"", configMap("name: a, namespace: A", ""), at + "metadata.namespace: not the name"},
		{"", configMap("name: a/b", ""), at + "metadata.name may not contain '/'"},
		{"", configMap("name: a, finalizers: hunter2", ""), at + "metadata.finalizers: not a list"},
		{"", configMap("name: a, finalizers: [hunter2!]", ""), at + "metadata.finalizers: not a list"},
		{"", configMap("name: a, labels: {Example.com/a: b}", ""), at + "metadata.labels: a key is invalid"},
		{"", configMap(annotated("a", strings.Repeat("hunter2", 40_000)), ""), at + "metadata.annotations: annotations size"},
		{"", manifest("v1", "SecretList", "name: a", "items: [{stringData: {a: hunter2}}]"), "must have apiVersion v1 and kind Secret"},
		{"", configMap("name: a, label: {}", ""), at + "metadata.label: unknown field"},
		{"", configMap("name: a, labels: {v: 1.0}", ""), at + "metadata.labels: the value of v is not text"},
		{"", configMap("name: a, labels: {v: hunter2!}", ""), at + "metadata.labels: the value of v is invalid"},
		{"", configMap("name: a, annotations: [a]", ""), at + "metadata.annotations: not a mapping"},
		{"injectLabels: {a: b}", configMap("name: a, labels: hunter2", ""), at + "cannot inject labels"},
		{"injectLabels: {a: '${CLUSTER_NAME}'}", configMap("name: a", ""), "spec.injectLabels[a]: a valid label"},
		{"manifests: [{apiVersion: v1, kind: Secret, metadata: {name: a}}]", "", "spec.manifests[0]: a Secret may come only from secretRefs"},
		{"manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]", configMap("name: a, namespace: default", ""),
			"ConfigMap default/a is given twice: in spec.manifests[0], and in Secret bundle, key all.yaml: document 1"},
		{"", manifest("apps/v1", "Deployment", "name: a", "") + manifest("extensions/v1beta1", "Deployment", "name: a", ""), "given twice"},
		{"equivalences: [[{group: a, kind: A}, {group: b, kind: B}], [{group: c, kind: C}, {group: b, kind: B}]]",
			manifest("a/v1", "A", "name: a", "") + manifest("c/v1", "C", "name: a", ""), "given twice"},
		{"", secret("name: a", "data: {a: hunter2}"), at + "Secret default/a: a value of data is not base64"},
		{"", secret("name: a", "stringData: {a: [hunter2]}"), "a value of stringData is not text"},
		{"", secret("name: a", "stringData: {'a=hunter2'}"), "a key of stringData has characters"},
		{"", secret("name: a", "stringData: hunter2"), "stringData is not a mapping"},
		{"", secret("name: a", "stringdata: {a: hunter2}"), "has a field other than"},
		{"", secret("name: a, hunter2: b", ""), "metadata has an unknown field"},
		{"", manifest("v1", "secret", "name: a", "stringData: {a: hunter2}"), "must have apiVersion v1 and kind Secret"},
		{"", secret(annotated(wire.DataFromAnnotation, "theirs"), ""), "is Muster's own"},
		{"", secret("name: a", "stringData: {a: "+strings.Repeat("hunter2", 200_000)+"}"), "more than 1 MiB"},
		{"", configMap("name: a", "data: {a: '"+strings.Repeat("<", 100_000)+"'}"), "a work holds at most 500000"},
	} {
		t.Run(test.want, func(t *testing.T) {
			NewWithT(t).Expect(compileWith("app", test.spec, test.stored)).Error().To(
				MatchError(And(ContainSubstring(test.want), Not(ContainSubstring("hunter2")))))
		})
	}
}

func TestAnEmptyBundleThatIsAllowedHasNoWorks(t *testing.T) {
	NewWithT(t).Expect(render(t, "allowEmpty: true", "").Works).To(BeEmpty())
}

func TestAnEmptyFileRemovesNothingThoughOthersHaveObjects(t *testing.T) {
	g := NewWithT(t)
	var nothingZipped bytes.Buffer
	g.Expect(gzip.NewWriter(&nothingZipped).Close()).To(Succeed())
	compileBeside := func(chart []byte, allowEmpty bool) error {
		resource := &hubv1.ManagedResource{Spec: hubv1.ManagedResourceSpec{SecretRefs: []hubv1.ManifestSource{{Name: "a"}}, AllowEmpty: allowEmpty}}
		_, err := compile(kind.Input{Object: resource, Sources: map[string]map[string][]byte{"a": {"base": []byte(widgetCRD), "chart": chart}}})
		return err
	}
	for _, chart := range [][]byte{nil, nothingZipped.Bytes()} {
		g.Expect(compileBeside(chart, false)).To(MatchError(ContainSubstring("Secret a, key chart is empty")))
		g.Expect(compileBeside(chart, true)).To(Succeed())
	}
	g.Expect(compileBeside([]byte("# disabled\n"), false)).To(Succeed())
}

func TestClustersThatAgreeShareABundleAndOthersFailAlone(t *testing.T) {
	g := NewWithT(t)
	renderer, err := compileWith("app", "substituteVariables: true",
		configMap("name: '${CLUSTER_LABEL:example.com/zone}'", "")+configMap("name: taken", ""))
	g.Expect(err).NotTo(HaveOccurred())
	first, err := renderer(paris)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(renderer(&fleet.Cluster{Name: "lyon", Labels: paris.Labels})).To(BeIdenticalTo(first))

	for reason, labels := range map[string]map[string]string{"MissingLabel": nil, "InvalidManifest": {"example.com/zone": "taken"}} {
		_, err := renderer(&fleet.Cluster{Name: "nice", Labels: labels})
		problem, _ := errors.AsType[*kind.Problem](err)
		g.Expect(problem).To(And(HaveField("State", hubv1.StateDegraded), HaveField("Reason", reason)))
	}
}

func TestSecretDataTravelsBesideTheWork(t *testing.T) {
	g := NewWithT(t)
	encoded := base64.StdEncoding.EncodeToString([]byte("hunter2"))
	stored := secret(annotated("kubectl.kubernetes.io/last-applied-configuration", encoded),
		"type: example.com/t, data: {a: "+encoded+", b: "+encoded+"}, stringData: {b: 'hunter2-${CLUSTER_NAME}'}")
	nameIn := func(bundle *kind.Bundle) string {
		var shipped hubv1.ManagedResource // for its metadata
		g.Expect(json.Unmarshal(bundle.Works[0].Workload.Manifests[0].Raw, &shipped)).To(Succeed())
		return shipped.Annotations[wire.DataFromAnnotation]
	}

	bundle := render(t, "substituteVariables: true", stored)
	g.Expect(bundle.Secrets).To(Equal(map[string]map[string][]byte{nameIn(bundle): {"a": []byte("hunter2"), "b": []byte("hunter2-paris")}}))
	g.Expect(json.Marshal(bundle.Works)).To(And(ContainSubstring("example.com/t"), Not(ContainSubstring("hunter2")), Not(ContainSubstring(encoded))))

	g.Expect(nameIn(render(t, "substituteVariables: true", stored))).To(Equal(nameIn(bundle)))
	g.Expect(nameIn(render(t, "", stored))).NotTo(Equal(nameIn(bundle)), "other data")
	renderer, err := compileWith("other", "substituteVariables: true", stored)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(renderer(paris)).To(HaveField("Secrets", Not(HaveKey(nameIn(bundle)))), "another hub object")
}

func TestWhatNeedsTheAgent(t *testing.T) {
	plain := configMap("name: a", "")
	autoscaler := manifest("autoscaling/v2", "HorizontalPodAutoscaler", "name: a", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}")
	for name, test := range map[string]struct {
		spec, stored string
		want         bool
	}{
		"plain":                       {"injectLabels: {a: b}", plain + widgetCRD, false},
		"Gardener's main class":       {"class: resources", plain, false},
		"a Secret without data":       {"", secret("name: a", "data: {}"), false},
		"ignore":                      {"", configMap(annotated(wire.IgnoreAnnotation, "True"), ""), false},
		"keep":                        {"", configMap(annotated(wire.KeepObjectAnnotation, "1"), ""), false},
		"an autoscaler alone":         {"", autoscaler + manifest("apps/v1", "Deployment", "name: a", ""), false},
		"an autoscaler and replicas":  {"", autoscaler + manifest("apps/v1", "Deployment", "name: a", "spec: {replicas: 1}"), true},
		"a class":                     {"class: shoot", plain, true},
		"equivalences":                {"equivalences: [[{group: a, kind: A}, {group: b, kind: A}]]", plain, true},
		"a Secret":                    {"", secret("name: a", "stringData: {a: b}"), true},
		"keep, with a guessed plural": {"", manifest("example.com/v1", "Gateway", annotated(wire.KeepObjectAnnotation, "true"), ""), true},
		"mode":                        {"", configMap(annotated(wire.ModeAnnotation, "Ignore"), ""), true},
		"delete on an invalid update": {"", configMap(annotated(wire.DeleteOnInvalidUpdateAnnotation, "t"), ""), true},
		"preserve replicas":           {"", configMap(annotated(wire.PreserveReplicasAnnotation, "true"), ""), true},
		"preserve resources":          {"", configMap(annotated(wire.PreserveResourcesAnnotation, "true"), ""), true},
		"more than fits in one work":  {"", configMap("name: a", "a: "+strings.Repeat("x", 3e5)) + configMap("name: b", "a: "+strings.Repeat("x", 3e5)), true},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(render(t, test.spec, test.stored).NeedsAgent).To(Equal(test.want))
		})
	}
}

func TestAWorkTellsAKlusterletWhatItCan(t *testing.T) {
	g := NewWithT(t)
	work := render(t, "", widgetCRD+manifest("example.com/v1", "Widget",
		fmt.Sprintf("name: a, annotations: {%s: 'true', %s: 'true'}", wire.IgnoreAnnotation, wire.KeepObjectAnnotation), "")).Works[0]
	widget := workv1.ResourceIdentifier{Group: "example.com", Resource: "widgetry", Namespace: "default", Name: "a"}
	g.Expect(work.ManifestConfigs).To(Equal([]workv1.ManifestConfigOption{
		{ResourceIdentifier: widget, UpdateStrategy: &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeCreateOnly}},
		{ResourceIdentifier: workv1.ResourceIdentifier{Group: "example.com", Resource: "widgetry", Namespace: "*", Name: "*"}, UpdateStrategy: kind.ServerSideApply()},
	}), "and nothing for the CRD")
	g.Expect(work.DeleteOption.SelectivelyOrphan.OrphaningRules).To(ConsistOf(workv1.OrphaningRule(widget)))
}

func TestTheOrderOfDocumentsChangesNothing(t *testing.T) {
	documents := []string{configMap("name: b", ""), configMap("name: a", ""), widgetCRD, secret("name: a", "stringData: {a: b}")}
	forwards := render(t, "", strings.Join(documents, ""))
	slices.Reverse(documents)
	NewWithT(t).Expect(render(t, "", strings.Join(documents, ""))).To(Equal(forwards))
}

func FuzzCompile(f *testing.F) {
	f.Add(secret("name: a", "stringData: {a: '${CLUSTER_LABEL:a:-b} $${CLUSTER_NAME}'}") + widgetCRD)
	f.Add(manifest("apps/v1", "StatefulSet", "name: '${CLUSTER_NAME}'", "spec: {template: {}, volumeClaimTemplates: [1]}"))
	f.Fuzz(func(t *testing.T, stored string) {
		const spec = "substituteVariables: true\ninjectLabels: {a: b}"
		renderer, err := compileWith("app", spec, stored)
		if err != nil {
			return
		}
		bundle, err := renderer(paris)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(render(t, spec, stored)).To(Equal(bundle), "when compiled again")
		for _, work := range bundle.Works {
			for _, manifest := range work.Workload.Manifests {
				var shipped unstructured.Unstructured
				g.Expect(json.Unmarshal(manifest.Raw, &shipped.Object)).To(Succeed())
				g.Expect(shipped.GetLabels()).To(HaveKeyWithValue("a", "b"))
				if isSecret(&shipped) {
					g.Expect(shipped.Object).NotTo(Or(HaveKey("data"), HaveKey("stringData")))
				}
			}
		}
	})
}

func FuzzExpand(f *testing.F) {
	f.Add("${CLUSTER_NAME} $${CLUSTER_LABEL:a} ${CLUSTER_LABEL:empty:-b} ${CLUSTER_LABEL:example.com/zone} ${CLUSTER_")
	f.Fuzz(func(t *testing.T, text string) {
		// What collect leaves out must make no difference, or clusters would get each other's renderings.
		used := variables{labels: sets.New[string]()}
		found := used.collect(text)
		alike := &fleet.Cluster{Name: "lyon", Labels: maps.Clone(paris.Labels)}
		if maps.DeleteFunc(alike.Labels, func(key, _ string) bool { return !used.labels.Has(key) }); used.clusterName {
			alike.Name = paris.Name
		}
		g := NewWithT(t)
		g.Expect(used.labelValues(alike)).To(Equal(used.labelValues(paris)))
		if want, err := expand(text, paris); err == nil {
			g.Expect(expand(text, alike)).To(Equal(want))
			g.Expect(found || want == text).To(BeTrue())
		}
	})
}

package render_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/hub/kinds"
	"muster.dev/muster/hub/node"
	"muster.dev/muster/hub/render"
)

var policyKind = node.Policy()

func policy(t *testing.T, spec string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	NewWithT(t).Expect(yaml.Unmarshal([]byte("{apiVersion: hub.muster.dev/v1alpha1, kind: NodePolicy, metadata: {name: p}, spec: {nodeSelector: {}, "+spec+"}}"), object)).To(Succeed())
	return object
}

func revisionOf(t *testing.T, spec string) (*render.Revision, error) {
	t.Helper()
	payload, err := render.PayloadOf(policy(t, spec))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return render.NewRevision(&policyKind, "p", payload, nil)
}

func cluster(labelled string) *fleet.Cluster {
	set, _ := labels.ConvertSelectorToLabelsMap(labelled)
	return &fleet.Cluster{Name: "c", Applier: fleet.Agent, Labels: set}
}

func TestSelection(t *testing.T) {
	for _, c := range []struct{ spec, labels, mismatch string }{
		{"clusterSelector: {}", "", ""},
		{"clusterSelector: {matchLabels: {env: prod}}", "env=prod,site=a", ""},
		{"clusterSelector: {matchLabels: {env: prod}}", "env=lab", "it needs env=prod, and the cluster has env=lab"},
		{"clusterSelector: {matchExpressions: [{key: gpu, operator: Exists}]}", "env=lab", "it needs gpu, and the cluster has no label gpu"},
		{"clusterSelector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}", "", ""},
		{"placementRef: {name: edge}", "env=lab", ""},
	} {
		g := NewWithT(t)
		typed, err := render.Decode(&policyKind, policy(t, c.spec))
		g.Expect(err).NotTo(HaveOccurred())
		selection, err := render.NewSelection(typed.Target())
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(selection.Matches(cluster(c.labels))).To(Equal(c.mismatch == ""), c.spec)
		g.Expect(selection.Mismatch(cluster(c.labels))).To(Equal(c.mismatch), c.spec)
	}
	NewWithT(t).Expect(render.NewSelection(hubv1.Target{})).Error().To(MatchError("spec.clusterSelector: required"))
}

func TestOnlyWhatIsDeliveredMakesARevision(t *testing.T) {
	g := NewWithT(t)
	base, err := revisionOf(t, "labels: {a: x}")
	g.Expect(err).NotTo(HaveOccurred())
	for spec, same := range map[string]bool{
		"labels: {a: x}, clusterSelector: {matchLabels: {env: prod}}":          true,
		"labels: {a: x}, suspend: true, deletionPolicy: Orphan":                true,
		"labels: {a: x}, rollout: {maxConcurrency: 1}, dependsOn: [{name: q}]": true,
		"labels: {a: z}": false,
		"labels: {a: x}, overrides: [{clusterSelector: {}, patch: {annotations: {note: x}}}]": false,
	} {
		revision, err := revisionOf(t, spec)
		g.Expect(err).NotTo(HaveOccurred(), spec)
		if (revision.ID == base.ID) != same {
			t.Errorf("%s is revision %s, and the base is %s", spec, revision.ID, base.ID)
		}
	}
}

func TestOverridesApplyInOrder(t *testing.T) {
	g := NewWithT(t)
	revision, err := revisionOf(t, `labels: {speed: base, keep: base}, overrides: [
  {clusterSelector: {matchLabels: {env: lab}}, patch: {labels: {speed: lab, keep: null}}},
  {clusterSelector: {matchLabels: {site: far}}, patch: {labels: {speed: far}}}]`)
	g.Expect(err).NotTo(HaveOccurred())
	for labelled, want := range map[string]string{
		"env=prod": `{"keep":"base","speed":"base"}`, "env=lab": `{"speed":"lab"}`,
		"site=far": `{"keep":"base","speed":"far"}`, "env=lab,site=far": `{"speed":"far"}`,
	} {
		rendered, err := revision.Render(cluster(labelled))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(string(rendered.Parts[0].Spec)).To(ContainSubstring(`"labels":`+want), labelled)
	}
}

func TestABadOverrideIsNamed(t *testing.T) {
	for patch, want := range map[string]string{
		"{suspend: true}":                     "spec.overrides[1].patch.suspend: cannot be overridden",
		"{lables: {a: b}}":                    "with spec.overrides[1]: unknown field spec.lables",
		"{taints: [{key: a, effect: Never}]}": "with spec.overrides[1]: spec.taints[0].effect",
	} {
		NewWithT(t).Expect(revisionOf(t, "labels: {a: x}, overrides: [{clusterSelector: {}, patch: {}}, {clusterSelector: {}, patch: "+patch+"}]")).
			Error().To(MatchError(ContainSubstring(want)))
	}
}

// A module's work has the bare name, so only a name that imitates another kind's can collide, as a reported conflict.
func TestNoTwoPartsShareAWorkName(t *testing.T) {
	random, all, owners := rand.New(rand.NewPCG(1, 2)), kinds.All(images.Records{}), map[string]string{}
	words := []string{"a", "b", "2", "-", ".", "-2.", "aclrole.", "managedresource-2."}
	for range 20_000 {
		var name strings.Builder
		for range 1 + random.IntN(3) {
			name.WriteString(words[random.IntN(len(words))])
		}
		k, part := all[random.IntN(len(all))], random.IntN(3)
		if k.BareWorkName {
			continue
		}
		work, owner := render.WorkName(k, name.String(), part), fmt.Sprint(k.GVK.Kind, " ", name.String(), " ", part)
		if other, taken := owners[work]; taken && other != owner {
			t.Fatalf("%s is the work of both %s and %s", work, owner, other)
		}
		owners[work] = owner
	}
}

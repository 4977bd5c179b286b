package manifest

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	workv1 "open-cluster-management.io/api/work/v1"
	"pgregory.net/rapid"
)

func TestParseNamesTheFault(t *testing.T) {
	for raw, want := range map[string]string{
		`[]`: "not a Kubernetes object",
		`{"apiVersion":"v1","metadata":{"name":"a"}}`:                              "kind is missing",
		`{"apiVersion":"../v1","kind":"K","metadata":{"name":"a"}}`:                "apiVersion",
		`{"apiVersion":"v1","kind":"K","metadata":{"generateName":"a"}}`:           "metadata.name is missing",
		`{"apiVersion":"v1","kind":"K","metadata":{"name":"a/b"}}`:                 "metadata.name",
		`{"apiVersion":"v1","kind":"K","metadata":{"name":"a","namespace":".."}}`:  "metadata.namespace",
		`{"apiVersion":"v1","kind":"K","metadata":{"name":"a","labels":{"x":12}}}`: "labels",
	} {
		_, err := Parse([]byte(raw))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)), raw)
	}
}

// Objects store the hash, so this value must never change.
func TestHashIsStableAndBlindToWhatAnExportAdds(t *testing.T) {
	g := NewWithT(t)
	for _, raw := range []string{
		`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"},"data":{"k":"dg=="}}`,
		`{"kind":"Secret","apiVersion":"v1","stringData":{"k":"v"},"metadata":{"name":"a","namespace":"n","uid":"u","creationTimestamp":null,
			"labels":{"muster.dev/applied":"true"},"annotations":{"muster.dev/hash":"h"},"ownerReferences":[{"kind":"AppliedManifestWork"}]}}`,
	} {
		m, err := Parse([]byte(raw))
		g.Expect(err).NotTo(HaveOccurred())
		object, err := m.Object()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(Hash(object, "", nil)).To(Equal("d003c657018b935bfe6d4989"))
	}
}

func TestTheFirstMatchWinsForEachSetting(t *testing.T) {
	id := workv1.ResourceIdentifier{Resource: "configmaps", Namespace: "ns", Name: "app-1"}
	option := func(name string, strategy workv1.UpdateStrategyType, feedback ...workv1.FeedbackRule) workv1.ManifestConfigOption {
		return workv1.ManifestConfigOption{
			ResourceIdentifier: workv1.ResourceIdentifier{Resource: "configmaps", Namespace: "*", Name: name},
			UpdateStrategy:     &workv1.UpdateStrategy{Type: strategy}, FeedbackRules: feedback,
		}
	}
	rule := workv1.FeedbackRule{Type: workv1.WellKnownStatusType}
	NewWithT(t).Expect(ConfigFor([]workv1.ManifestConfigOption{option("other", "ReadOnly"), option("app-*", "ServerSideApply"), option("*", "CreateOnly", rule)}, id)).
		To(Equal(Config{Strategy: "ServerSideApply", Apply: workv1.ServerSideApplyConfig{FieldManager: "work-agent"}, Feedback: []workv1.FeedbackRule{rule}}))
}

func TestWildcardsMatchAsARegexpWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, text := rapid.StringMatching(`[ab*]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab]{0,6}`).Draw(t, "text")
		NewWithT(t).Expect(matches(pattern, text)).To(Equal(regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(text)))
	})
}

func FuzzParse(f *testing.F) {
	f.Add(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a","ownerReferences":[1]},"stringData":{"k":"v"},"data":3}`)
	f.Fuzz(func(t *testing.T, raw string) {
		if m, err := Parse([]byte(raw)); err == nil {
			if object, err := m.Object(); err == nil {
				NewWithT(t).Expect(Hash(object, m.DataFrom, nil)).To(HaveLen(24))
			}
		}
	})
}

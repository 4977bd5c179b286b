package fields

import (
	"context"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	workv1 "open-cluster-management.io/api/work/v1"
)

func parse(t testing.TB, text string) (object map[string]any) {
	t.Helper()
	if err := utilyaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestOwns(t *testing.T) {
	const ports = `{"f:ports":{"k:{\"port\":53,\"protocol\":\"TCP\"}":{".":{},"f:port":{}},"k:{\"port\":53,\"protocol\":\"UDP\"}":{".":{},"f:port":{},"f:protocol":{}}}}`
	for name, c := range map[string]struct {
		set, content, live string
		owns               bool
	}{
		"all fields":                    {`{"f:data":{"f:a":{},"f:b":{}}}`, "{kind: K, metadata: {name: x}, data: {a: 1, b: 2}, status: {x: 1}}", "", true},
		"a field taken":                 {`{"f:data":{"f:a":{}}}`, "data: {a: 1, b: 2}", "", false},
		"a whole map taken":             {`{}`, "data: {a: 1}", "", false},
		"nulls":                         {`{}`, "template: {metadata: {creationTimestamp: null}}", "", true},
		"an empty map removed":          {`{}`, "emptyDir: {}", "{}", false},
		"an atomic map":                 {`{"f:selector":{}}`, "selector: {a: b}", "selector: {a: b}", true},
		"a schemaless map emptied":      {`{"f:spec":{}}`, "spec: {a: b}", "spec: {a: c}", false},
		"an empty keyed list":           {`{}`, "volumes: []", "{}", true},
		"an empty list that was filled": {`{}`, "rules: []", "rules: [all]", false},
		"keys left to their default":    {ports, "ports: [{port: 53}, {port: 53, protocol: UDP}]", "", true},
		"an item removed":               {ports, "ports: [{port: 80}]", "", false},
		"an item's field taken":         {ports, "ports: [{port: 53, name: dns}]", "", false},
		"a set":                         {`{"f:l":{"v:\"a\"":{}}}`, "l: [a]", "", true},
		"a set's member removed":        {`{"f:l":{"v:\"a\"":{}}}`, "l: [a, b]", "", false},
		"no field set":                  {``, "a: 1", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(Owns(c.set, parse(t, c.content), parse(t, c.live))).To(Equal(c.owns))
		})
	}
}

func TestSetsThatACreateLeaves(t *testing.T) {
	g := NewWithT(t)
	const set = `{"f:data":{".":{},"f:a":{},"f:b":{}}}`
	g.Expect(OwnsPlain(set, parse(t, "{data: {a: x}, binaryData: {}}"))).To(BeTrue())
	g.Expect(OwnsPlain(`{"f:data":{}}`, parse(t, `data: {a: ""}`))).To(BeFalse())
	g.Expect(Drops(set, parse(t, "data: {a: x, b: x, c: x}"))).To(BeFalse())
	g.Expect(Drops(set, parse(t, "data: {a: x}"))).To(BeTrue())
}

func TestContains(t *testing.T) {
	g := NewWithT(t)
	live := parse(t, "{cpu: 500m, list: [{name: injected}, {name: a, v: 1}], more: 1}")
	g.Expect(Contains(live, parse(t, `{cpu: 0.5, flag: false, list: [{name: a, v: 1}]}`))).To(BeTrue())
	g.Expect(Contains(live, parse(t, `{list: [{name: a, v: 2}]}`))).To(BeFalse())
	g.Expect(Contains(live, parse(t, `{cpu: "1e999999999"}`))).To(BeFalse())
}

func TestAgree(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Agree(parse(t, "{a: 1, l: [{name: x, v: 1}]}"), parse(t, "{b: 2, l: [{name: z, v: 2}]}"))).To(BeTrue())
	g.Expect(Agree(parse(t, "l: [{name: x, v: 1}]"), parse(t, "l: [{name: x, v: 2}]"))).To(BeFalse())
	g.Expect(Agree(parse(t, "l: [1]"), parse(t, "l: [1, 2]"))).To(BeFalse())
}

func TestMigrateTakesOnlySharedFieldsFromEarlierWriters(t *testing.T) {
	g := NewWithT(t)
	entry := func(manager string, operation metav1.ManagedFieldsOperationType, set string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, FieldsV1: metav1.NewFieldsV1(set)}
	}
	own, sharer := entry("work-agent", "Apply", `{"f:a":{}}`), entry("controller", "Apply", `{"f:a":{}}`)
	migrated := Migrate([]metav1.ManagedFieldsEntry{own, sharer, entry("old", "Update", `{"f:a":{},"f:b":{}}`), entry("kubectl", "Apply", `{"f:a":{}}`)}, "work-agent")
	g.Expect(migrated).To(Equal([]metav1.ManagedFieldsEntry{own, sharer, entry("old", "Update", `{"f:b":{}}`)}))
	g.Expect(Migrate(migrated, "work-agent")).To(BeNil())
}

const pod = `{metadata: {name: p, annotations: {a.b/c: ours}}, spec: {containers: [{name: main, image: ours}, {name: side, image: ours}]}}`

func TestIgnoredFieldsTakeTheirLiveValues(t *testing.T) {
	const (
		live       = `{metadata: {annotations: {a.b/c: theirs}}, spec: {containers: [{name: new}, {name: main, image: theirs}, {name: side, image: theirs}]}}`
		annotation = `{metadata: {name: p, annotations: {a.b/c: theirs}}, spec: {containers: [{name: main, image: ours}, {name: side, image: ours}]}}`
		side       = `{metadata: {name: p, annotations: {a.b/c: ours}}, spec: {containers: [{name: main, image: ours}, {name: side, image: theirs}]}}`
	)
	for want, rules := range map[string][]workv1.IgnoreField{
		annotation: {
			{JSONPaths: []string{`.metadata.annotations.a\.b/c`}},
			{JSONPointers: []string{"/metadata/annotations/a.b~1c"}},
			{JQPathExpressions: []string{`.metadata.annotations["a.b/c"]`}},
		},
		side: {
			{JSONPaths: []string{`.spec.containers[?(@.name=="side")].image`}},
			{JSONPaths: []string{`.spec.containers[1]`}},
			{JSONPointers: []string{"/spec/containers/1/image"}},
			{JQPathExpressions: []string{`.spec.containers[] | select(.name | startswith("si"))`}},
		},
		pod: {{JSONPaths: []string{".absent.field"}, JSONPointers: []string{"/spec/containers/7"}, JQPathExpressions: []string{".absent[]?"}}},
	} {
		for _, rule := range rules {
			g, content := NewWithT(t), parse(t, pod)
			g.Expect(IgnoreRules(t.Context(), content, []workv1.IgnoreField{rule})).To(Succeed())
			g.Expect(Fill(content, parse(t, live))).To(Equal(parse(t, want)), "%+v", rule)
		}
	}
}

func TestCostlyAndBadRulesAreRefused(t *testing.T) {
	for want, rule := range map[string]workv1.IgnoreField{
		"reduce":             {JQPathExpressions: []string{`.[reduce range(60) as $i ("x"; . + .)]`}},
		`"x" * 1e9`:          {JQPathExpressions: []string{`.["x" * 1e9]`}},
		"def f":              {JQPathExpressions: []string{`def f: f; f`}},
		"not allowed":        {JQPathExpressions: []string{`.["\(.)\(.)"]`}},
		"more than a second": {JQPathExpressions: []string{strings.Repeat("(.,.,.,.)|", 40) + "empty"}},
		"10,000 fields":      {JQPathExpressions: []string{strings.Repeat("(.,.,.,.)|", 40) + ".spec"}},
		"recursive descent":  {JSONPaths: []string{"..*..*..*.x"}},
		"starts with /":      {JSONPointers: []string{"spec"}},
		"identity":           {JSONPaths: []string{".metadata"}},
	} {
		NewWithT(t).Expect(IgnoreRules(t.Context(), parse(t, pod), []workv1.IgnoreField{rule})).To(MatchError(ContainSubstring(want)))
	}
}

func FuzzIgnoreRules(f *testing.F) {
	for _, seed := range []string{".spec.containers[*].image", "/spec/containers/0", `.spec.containers[] | select(.name == "main")`, "..name", ".spec.containers[0:1]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		one := []string{expression}
		for _, rule := range []workv1.IgnoreField{{JSONPaths: one}, {JSONPointers: one}, {JQPathExpressions: one}} {
			content := parse(t, pod)
			if IgnoreRules(context.Background(), content, []workv1.IgnoreField{rule}) == nil {
				NewWithT(t).Expect(Fill(content, parse(t, pod))).To(Equal(parse(t, pod)))
			}
		}
	})
}

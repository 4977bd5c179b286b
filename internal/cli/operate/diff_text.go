package operate

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/yaml"
)

type manifestText struct {
	yaml string
	// kept is set if the object stays on the cluster when it leaves the work.
	kept bool
}

func keeps(option *workv1.DeleteOption, object *unstructured.Unstructured) bool {
	if option == nil || option.SelectivelyOrphan == nil {
		return false
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind()) // as the kinds do when they render
	return slices.Contains(option.SelectivelyOrphan.OrphaningRules,
		workv1.OrphaningRule{Group: resource.Group, Resource: resource.Resource, Namespace: object.GetNamespace(), Name: object.GetName()})
}

// manifestTexts gives each manifest as YAML, by the name of its object.
func manifestTexts(works []workv1.ManifestWorkSpec) (map[string]manifestText, error) {
	texts := map[string]manifestText{}
	for _, work := range works {
		for _, manifest := range work.Workload.Manifests {
			encoded, err := json.Marshal(manifest)
			if err != nil {
				return nil, err
			}
			object := &unstructured.Unstructured{}
			if err := object.UnmarshalJSON(encoded); err != nil {
				return nil, err
			}
			// Muster's works name a Secret's data and never hold it, but someone else may have edited one.
			for _, field := range []string{"data", "stringData"} {
				if _, found := object.Object[field]; found && object.GetKind() == "Secret" {
					object.Object[field] = "(masked)"
				}
			}
			text, err := yaml.Marshal(object.Object)
			if err != nil {
				return nil, err
			}
			texts[object.GetKind()+" "+strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")] = manifestText{string(text), keeps(work.DeleteOption, object)}
		}
	}
	return texts, nil
}

func diffManifests(before, after map[string]manifestText, keepAll bool) string {
	all := maps.Clone(before)
	maps.Copy(all, after)
	var diff strings.Builder
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if before[name].yaml == after[name].yaml {
			continue
		}
		diff.WriteString("@ " + name + "\n")
		switch _, wanted := after[name]; {
		case !wanted && (keepAll || before[name].kept):
			diff.WriteString("  (stays, and is no longer managed)\n")
			continue
		case !wanted:
			diff.WriteString("- (removed)\n")
			continue
		}
		old, next := slices.Collect(strings.Lines(before[name].yaml)), slices.Collect(strings.Lines(after[name].yaml))
		// Line numbers are left out: they would tell apart diffs that are the same to a reader.
		for i, hunk := range difflib.NewMatcher(old, next).GetGroupedOpCodes(2) {
			if i > 0 {
				diff.WriteString("  ...\n")
			}
			for _, edit := range hunk {
				if edit.Tag == 'e' {
					prefixLines(&diff, "  ", old[edit.I1:edit.I2])
				} else {
					prefixLines(&diff, "- ", old[edit.I1:edit.I2])
					prefixLines(&diff, "+ ", next[edit.J1:edit.J2])
				}
			}
		}
	}
	return cmp.Or(diff.String(), "  (the same manifests, delivered with other settings)\n")
}

func prefixLines(out *strings.Builder, prefix string, lines []string) {
	for _, line := range lines {
		out.WriteString(prefix + line)
	}
}

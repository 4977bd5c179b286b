package resource

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/hub/fleet"
)

const variablePrefix = "${CLUSTER_"

// variablePattern matches Muster's variables and no others, so the scripts in a bundle keep theirs. Its groups are
// the dollar sign that escapes the variable, a label's key, and :- with a default.
var variablePattern = regexp.MustCompile(`(\$?)\$\{CLUSTER_(?:NAME|LABEL:([-\w./]+)(:-[^}]*)?)\}`)

var errMissingLabel = errors.New("the cluster has no label")

// variables are those that a bundle uses.
type variables struct {
	clusterName bool
	labels      sets.Set[string]
}

// collect adds the variables in a parsed value, and reports whether it has any, be they escaped.
func (v *variables) collect(value any) (found bool) {
	eachText(value, func(text string) {
		if !strings.Contains(text, variablePrefix) {
			return
		}
		for _, match := range variablePattern.FindAllStringSubmatch(text, -1) {
			found = true
			switch escaped, key := match[1] != "", match[2]; {
			case escaped:
			case key == "":
				v.clusterName = true
			default:
				v.labels.Insert(strings.Clone(key))
			}
		}
	})
	return found
}

// labelValues is the same for two clusters only if they agree on the labels in use.
func (v *variables) labelValues(cluster *fleet.Cluster) string {
	var values strings.Builder
	for _, key := range slices.Sorted(maps.Keys(cluster.Labels)) {
		if v.labels.Has(key) {
			fmt.Fprintf(&values, "%q%q", key, cluster.Labels[key])
		}
	}
	return values.String()
}

// substitute replaces variables in the strings and keys of a parsed value, so what they hold is only ever text.
func substitute(value any, cluster *fleet.Cluster) (any, error) {
	switch value := value.(type) {
	case string:
		return expand(value, cluster)
	case []any:
		for i, item := range value {
			var err error
			if value[i], err = substitute(item, cluster); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		fields := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) { // so that the first error is always the same
			expanded, err := expand(key, cluster)
			if err != nil {
				return nil, err
			}
			if _, taken := fields[expanded]; taken {
				return nil, errors.New("two keys of one mapping are the same once their variables are replaced")
			}
			if fields[expanded], err = substitute(value[key], cluster); err != nil {
				return nil, err
			}
		}
		return fields, nil
	}
	return value, nil
}

func expand(text string, cluster *fleet.Cluster) (string, error) {
	if !strings.Contains(text, variablePrefix) {
		return text, nil
	}
	var missing string
	expanded := variablePattern.ReplaceAllStringFunc(text, func(variable string) string {
		match := variablePattern.FindStringSubmatch(variable)
		escaped, key := match[1] != "", match[2]
		fallback, hasFallback := strings.CutPrefix(match[3], ":-")
		value, found := cluster.Labels[key]
		switch {
		case escaped:
			return variable[1:]
		case key == "":
			return cluster.Name
		case !found && !hasFallback:
			missing = cmp.Or(missing, key)
		}
		return cmp.Or(value, fallback)
	})
	if missing != "" {
		return "", fmt.Errorf("%w %s", errMissingLabel, missing)
	}
	return expanded, nil
}

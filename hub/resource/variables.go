package resource

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"muster.dev/muster/hub/fleet"
)

const variablePrefix = "${CLUSTER_"

var (
	// variablePattern matches Muster's variables and no others, so the scripts in a bundle keep theirs. Its groups
	// are the dollar sign that escapes the variable, a label's key, and :- with a default.
	variablePattern = regexp.MustCompile(`(\$?)\$\{CLUSTER_(?:NAME|LABEL:([-\w./]+)(:-[^}]*)?)\}`)
	// variableStart matches the part of a variable that is the same in a string and in that string's JSON.
	variableStart = regexp.MustCompile(`\$\{CLUSTER_(?:NAME|LABEL:([-\w./]+))`)
)

var errMissingLabel = errors.New("the cluster has no label")

// variables are those that a bundle uses.
type variables struct {
	clusterName bool
	labels      []string
}

// collect adds the variables in an object's JSON, and reports whether it has any.
func (v *variables) collect(json []byte) bool {
	matches := variableStart.FindAllSubmatch(json, -1)
	for _, match := range matches {
		if key := string(match[1]); key == "" {
			v.clusterName = true
		} else if !slices.Contains(v.labels, key) {
			v.labels = append(v.labels, key)
		}
	}
	return len(matches) > 0
}

// labelValues is the same for two clusters only if they agree on the labels in use.
func (v *variables) labelValues(cluster *fleet.Cluster) string {
	var values strings.Builder
	for _, key := range v.labels {
		value, found := cluster.Labels[key]
		fmt.Fprintf(&values, "%t%q", found, value)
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

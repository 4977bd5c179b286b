package work

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/spoke/work/fields"
	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/target"
)

// podSpecs are the places where workloads keep their pod's spec.
var podSpecs = [][]any{{"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}}

// content decodes the manifest. Given conditions, it is content for an object that exists: the fields that
// rules with those conditions name are marked as ignored, and so are those that an update always preserves.
func (in *intent) content(ctx context.Context, conditions ...workv1.IgnoreFieldsCondition) (content map[string]any, ignores bool, err error) {
	if content, err = in.Object(); err != nil || len(conditions) == 0 {
		return content, false, err
	}
	rules := slices.DeleteFunc(slices.Clone(in.config.Apply.IgnoreFields), func(rule workv1.IgnoreField) bool {
		return !slices.Contains(conditions, rule.Condition)
	})
	if ignores = len(rules) > 0; ignores {
		err := fields.IgnoreRules(ctx, content, rules)
		if rule, is := errors.AsType[*fields.RuleError](err); is && in.IsSecret() {
			rule.Cause = errors.New("it cannot be followed")
		}
		if err != nil {
			return nil, false, err
		}
	}
	if in.PreserveReplicas {
		ignores = fields.Ignore(content, "spec", "replicas") || ignores
	}
	if in.PreserveResources {
		for _, podSpec := range podSpecs {
			fields.Visit(content, func(container map[string]any) {
				for _, bound := range []string{"requests", "limits"} {
					amounts := manifest.Child(manifest.Child(container, "resources"), bound)
					amounts["cpu"], amounts["memory"] = fields.Ignored{Fallback: amounts["cpu"]}, fields.Ignored{Fallback: amounts["memory"]}
				}
				ignores = true
			}, slices.Concat(podSpec, []any{"containers", fields.Each{}})...)
		}
	}
	// These templates are immutable, so labels that are injected later cannot reach them.
	var template []any
	switch in.GVK.GroupKind().String() {
	case "StatefulSet.apps":
		template = []any{"spec", "volumeClaimTemplates", fields.Each{}}
	case "Job.batch":
		template = []any{"spec", "template"}
	default:
		return content, ignores, nil
	}
	fields.Visit(content, func(template map[string]any) {
		manifest.Child(template, "metadata")["labels"], ignores = fields.Ignored{}, true
	}, template...)
	return content, ignores, nil
}

// updateContent is the content for an object that exists, with what is the cluster's to decide marked.
func (c *convergence) updateContent(ctx context.Context) (map[string]any, bool, error) {
	conditions := []workv1.IgnoreFieldsCondition{workv1.IgnoreFieldsConditionOnSpokePresent}
	if c.live.appliedBy(c.manager()).hash == c.hash {
		conditions = append(conditions, workv1.IgnoreFieldsConditionOnSpokeChange)
	}
	content, ignores, err := c.content(ctx, conditions...)
	if err != nil {
		return nil, false, err
	}
	if _, scales := replicasOf(content); scales && c.ref.Namespace != "" {
		if c.live == nil {
			return content, true, nil // the caller has yet to find out whether there is an object to adopt
		}
		if c.autoscaled, err = c.isAutoscaled(ctx); err != nil {
			return nil, false, err
		}
		ignores = c.autoscaled && fields.Ignore(content, "spec", "replicas") || ignores
	}
	return content, ignores, nil
}

func replicasOf(object map[string]any) (replicas int64, found bool) {
	replicas, found, _ = unstructured.NestedInt64(object, "spec", "replicas")
	return replicas, found
}

func (c *convergence) isAutoscaled(ctx context.Context) (bool, error) {
	canonical, err := canonicalKinds(c.state.equivalences)
	if err != nil {
		return false, err
	}
	autoscalers := c.applier.autoscalers.Hold(ctx, c.work, target.Selection{Namespace: c.ref.Namespace})
	if err := filled(ctx, autoscalers); err != nil {
		return false, fmt.Errorf("looking for its autoscaler: %w", err)
	}
	kind := canonical(metav1.GroupKind(c.GVK.GroupKind()))
	return slices.ContainsFunc(autoscalers.List(), func(t *scaleTarget) bool { return t.name == c.ref.Name && canonical(t.kind) == kind }), nil
}

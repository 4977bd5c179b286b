package manifest

import (
	"slices"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"
)

// Config is what a work's manifestConfigs say about one object.
type Config struct {
	// Strategy says whether to update at all, and Apply how: Update is a forced apply.
	Strategy   workv1.UpdateStrategyType
	Apply      workv1.ServerSideApplyConfig
	Feedback   []workv1.FeedbackRule
	Conditions []workv1.ConditionRule
}

// ConfigFor takes each setting from the first option that matches the object and has it.
func ConfigFor(options []workv1.ManifestConfigOption, id workv1.ResourceIdentifier) Config {
	config := Config{Strategy: workv1.UpdateStrategyTypeUpdate, Apply: workv1.ServerSideApplyConfig{Force: true}}
	for _, option := range slices.Backward(options) {
		picks := option.ResourceIdentifier
		if picks.Group != id.Group || picks.Resource != id.Resource || !matches(picks.Namespace, id.Namespace) || !matches(picks.Name, id.Name) {
			continue
		}
		if strategy := option.UpdateStrategy; strategy != nil {
			config.Strategy, config.Apply = strategy.Type, workv1.ServerSideApplyConfig{Force: strategy.Type != workv1.UpdateStrategyTypeServerSideApply}
			if !config.Apply.Force && strategy.ServerSideApply != nil {
				config.Apply = *strategy.ServerSideApply
			}
		}
		if len(option.FeedbackRules) > 0 {
			config.Feedback = option.FeedbackRules
		}
		if len(option.ConditionRules) > 0 {
			config.Conditions = option.ConditionRules
		}
	}
	if config.Apply.FieldManager == "" {
		config.Apply.FieldManager = workv1.DefaultFieldManager
	}
	return config
}

// matches compares text with a pattern in which * stands for anything.
func matches(pattern, text string) bool {
	head, pattern, wild := strings.Cut(pattern, "*")
	text, found := strings.CutPrefix(text, head)
	if !wild || !found {
		return found && text == ""
	}
	for {
		head, pattern, wild = strings.Cut(pattern, "*")
		if !wild {
			return strings.HasSuffix(text, head)
		}
		if _, text, found = strings.Cut(text, head); !found {
			return false
		}
	}
}

// Orphans says whether a delete option leaves an object in place.
func Orphans(option *workv1.DeleteOption, id workv1.ResourceIdentifier) bool {
	if option == nil {
		return false
	}
	if option.PropagationPolicy == workv1.DeletePropagationPolicyTypeSelectivelyOrphan && option.SelectivelyOrphan != nil {
		return slices.Contains(option.SelectivelyOrphan.OrphaningRules, workv1.OrphaningRule(id))
	}
	return option.PropagationPolicy == workv1.DeletePropagationPolicyTypeOrphan
}

package consul

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"muster.dev/muster/api/grant"
)

// sealed ends the role name of a rule whose logins are being ended. No role has such a name, so the rule admits
// nobody meanwhile, and an agent that was killed halfway finds in Consul what is left to do.
const sealed = "___revoking"

// Rule is a binding rule that gives one of this cluster's roles through one of its auth methods.
type Rule struct {
	Description, Selector string
	// Role and Method are the names of spoke objects.
	Role, Method string
	// MethodID changes when the method is created anew, which loses its rules.
	MethodID string
}

// EnsureRule makes this the owner's only binding rule, and returns the ID to record, also after an error.
// If an earlier rule admitted someone whom this one might not, its logins are ended.
func (s *Session) EnsureRule(ctx context.Context, owner Owner, rule Rule) (string, error) {
	want := api.ACLBindingRule{
		Description: s.mark(owner.Key, rule.Description), Selector: rule.Selector,
		AuthMethod: Name(s.cluster, rule.Method), BindType: api.BindingRuleBindTypeRole, BindName: Name(s.cluster, rule.Role),
	}
	return s.settle(owner, digestOf(rule), func(isNew bool) (header, error) {
		// Rules can only be found by listing them all, so the last pass serves for the two common cases: a new
		// binding, and an agent that has just started.
		existing := s.takeListedRules(owner.Key)
		if len(existing) == 1 && existing[0].ID == owner.ID && sameRule(existing[0], &want) {
			return ruleHeader(existing[0]), nil
		}
		if !isNew || len(existing) > 0 {
			var err error
			if existing, err = s.rulesOf(ctx, owner); err != nil {
				return header{}, err
			}
		}
		return s.replaceRules(ctx, existing, want)
	})
}

func (s *Session) replaceRules(ctx context.Context, existing []*api.ACLBindingRule, want api.ACLBindingRule) (header, error) {
	var kept *api.ACLBindingRule
	for _, rule := range existing {
		stillAdmitted := rule.AuthMethod == want.AuthMethod && rule.BindName == want.BindName && grant.Covers(want.Selector, rule.Selector)
		if !stillAdmitted {
			if err := s.endLogins(ctx, rule); err != nil {
				return header{}, err
			}
		}
		if kept == nil && rule.AuthMethod == want.AuthMethod { // a rule cannot move to another method
			kept = rule
		} else if _, err := s.acl.BindingRuleDelete(rule.ID, writing(ctx)); err != nil {
			return header{}, err
		}
	}
	write := s.acl.BindingRuleCreate
	if kept != nil {
		if sameRule(kept, &want) {
			return ruleHeader(kept), nil
		}
		write, want.ID = s.acl.BindingRuleUpdate, kept.ID
	}
	stored, _, err := write(&want, writing(ctx))
	if err != nil {
		return header{}, err
	}
	log.FromContext(ctx).V(1).Info("Wrote to Consul", "binding rule", stored.ID)
	if !sameRule(stored, &want) {
		return header{}, failure(ReasonRejected, "Consul did not keep the binding rule as it was written")
	}
	return ruleHeader(stored), nil
}

func (s *Session) removeRules(ctx context.Context, owner Owner) error {
	s.takeListedRules(owner.Key)
	rules, err := s.rulesOf(ctx, owner)
	if err != nil {
		return err
	}
	for _, rule := range rules {
		if err := s.endLogins(ctx, rule); err != nil {
			return err
		}
		if _, err := s.acl.BindingRuleDelete(rule.ID, writing(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// endLogins seals a rule, and deletes the tokens that its auth method issued with its role. Consul does not
// record which rule or subject a token came from.
func (s *Session) endLogins(ctx context.Context, rule *api.ACLBindingRule) error {
	role, isSealed := strings.CutSuffix(rule.BindName, sealed)
	if !isSealed {
		rule.BindType, rule.BindName, rule.BindVars = api.BindingRuleBindTypeRole, role+sealed, nil
		if _, _, err := s.acl.BindingRuleUpdate(rule, writing(ctx)); err != nil {
			return err
		}
	}
	existing, _, err := roles.find(ctx, s, role, "")
	if err != nil || existing == nil { // tokens link to a role by ID, and lose it for good with the role
		return err
	}
	return s.deleteLogins(ctx, rule.AuthMethod, api.ACLTokenFilterOptions{Role: existing.id})
}

// deleteLogins deletes those of the filtered tokens that an auth method issued.
//
// Consul's own filter by method will not do. A login may spell the method in any case, its token keeps that
// spelling, and the filter finds only one.
func (s *Session) deleteLogins(ctx context.Context, method string, filter api.ACLTokenFilterOptions) error {
	tokens, _, err := s.acl.TokenListFiltered(filter, reading(ctx))
	if err != nil {
		return err
	}
	tokens = slices.DeleteFunc(tokens, func(token *api.ACLTokenListEntry) bool { return !strings.EqualFold(token.AuthMethod, method) })
	for _, token := range tokens {
		if _, err := s.acl.TokenDelete(token.AccessorID, writing(ctx)); err != nil {
			return err
		}
	}
	if len(tokens) > 0 {
		log.FromContext(ctx).Info("Ended Consul logins", "authMethod", method, "count", len(tokens))
	}
	return nil
}

func (s *Session) rulesOf(ctx context.Context, owner Owner) ([]*api.ACLBindingRule, error) {
	rules, _, err := s.acl.BindingRuleList("", reading(ctx))
	return slices.DeleteFunc(rules, func(rule *api.ACLBindingRule) bool { return !s.owns(owner, ruleHeader(rule)) }), err
}

func (s *Session) takeListedRules(key Key) []*api.ACLBindingRule {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	rules := s.listedRules[key]
	delete(s.listedRules, key)
	return rules
}

func ruleHeader(r *api.ACLBindingRule) header {
	return header{id: r.ID, description: r.Description, version: fmt.Sprint(r.ID, r.ModifyIndex)}
}

func sameRule(a, b *api.ACLBindingRule) bool {
	return a.Description == b.Description && a.AuthMethod == b.AuthMethod && a.Selector == b.Selector &&
		a.BindType == b.BindType && a.BindName == b.BindName
}

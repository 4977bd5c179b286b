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
	return s.settle(owner, digestOf(rule), func(last attempt) (header, error) {
		// An agent that has just started takes its first pass as the read-back. Later, a list may predate a write.
		listed := s.takeListedRules(owner.Key)
		if last == untried && len(listed) == 1 && listed[0].ID == owner.ID && sameRule(listed[0], &want) {
			return ruleHeader(listed[0]), nil
		}
		existing, err := s.rulesOf(ctx, owner, last, listed)
		if err != nil {
			return header{}, err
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

func (s *Session) removeRules(ctx context.Context, owner Owner, last attempt) error {
	rules, err := s.rulesOf(ctx, owner, last, s.takeListedRules(owner.Key))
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
	existing, _, err := s.acl.RoleReadByName(role, reading(ctx))
	if err != nil || existing == nil { // tokens link to a role by ID, and lose it for good with the role
		return err
	}
	return s.deleteLogins(ctx, rule.AuthMethod, api.ACLTokenFilterOptions{Role: existing.ID})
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

// rulesOf reads the owner's rules by the IDs that it recorded and that the last pass listed. Rules have no names, so
// when those IDs may not be the whole truth it takes a list of everyone's.
func (s *Session) rulesOf(ctx context.Context, owner Owner, last attempt, listed []*api.ACLBindingRule) ([]*api.ACLBindingRule, error) {
	if last == unsettled || last == settled && owner.ID == "" {
		return s.searchRules(ctx, owner)
	}
	ids := each(listed, func(rule *api.ACLBindingRule) string { return rule.ID })
	if owner.ID != "" {
		ids = append(ids, owner.ID)
	}
	var rules []*api.ACLBindingRule
	for _, id := range set(ids) {
		rule, _, err := s.acl.BindingRuleRead(id, reading(ctx))
		if err != nil {
			return nil, err
		}
		if rule == nil || !s.owns(owner, ruleHeader(rule)) { // as after a restore, which may have brought another
			return s.searchRules(ctx, owner)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func (s *Session) searchRules(ctx context.Context, owner Owner) ([]*api.ACLBindingRule, error) {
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

package consul

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"
)

// EnsurePolicy makes the owner's policy as wanted, and returns the ID to record, also after an error.
func (s *Session) EnsurePolicy(ctx context.Context, owner Owner, want api.ACLPolicy) (string, error) {
	want.Name, want.Description = Name(s.cluster, owner.Name), s.mark(owner.Key, want.Description)
	return policies.ensure(ctx, s, owner, &want)
}

// EnsureRole does the same for a role, which links its policies by ID.
func (s *Session) EnsureRole(ctx context.Context, owner Owner, want api.ACLRole) (string, error) {
	want.Name, want.Description = Name(s.cluster, owner.Name), s.mark(owner.Key, want.Description)
	return roles.ensure(ctx, s, owner, &want)
}

// EnsureMethod does the same for an auth method. It updates in place, so logins survive, and no error shows the
// given secrets.
func (s *Session) EnsureMethod(ctx context.Context, owner Owner, want api.ACLAuthMethod, secrets []string) (string, error) {
	want.Name, want.Description = Name(s.cluster, owner.Name), s.mark(owner.Key, want.Description)
	return methods.ensure(ctx, s, owner, &want, secrets...)
}

// removeMethod also deletes the tokens that Consul misses, because their logins spelled the method in another case.
func (s *Session) removeMethod(ctx context.Context, owner Owner) error {
	if gone, err := methods.remove(ctx, s, owner); !gone {
		return err
	}
	return s.deleteLogins(ctx, Name(s.cluster, owner.Name), api.ACLTokenFilterOptions{})
}

// MethodConfig returns the config of the owner's auth method, or nil if it has none.
func (s *Session) MethodConfig(ctx context.Context, owner Owner) (map[string]any, error) {
	existing, method, err := methods.find(ctx, s, Name(s.cluster, owner.Name), owner.ID)
	if err != nil || method == nil || !s.owns(owner, *existing) {
		return nil, s.report(err)
	}
	return method.Config, nil
}

var policies = named[api.ACLPolicy]{
	noun: "policy", refusesDuplicates: true,
	header: func(p *api.ACLPolicy) header {
		return header{p.ID, p.Name, p.Description, fmt.Sprint(p.ID, p.ModifyIndex, string(p.Hash))}
	},
	content: func(p *api.ACLPolicy) digest {
		return digestOf(strings.ToLower(p.Name), p.Description, p.Rules, set(p.Datacenters))
	},
	list: func(ctx context.Context, acl *api.ACL) ([]header, error) {
		listed, _, err := acl.PolicyList(reading(ctx))
		return each(listed, func(p *api.ACLPolicyListEntry) header {
			return header{p.ID, p.Name, p.Description, fmt.Sprint(p.ID, p.ModifyIndex, string(p.Hash))}
		}), err
	},
	read:   (*api.ACL).PolicyReadByName,
	create: (*api.ACL).PolicyCreate,
	update: func(acl *api.ACL, existing header, want api.ACLPolicy, options *api.WriteOptions) (*api.ACLPolicy, *api.WriteMeta, error) {
		want.ID, want.Name = existing.id, existing.spelling(want.Name)
		return acl.PolicyUpdate(&want, options)
	},
	delete: func(acl *api.ACL, existing header, options *api.WriteOptions) (*api.WriteMeta, error) {
		return acl.PolicyDelete(existing.id, options)
	},
}

var roles = named[api.ACLRole]{
	noun: "role", refusesDuplicates: true,
	header: roleHeader,
	content: func(r *api.ACLRole) digest {
		services := each(r.ServiceIdentities, func(i *api.ACLServiceIdentity) string { return fmt.Sprintf("%q%q", i.ServiceName, set(i.Datacenters)) })
		nodes := each(r.NodeIdentities, func(i *api.ACLNodeIdentity) string { return fmt.Sprintf("%q", *i) })
		return digestOf(strings.ToLower(r.Name), r.Description, policyIDs(r), set(services), set(nodes), len(r.TemplatedPolicies))
	},
	list: func(ctx context.Context, acl *api.ACL) ([]header, error) {
		listed, _, err := acl.RoleList(reading(ctx))
		return each(listed, roleHeader), err
	},
	read:   (*api.ACL).RoleReadByName,
	create: (*api.ACL).RoleCreate,
	update: func(acl *api.ACL, existing header, want api.ACLRole, options *api.WriteOptions) (*api.ACLRole, *api.WriteMeta, error) {
		want.ID, want.Name = existing.id, existing.spelling(want.Name)
		return acl.RoleUpdate(&want, options)
	},
	delete: func(acl *api.ACL, existing header, options *api.WriteOptions) (*api.WriteMeta, error) {
		return acl.RoleDelete(existing.id, options)
	},
}

// roleHeader counts the links into the version: deleting a policy drops it from a role without changing its index.
func roleHeader(r *api.ACLRole) header {
	return header{r.ID, r.Name, r.Description, fmt.Sprint(r.ID, r.ModifyIndex, string(r.Hash), policyIDs(r))}
}

func policyIDs(r *api.ACLRole) []string {
	return set(each(r.Policies, func(link *api.ACLLink) string { return link.ID }))
}

var methods = named[api.ACLAuthMethod]{
	noun: "auth method",
	header: func(m *api.ACLAuthMethod) header {
		return methodHeader(m.Name, m.Description, m.CreateIndex, m.ModifyIndex)
	},
	content: func(m *api.ACLAuthMethod) digest {
		config := m.Config
		if len(config) == 0 {
			config = nil
		}
		return digestOf(m.Description, m.Type, m.DisplayName, m.MaxTokenTTL, m.TokenLocality, config, len(m.NamespaceRules))
	},
	list: func(ctx context.Context, acl *api.ACL) ([]header, error) {
		listed, _, err := acl.AuthMethodList(reading(ctx))
		return each(listed, func(m *api.ACLAuthMethodListEntry) header {
			return methodHeader(m.Name, m.Description, m.CreateIndex, m.ModifyIndex)
		}), err
	},
	read:   (*api.ACL).AuthMethodRead,
	create: (*api.ACL).AuthMethodCreate,
	update: func(acl *api.ACL, _ header, want api.ACLAuthMethod, options *api.WriteOptions) (*api.ACLAuthMethod, *api.WriteMeta, error) {
		return acl.AuthMethodUpdate(&want, options)
	},
	delete: func(acl *api.ACL, existing header, options *api.WriteOptions) (*api.WriteMeta, error) {
		return acl.AuthMethodDelete(existing.name, options)
	},
}

func methodHeader(name, description string, createIndex, modifyIndex uint64) header {
	return header{strconv.FormatUint(createIndex, 10), name, description, fmt.Sprint(createIndex, modifyIndex)}
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// set is a list as Consul may store it: in another order, and without repeats.
func set(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

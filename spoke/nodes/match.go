package nodes

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodes/plan"
)

const (
	byProviderID = "spec.providerID"
	byNodeName   = "spec.nodeName"
)

// matcher pairs nodes with registrations through the cache's indexes. What it returns shares memory with the cache.
type matcher struct {
	cache client.Reader
}

func newMatcher(ctx context.Context, c cache.Cache) (matcher, error) {
	return matcher{cache: c}, errors.Join(
		index(ctx, c, &corev1.Node{}, byProviderID, func(node *corev1.Node) string { return node.Spec.ProviderID }),
		index(ctx, c, &spokev1.NodeRegistration{}, byProviderID, func(r *spokev1.NodeRegistration) string { return r.Spec.ProviderID }),
		index(ctx, c, &spokev1.NodeRegistration{}, byNodeName, func(r *spokev1.NodeRegistration) string { return r.Spec.NodeName }),
	)
}

func index[T client.Object](ctx context.Context, c cache.Cache, kind T, name string, value func(T) string) error {
	return c.IndexField(ctx, kind, name, func(object client.Object) []string {
		if v := value(object.(T)); v != "" {
			return []string{v}
		}
		return nil
	})
}

func (m matcher) list(ctx context.Context, list client.ObjectList, index, value string) error {
	if value == "" {
		return nil
	}
	return m.cache.List(ctx, list, client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
}

// nodes names the nodes that a registration matches: those with its provider ID, or else the one with its name.
func (m matcher) nodes(ctx context.Context, registration *spokev1.NodeRegistration) ([]string, error) {
	var nodes corev1.NodeList
	if err := m.list(ctx, &nodes, byProviderID, registration.Spec.ProviderID); err != nil {
		return nil, err
	}
	var names []string
	for i := range nodes.Items {
		names = append(names, nodes.Items[i].Name)
	}
	if name := registration.Spec.NodeName; len(names) == 0 && name != "" {
		if err := m.cache.Get(ctx, client.ObjectKey{Name: name}, &corev1.Node{}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return []string{name}, nil
	}
	slices.Sort(names)
	return names, nil
}

// naming returns, oldest first, the registrations that give a node's provider ID or name.
func (m matcher) naming(ctx context.Context, node *corev1.Node) ([]spokev1.NodeRegistration, error) {
	var byID, byName spokev1.NodeRegistrationList
	err := errors.Join(m.list(ctx, &byID, byProviderID, node.Spec.ProviderID), m.list(ctx, &byName, byNodeName, node.Name))
	all := slices.Concat(byID.Items, byName.Items)
	slices.SortFunc(all, func(a, b spokev1.NodeRegistration) int { return plan.OldestFirst(&a, &b) })
	return slices.CompactFunc(all, func(a, b spokev1.NodeRegistration) bool { return a.Name == b.Name }), err
}

// candidates returns the registrations that match a node.
func (m matcher) candidates(ctx context.Context, node *corev1.Node) ([]plan.Candidate, error) {
	registrations, err := m.naming(ctx, node)
	if err != nil {
		return nil, err
	}
	var candidates []plan.Candidate
	for i := range registrations {
		matches, err := m.nodes(ctx, &registrations[i])
		if err != nil {
			return nil, err
		}
		if slices.Contains(matches, node.Name) {
			candidates = append(candidates, plan.Candidate{NodeRegistration: &registrations[i], Matches: matches})
		}
	}
	return candidates, nil
}

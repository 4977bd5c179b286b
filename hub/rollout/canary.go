package rollout

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
)

func (p *Policy) hasCanaries() bool { return p.canaries != nil || p.everyKernel }

// pickCanaries returns the clusters that must pass before any other starts. If canaries are asked for and it
// returns none, nothing may start.
func (p *Policy) pickCanaries(members []*Member) sets.Set[*Member] {
	picked, kernels := sets.New[*Member](), sets.New[string]()
	pick := func(m *Member) {
		picked.Insert(m)
		for _, kernel := range m.Cluster.Kernels {
			kernels.Insert(kernel.Release)
		}
	}

	var substitutes []*Member
	var anyNamed bool
	for _, m := range members {
		// Without the agent a cluster looks Ready whatever happens on its nodes.
		if !m.Cluster.HasAgent() {
			continue
		}
		named := p.canaries != nil && p.canaries.Matches(labels.Set(m.Cluster.Labels))
		anyNamed = anyNamed || named
		switch {
		case m.Stage == Deferred, m.Stage == Unaffected && m.State != hubv1.StateReady:
		case named:
			pick(m)
		case p.everyKernel && m.Stage != Unaffected:
			substitutes = append(substitutes, m)
		}
	}
	if anyNamed && len(picked) == 0 {
		return nil
	}

	// A cluster that the revision leaves alone vouches for no kernel.
	kernels.Clear()
	for m := range picked {
		if m.Stage != Unaffected {
			pick(m)
		}
	}
	// Those that went first stay the canaries, whoever joins or returns later.
	slices.SortFunc(substitutes, func(a, b *Member) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.UpdatedAt.Compare(b.UpdatedAt), cmp.Compare(a.Cluster.Name, b.Cluster.Name))
	})
	for _, m := range substitutes {
		covered := len(picked) > 0
		for _, kernel := range m.Cluster.Kernels {
			covered = covered && kernels.Has(kernel.Release)
		}
		if !covered {
			pick(m)
		}
	}
	return picked
}

func rank(m *Member) int { return slices.Index([]Stage{Updated, Due, Preparing}, m.Stage) }

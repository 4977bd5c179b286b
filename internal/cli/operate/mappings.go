package operate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/hub/fleet"
)

// mapping is what one module has for one kernel on some clusters. Overrides can give a module several.
type mapping struct {
	Module   string   `json:"module"`
	Clusters []string `json:"clusters"`
	Image    string   `json:"image,omitempty"`
	// Note says more about the image, and Problem why the kernel would go without the module.
	Note    string `json:"note,omitempty"`
	Problem string `json:"problem,omitempty"`

	spec     *kmmv1.ModuleSpec
	resolved *kmmv1.Resolved
}

// modules returns every module, and in order of name the clusters that a label selector picks.
func (h *hub) modules(ctx context.Context, selector string) ([]*delivery.Finding, []*fleet.Cluster, error) {
	wanted, err := labels.Parse(selector)
	if err != nil {
		return nil, nil, fmt.Errorf("--selector: %w", err)
	}
	objects, err := h.list(ctx, moduleKind)
	if err != nil {
		return nil, nil, err
	}
	surveyor, err := h.surveyor(ctx, "")
	if err != nil {
		return nil, nil, err
	}
	surveyor.SelectionOnly = true
	findings, err := surveyor.Survey(ctx, objects)
	if err != nil {
		return nil, nil, err
	}
	clusters := slices.DeleteFunc(surveyor.Fleet.Clusters(), func(c *fleet.Cluster) bool { return !wanted.Matches(labels.Set(c.Labels)) })
	if len(clusters) == 0 && selector != "" {
		return nil, nil, fmt.Errorf("no cluster matches %q", selector)
	}
	slices.SortFunc(clusters, func(a, b *fleet.Cluster) int { return strings.Compare(a.Name, b.Name) })
	return findings, clusters, nil
}

// mappings resolves a kernel for each module, on those of the clusters that it selects.
func mappings(modules []*delivery.Finding, clusters []*fleet.Cluster, release string) []*mapping {
	all := []*mapping{}
	for _, f := range modules {
		byVariant, byOutcome := map[hubv1.Object]*mapping{}, map[[2]string]*mapping{}
		for _, cluster := range clusters {
			at, found := slices.BinarySearchFunc(f.Clusters, cluster.Name, func(s delivery.Standing, name string) int {
				return strings.Compare(s.Cluster, name)
			})
			if !found || !f.Clusters[at].Selected {
				continue
			}
			var variant hubv1.Object
			if f.Revision != nil {
				variant, _ = f.Revision.For(cluster) // nil if it is invalid
			}
			if byVariant[variant] == nil {
				m := resolve(f.Key.Name, variant, release)
				if outcome := [2]string{m.Image, m.Problem}; byOutcome[outcome] == nil {
					byOutcome[outcome], all = m, append(all, m)
				}
				byVariant[variant] = byOutcome[[2]string{m.Image, m.Problem}]
			}
			byVariant[variant].Clusters = append(byVariant[variant].Clusters, cluster.Name)
		}
	}
	return all
}

func resolve(name string, variant hubv1.Object, release string) *mapping {
	m := &mapping{Module: name}
	module, valid := variant.(*kmmhubv1.ManagedClusterModule)
	if !valid {
		m.Problem = "invalid spec"
		return m
	}
	if m.spec = &module.Spec.ModuleSpec; m.spec.ModuleLoader == nil {
		m.Note = "loads no kernel module"
		return m
	}
	mapper, err := kmmv1.NewMapper(module.Spec.SpokeNamespace, name, &m.spec.ModuleLoader.Container)
	if err == nil {
		m.resolved, err = mapper.Resolve(release)
	}
	switch {
	case err != nil:
		m.Problem = err.Error()
	case m.resolved == nil:
		m.Problem = "no mapping"
	default:
		m.Image = m.resolved.Image
	}
	return m
}

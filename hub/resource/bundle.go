package resource

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/hub/kind"
)

// bundle packs one cluster's objects into works.
func (c *compiled) bundle(objects []*object) (*kind.Bundle, error) {
	bundle := &kind.Bundle{Annotations: c.annotations, Secrets: map[string]map[string][]byte{}}
	byIdentity := make(map[identity]*object, len(objects))
	bytes := 0
	for _, o := range objects {
		if first := byIdentity[o.identity]; first != nil {
			return nil, fmt.Errorf("%s is given twice: in %s, and in %s", o.identity, first.origin, o.origin)
		}
		byIdentity[o.identity] = o
		bytes += o.bytes()
		if o.secret != nil {
			bundle.Secrets[o.secret.name] = o.secret.data
		}
	}
	if bytes > MaxBytes {
		return nil, errTooLarge
	}
	for _, part := range split(objects) {
		bundle.Works = append(bundle.Works, work(part))
	}
	// A klusterlet would prune an object that moves between parts, and knows no references, classes or equivalences.
	bundle.NeedsAgent = len(bundle.Works) > 1 || len(bundle.Secrets) > 0 || len(bundle.Annotations) > 0
	for _, o := range objects {
		bundle.NeedsAgent = bundle.NeedsAgent || o.needsAgent || fightsAutoscaler(o, byIdentity)
	}
	return bundle, nil
}

// fightsAutoscaler reports whether a klusterlet would keep undoing what this object scales.
func fightsAutoscaler(o *object, objects map[identity]*object) bool {
	if o.scales == nil {
		return false
	}
	target := objects[*o.scales]
	return target != nil && target.setsReplicas && !target.createOnly
}

// work says in OCM's terms as much as OCM can say. The agent reads the manifests' annotations besides.
func work(objects []*object) workv1.ManifestWorkSpec {
	var (
		spec       workv1.ManifestWorkSpec
		byResource []workv1.ManifestConfigOption
		kept       []workv1.OrphaningRule
		seen       = sets.New[workv1.ResourceIdentifier]()
	)
	for _, o := range objects {
		spec.Workload.Manifests = append(spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: o.json}})
		one := workv1.ResourceIdentifier{Group: o.kind.Group, Resource: o.resource.plural, Namespace: o.namespace, Name: o.identity.name}
		if o.createOnly {
			spec.ManifestConfigs = append(spec.ManifestConfigs, workv1.ManifestConfigOption{
				ResourceIdentifier: one, UpdateStrategy: &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeCreateOnly},
			})
		}
		if o.keep {
			kept = append(kept, workv1.OrphaningRule(one))
		}
		// A klusterlet may not patch CRDs, so they are left to its default strategy, Update.
		all := workv1.ResourceIdentifier{Group: one.Group, Resource: one.Resource, Namespace: "*", Name: "*"}
		if o.kind != crdKind && !seen.Has(all) {
			seen.Insert(all)
			byResource = append(byResource, workv1.ManifestConfigOption{ResourceIdentifier: all, UpdateStrategy: kind.ServerSideApply()})
		}
	}
	spec.ManifestConfigs = append(spec.ManifestConfigs, byResource...) // last, because the first match wins
	if len(kept) > 0 {
		spec.DeleteOption = &workv1.DeleteOption{
			PropagationPolicy: workv1.DeletePropagationPolicyTypeSelectivelyOrphan,
			SelectivelyOrphan: &workv1.SelectivelyOrphan{OrphaningRules: kept},
		}
	}
	return spec
}

package resource

import (
	"cmp"
	"hash/fnv"
	"math/rand/v2"
	"slices"
)

// The limits of one work.
const (
	// maxWorkBytes leaves room under OCM's 512,000 for the few bytes that it adds to each manifest.
	maxWorkBytes = 500_000
	// maxWorkObjects keeps the work's status, which has about 1 KB for each, well within what etcd stores.
	maxWorkObjects = 500
	// fillPercent is how full the works of a split bundle are on average. The slack lets nearly every object have
	// the work that it prefers.
	fillPercent = 75
)

// part is the objects of one work.
type part struct {
	objects []*object
	bytes   int
}

func (p *part) fits(o *object) bool {
	return p.bytes+len(o.json) <= maxWorkBytes && len(p.objects) < maxWorkObjects
}

// split divides objects among works, whatever their order. Each goes to the work that it ranks highest among those
// with room (rendezvous hashing), so a change to the bundle moves few of the others to another work.
func split(objects []*object) [][]*object {
	bytes := 0
	for _, o := range objects {
		bytes += len(o.json)
	}
	count := 1
	if bytes > maxWorkBytes || len(objects) > maxWorkObjects {
		count += max(bytes*100/fillPercent/maxWorkBytes, len(objects)*100/fillPercent/maxWorkObjects)
	}
	parts := make([]part, count)
	largestFirst := slices.SortedFunc(slices.Values(objects), func(a, b *object) int {
		return cmp.Or(cmp.Compare(len(b.json), len(a.json)), compareIdentities(a, b))
	})
	for _, o := range largestFirst {
		chosen := preferredPart(o, parts)
		if chosen == len(parts) {
			parts = append(parts, part{}) //nolint:makezero // the parts before it are in use
		}
		parts[chosen].objects = append(parts[chosen].objects, o)
		parts[chosen].bytes += len(o.json)
	}
	var works [][]*object
	for _, part := range parts {
		if len(part.objects) > 0 {
			slices.SortFunc(part.objects, compareIdentities)
			works = append(works, part.objects)
		}
	}
	return works
}

// preferredPart returns len(parts) if none has room.
func preferredPart(o *object, parts []part) int {
	hash := fnv.New64a()
	hash.Write([]byte(o.identity.String()))
	ranks := rand.NewPCG(hash.Sum64(), hash.Sum64()) // a specified sequence, the same in every release
	chosen, best := len(parts), uint64(0)
	for i := range parts {
		if rank := ranks.Uint64(); rank >= best && parts[i].fits(o) {
			chosen, best = i, rank
		}
	}
	return chosen
}

// compareIdentities puts Namespaces and CRDs first, for a klusterlet too old to order manifests itself.
func compareIdentities(a, b *object) int {
	x, y := &a.identity, &b.identity
	return cmp.Or(
		cmp.Compare(x.stage(), y.stage()), cmp.Compare(x.kind.Group, y.kind.Group), cmp.Compare(x.kind.Kind, y.kind.Kind),
		cmp.Compare(x.namespace, y.namespace), cmp.Compare(x.name, y.name),
	)
}

func (id *identity) stage() int {
	if id.kind == crdKind || id.kind == namespaceKind {
		return 0
	}
	return 1
}

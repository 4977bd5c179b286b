package delivery

import (
	"slices"

	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/render"
)

// holdings sorts a slot's works by the part that each plays.
type holdings struct {
	// first is the work whose record speaks for the slot: the bundle's first part, or failing that a stray.
	first *Work
	// parts are those of the first's bundle, in the cluster's work namespace.
	parts []*Work
	// whole is set if every part is there, just as the hub wrote it.
	whole bool
	// surplus are parts of a larger bundle that came before, and strays are in an earlier work namespace.
	surplus, strays []*Work
	// leaving is a work in the cluster's work namespace that is being deleted.
	leaving *Work
}

func (o *object) holdings(s *slot, cluster *fleet.Cluster) holdings {
	var h holdings
	namespace := cluster.WorkNamespace()
	here := map[string]*Work{}
	for _, work := range s.works {
		switch {
		case work.Namespace != namespace:
			if !work.deleting() {
				h.strays = append(h.strays, work)
			}
		case work.deleting():
			h.leaving = work
		default:
			here[work.Name] = work
		}
	}

	firstName := render.WorkName(o.kind, o.key.Name, 0)
	if h.first = here[firstName]; h.first != nil {
		h.whole = h.first.Parts <= len(here)
		for i := range min(h.first.Parts, len(here)) {
			name := render.WorkName(o.kind, o.key.Name, i)
			part := here[name]
			h.whole = h.whole && part != nil && part.Content == h.first.Content && !part.edited()
			if part != nil {
				h.parts = append(h.parts, part)
			}
		}
	} else if i := slices.IndexFunc(h.strays, func(work *Work) bool { return work.Name == firstName }); i >= 0 {
		h.first = h.strays[i]
	}
	for _, work := range here {
		if !slices.Contains(h.parts, work) {
			h.surplus = append(h.surplus, work)
		}
	}
	return h
}

func (h holdings) record() Record {
	if h.first == nil {
		return Record{}
	}
	return h.first.Record
}

// tidy drops what a whole bundle has replaced, once it is applied: make before break.
func (h holdings) tidy() step {
	var next step
	if !slices.ContainsFunc(h.parts, func(part *Work) bool { return !part.Applied }) {
		next.remove, next.release = h.surplus, h.strays
	}
	for _, part := range h.parts {
		// A restored work starts again at generation 1, and edits to it would go unnoticed.
		if part.Record.Generation > part.Generation {
			next.amend(part, func(record *Record) { record.Generation = part.Generation })
		}
	}
	return next
}

func (s *step) amend(work *Work, edit func(*Record)) {
	record, amended := s.annotate[work]
	if !amended {
		record = work.Record
	}
	edit(&record)
	if s.annotate == nil {
		s.annotate = map[*Work]Record{}
	}
	s.annotate[work] = record
}

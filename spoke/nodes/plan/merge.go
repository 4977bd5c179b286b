package plan

import (
	"fmt"
	"maps"
	"slices"
)

// claim is all that one source wants on the node.
type claim struct {
	source Source
	wants  values
}

// resolve decides the value of a key among claims in order of precedence. The winner is empty for a foreign value,
// which always stays. Among Muster's sources a newcomer never displaces the one that holds the key.
func (p *planner) resolve(k key, claims []claim) (value string, winner Source, found bool) {
	live, exists := k.get(p.Node)
	if exists && !p.before.owns(k) {
		return live, "", true
	}
	best := 0
	for _, c := range claims {
		wanted, wants := c.wants[k]
		if !wants {
			continue
		}
		rank := 1
		if p.before.holds(c.source, k) {
			rank++
			if exists && wanted == live {
				rank++
			}
		}
		if rank > best {
			best, value, winner = rank, wanted, c.source
		}
	}
	return value, winner, best > 0
}

// merge sets what the claims want, and removes what Muster holds and nobody wants any more.
func (p *planner) merge(claims []claim) {
	wanted := map[key]bool{}
	for _, c := range claims {
		for _, k := range slices.SortedFunc(maps.Keys(c.wants), compareKeys) {
			wanted[k] = true
			switch value, winner, _ := p.resolve(k, claims); {
			case value != c.wants[k]:
				p.conflict(c.source, k, value, winner)
			case winner != "":
				k.set(p.next, value, p.Now)
				p.after.Owners[c.source] = append(p.after.Owners[c.source], k)
			}
		}
	}
	for source, keys := range p.before.Owners {
		for _, k := range keys {
			if !wanted[k] {
				k.remove(p.next)
			}
			// A frozen part keeps its record too. Otherwise a key that admission strips would go in and out of it forever.
			if p.Frozen[Part{Source: source, Taints: k.field == fieldTaint}] && !k.on(p.Node) {
				p.after.Owners[source] = append(p.after.Owners[source], k)
			}
		}
	}
}

func (p *planner) conflict(source Source, k key, value string, winner Source) {
	setter := string(winner)
	if winner == "" {
		setter = "something other than Muster"
	}
	if k.field == fieldAnnotation {
		// An annotation's value may be long, and is not Muster's to publish.
		p.verdicts.find(source, Conflict, fmt.Sprintf("%s has another value, set by %s", k, setter))
		return
	}
	p.verdicts.find(source, Conflict, fmt.Sprintf("%s is %q, set by %s", k, value, setter))
}

// claimFor is the claim of a source that wants these values, except that its frozen parts stay as they are.
func (p *planner) claimFor(source Source, wants values) claim {
	for _, part := range []Part{{Source: source}, {Source: source, Taints: true}} {
		if p.Frozen[part] {
			wants = maps.Clone(wants)
			maps.DeleteFunc(wants, func(k key, _ string) bool { return part.covers(k) })
			wants = p.keeping(source, wants, part.covers)
		}
	}
	return claim{source: source, wants: wants}
}

// keeping returns wants with the keys that a source already holds and that keep picks, at their present values.
func (p *planner) keeping(source Source, wants values, keep func(key) bool) values {
	kept := values{}
	maps.Copy(kept, wants)
	for _, k := range p.before.Owners[source] {
		if live, found := k.get(p.Node); found && keep(k) {
			kept[k] = live
		}
	}
	return kept
}

func everything(key) bool { return true }

package chaos_test

import "maps"

var (
	spokes = []string{"spoke-1", "spoke-2"}
	nodes  = []string{"node-1", "node-2"}
)

// fact is one thing that exists for a cluster: on it, in Consul, or in its namespace on the hub.
type fact struct {
	cluster, what string
}

func (f fact) String() string { return f.cluster + ": " + f.what }

// placement is one unit on one cluster.
type placement struct {
	unit, cluster string
}

// model is what the operator has asked for.
type model struct {
	// revisions holds the units that exist. A revision's number is never used twice.
	revisions map[string]int
	// labelled is true where a cluster carries a unit's label, whether or not the unit exists.
	labelled map[placement]bool
}

func (m model) clone() model { return model{maps.Clone(m.revisions), maps.Clone(m.labelled)} }

// clusters returns those that are to have the unit.
func (m model) clusters(u unit) (selected []string) {
	for _, cluster := range spokes {
		if m.revisions[u.name] != 0 && (cluster == u.pinned || u.pinned == "" && m.labelled[placement{u.name, cluster}]) {
			selected = append(selected, cluster)
		}
	}
	return selected
}

// factsOn returns what a unit must make true on a cluster that it selects.
func (m model) factsOn(u unit, cluster string) map[fact]string {
	facts := map[fact]string{}
	for _, o := range u.objects {
		maps.Copy(facts, u.facts(o, m.revisions[u.name], cluster))
	}
	return facts
}

// facts returns all that must be true once the fleet has converged.
func (m model) facts() map[fact]string {
	facts := map[fact]string{}
	for _, u := range units {
		for _, cluster := range m.clusters(u) {
			maps.Copy(facts, m.factsOn(u, cluster))
		}
	}
	return facts
}

// Package delivery is the one path that every hub kind takes: select clusters, render, roll out, write works,
// remove them, and sum up their status.
//
// An object has a slot for each cluster that it selects or still has works on. A slot is the unit of
// reconciliation: an event re-evaluates only the slots that it concerns, and adjusts the object's tally by the
// difference. Evaluation (deliver.go, withdraw.go, govern.go) does no I/O, and the CLI runs it too; the Engine
// feeds it from watches and carries out the steps that it returns.
package delivery

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/clock"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/render"
	"muster.dev/muster/hub/rollout"
)

// Key names a hub object.
type Key struct{ Kind, Name string }

func (k Key) String() string { return k.Kind + "/" + k.Name }

// world is all that an object's evaluation reads beyond the object.
type world struct {
	fleet        *fleet.Registry
	clock        clock.PassiveClock
	dependencies *dependencies
	// startedAt is when this process began to hear heartbeats.
	startedAt time.Time
}

// object is the hub's memory of one hub object. It exists from the first sight of the object or of its works.
type object struct {
	*world
	key  Key
	kind *kind.Kind

	mu sync.Mutex
	// live is the latest version seen, and nil if there is none.
	live *unstructured.Unstructured
	// intent is the version that is in force, and nil until one has been compiled.
	intent *intent
	// earlier holds the revisions other than the intent's that slots have asked for; nil for one that is lost.
	earlier map[string]*render.Revision
	slots   map[string]*slot
	tally   tally
	// due counts the slots that wait for the planner.
	due int

	// rollout and removal are as stored in the object's status: nothing is done on them before they are.
	rollout *hubv1.RolloutStatus
	removal *hubv1.RemovalStatus
	// wait is why the planner holds back the clusters that are due.
	wait rollout.Wait

	upkeep
}

// slot is one object on one cluster.
type slot struct {
	cluster string
	works   []*Work
	// lostWork is set from when a work is found missing until one is seen again.
	lostWork bool

	selected bool
	// lapsedAt is when the slot last came to have works without being selected.
	lapsedAt time.Time
	// placedUntil keeps a cluster selected that a Placement dropped for being unreachable.
	placedUntil time.Time
	stranded    bool
	// clusterSeen tells a ManagedCluster that was deleted from one that a restore has yet to bring back.
	clusterSeen bool

	// admittedAt is when the planner gave the cluster its turn, until its work shows that it has had it.
	admittedAt time.Time
	// released is set once the removal guard has let the cluster go.
	released bool
	// trouble is why writes keep failing.
	trouble error

	rendering rendering
	verdict   Verdict
	member    rollout.Member
}

// rendering remembers a render's hash, so that a status update costs no render.
type rendering struct {
	revision *render.Revision
	cluster  *fleet.Cluster
	content  string
	empty    bool
	err      error
}

func (s *slot) render(revision *render.Revision, cluster *fleet.Cluster) rendering {
	if s.rendering.revision != revision || s.rendering.cluster != cluster {
		rendered, err := revision.Render(cluster)
		s.rendering = rendering{revision: revision, cluster: cluster, err: err}
		if err == nil {
			s.rendering.content, s.rendering.empty = rendered.Content, len(rendered.Parts) == 0
		}
	}
	return s.rendering
}

func newObject(w *world, k *kind.Kind, name string) *object {
	return &object{
		world: w, key: Key{k.GVK.Kind, name}, kind: k,
		earlier: map[string]*render.Revision{}, slots: map[string]*slot{},
	}
}

func (o *object) slot(cluster string) *slot {
	s := o.slots[cluster]
	if s == nil {
		s = &slot{cluster: cluster}
		o.slots[cluster] = s
	}
	return s
}

// noteWork records a work's latest version, or that it is gone.
func (o *object) noteWork(work *Work, gone bool) {
	s := o.slot(work.Cluster)
	works := slices.DeleteFunc(slices.Clone(s.works), func(known *Work) bool {
		return known.Namespace == work.Namespace && known.Name == work.Name
	})
	if !gone {
		works = append(works, work)
	}
	s.works, s.lostWork = works, gone
}

// evaluate brings one cluster's verdict up to date, and returns what should be done there.
func (o *object) evaluate(name string) (next step, changed bool) {
	cluster, s := o.fleet.Cluster(name), o.slot(name)
	before, member := s.verdict, s.member
	s.verdict, s.member = Verdict{}, rollout.Member{}

	s.clusterSeen = s.clusterSeen || cluster != nil

	var until time.Time
	s.selected, until = o.selects(s, cluster)
	switch {
	case o.intent == nil:
		// Works without an object stay: a hub that is half restored looks just like this.
	case s.selected:
		s.lapsedAt, s.released = time.Time{}, false
		s.lostWork = s.lostWork || o.resuming && len(s.works) == 0
		if next = o.deliver(s, cluster); s.lostWork {
			next.confirm = o.intent
		}
	case len(s.works) > 0:
		s.admittedAt = time.Time{}
		next = o.withdraw(s, cluster)
	}
	next.until = rollout.Sooner(next.until, until)
	if next.idle() {
		s.trouble = nil
	} else if s.trouble != nil {
		s.verdict = s.verdict.failing(s.trouble)
		if refusal(s.trouble) {
			s.member.State, s.member.Message = hubv1.StateDegraded, s.verdict.Message
		}
	}
	o.due += dueCount(s.member) - dueCount(member)
	if !s.selected && len(s.works) == 0 {
		delete(o.slots, name)
	}

	o.tally.replace(name, before, s.verdict)
	current := o.intent != nil && o.live != nil && o.intent.generation == o.live.GetGeneration()
	o.dependencies.setReady(o.key, name, current && s.verdict.State == hubv1.StateReady)
	return next, !before.equal(s.verdict) || member != s.member
}

func dueCount(m rollout.Member) int {
	if m.Cluster != nil && m.Stage == rollout.Due {
		return 1
	}
	return 0
}

// placementGrace is how long a Placement gets to take back a cluster that is reachable again.
const placementGrace = time.Minute

// selects reports whether the object is for a cluster, and until when if time alone could change that.
func (o *object) selects(s *slot, cluster *fleet.Cluster) (selected bool, until time.Time) {
	if o.intent == nil || o.intent.deleting || cluster == nil || cluster.Leaving {
		return false, time.Time{}
	}
	// While it is not known what is meant, whoever has the object keeps it.
	delivered := len(s.works) > 0
	selection := o.intent.selection
	if selection == nil {
		return delivered, time.Time{}
	}
	if matches := selection.Matches(cluster); !matches || selection.Placement == nil {
		return matches, time.Time{}
	}
	placed, decided := o.fleet.Placed(*selection.Placement, cluster.Name)
	switch now := o.clock.Now(); {
	case placed:
		s.stranded, s.placedUntil = false, time.Time{}
		return true, time.Time{}
	case !decided || !delivered:
		return delivered, time.Time{}
	case cluster.Unreachable:
		// OCM drops an unreachable cluster from its Placements, and that is nobody's instruction.
		s.stranded = true
		return true, time.Time{}
	case s.stranded:
		s.stranded, s.placedUntil = false, now.Add(placementGrace)
		return true, s.placedUntil
	case now.Before(s.placedUntil):
		return true, s.placedUntil
	default:
		return false, time.Time{}
	}
}

// step is what should be done next in one slot. The zero step is to do nothing.
type step struct {
	// load names an earlier revision that has to be read before deciding.
	load string
	// write is the revision to write, with record for the works.
	write  *render.Revision
	record Record
	// confirm is the intent to check against the server before writing, if the caches cannot be trusted.
	confirm *intent
	// unshare is the revision whose Secrets alone the cluster still needs.
	unshare *render.Revision
	// annotate lists works whose record alone must change, and clearStatus says that their status goes first.
	annotate    map[*Work]Record
	clearStatus bool
	// remove lists works to delete along with their objects, and release those whose objects stay.
	remove, release []*Work
	// until is when to evaluate again, if ever.
	until time.Time
}

func (s step) idle() bool {
	return s.load == "" && s.write == nil && len(s.annotate)+len(s.remove)+len(s.release) == 0
}

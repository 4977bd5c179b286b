package delivery

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/render"
)

// Surveyor reaches the hub's own verdicts from outside, by running the same evaluation on what it reads.
// It writes nothing.
type Surveyor struct {
	Config *rest.Config
	Reader client.Reader
	Kinds  []*kind.Kind
	Fleet  *fleet.Registry
	// Cluster, if set, is the only cluster of interest.
	Cluster string
	// SelectionOnly is for a caller that reads no verdict. It spares reading the works, where they do not decide
	// who is selected.
	SelectionOnly bool
	// Sources stand in for the hub's Secrets of the same names.
	Sources render.Sources
}

// Finding is how one object stands on each cluster.
type Finding struct {
	Key    Key
	Object *unstructured.Unstructured
	// Status is summed up from Clusters, and Stored is as the hub last wrote it.
	Status, Stored hubv1.FleetStatus
	// Selection is nil if the targeting is invalid, and Revision if the spec is or cannot be read.
	Selection *render.Selection
	Revision  *render.Revision
	// Stall is why nothing new can be delivered, if that is so.
	Stall *kind.Problem
	// Clusters are those that are selected or have works, by name.
	Clusters []Standing
}

// Standing is one object on one cluster.
type Standing struct {
	Cluster string
	Verdict
	Selected bool
	Works    []*Work
}

// Running is the revision that the cluster last applied.
func (s Standing) Running() string {
	if len(s.Works) == 0 {
		return ""
	}
	return appliedRevision(s.Works[0])
}

// Survey evaluates objects, which need not be stored, against the works on the hub.
func (v Surveyor) Survey(ctx context.Context, objects []*unstructured.Unstructured) ([]*Finding, error) {
	w := &world{fleet: v.Fleet, clock: clock.RealClock{}, dependencies: newDependencies(func(Key, string) {}, func(Key) {})}
	known := map[Key]*object{}
	for _, live := range objects {
		o := newObject(w, v.kind(live.GetKind()), live.GetName())
		o.live, known[o.key] = live, o
	}
	// What they depend on decides whether they wait.
	for pending := slices.Collect(maps.Values(known)); len(pending) > 0; pending = pending[1:] {
		o := pending[0]
		o.enact(compile(o.kind, o.live, v.readSource(ctx)))
		for _, key := range o.intent.dependsOn(o.key.Kind) {
			if known[key] != nil {
				continue
			}
			needed := newObject(w, v.kind(key.Kind), key.Name)
			needed.live = &unstructured.Unstructured{}
			needed.live.SetGroupVersionKind(needed.kind.GVK)
			if err := v.Reader.Get(ctx, client.ObjectKey{Name: key.Name}, needed.live); err == nil {
				known[key], pending = needed, append(pending, needed)
			} else if client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
	}
	if err := v.readWorks(ctx, known); err != nil {
		return nil, err
	}

	// Whether a cluster is Ready does not depend on what it waits for, so two rounds settle every dependency.
	for range 2 {
		for _, o := range known {
			v.evaluate(o)
		}
	}
	findings := make([]*Finding, len(objects))
	for i, live := range objects {
		findings[i] = v.finding(known[Key{live.GetKind(), live.GetName()}])
	}
	return findings, nil
}

func (v Surveyor) kind(name string) *kind.Kind {
	return v.Kinds[slices.IndexFunc(v.Kinds, func(k *kind.Kind) bool { return k.GVK.Kind == name })]
}

func (v Surveyor) readSource(ctx context.Context) sourceReader {
	return func(name string) (map[string][]byte, error) {
		if data, found := v.Sources[name]; found {
			return data, nil
		}
		return readSource(ctx, v.Reader)(name)
	}
}

func (v Surveyor) readWorks(ctx context.Context, objects map[Key]*object) error {
	httpClient, err := rest.HTTPClientFor(v.Config)
	if err != nil {
		return err
	}
	works, err := newWorkClient(v.Config, httpClient)
	if err != nil {
		return err
	}
	// The server scans every work for each list, so a list for each object would be quadratic.
	names := map[string][]string{}
	for key, o := range objects {
		if selection := o.intent.selection; !v.SelectionOnly || selection == nil || selection.Placement != nil {
			names[key.Kind] = append(names[key.Kind], key.Name)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for kindName, names := range names {
		selector := labels.Set{wire.KindLabel: kindName}
		if len(names) == 1 {
			selector[wire.NameLabel] = names[0]
		}
		if v.Cluster != "" && !slices.ContainsFunc(names, func(name string) bool { return objects[Key{kindName, name}].intent.policy != nil }) {
			selector[wire.ClusterLabel] = v.Cluster
		}
		group.Go(func() error {
			list, err := works.list(ctx, selector.String())
			for i := range list {
				work := digest(&list[i], v.kind(kindName))
				if o := objects[work.Owner]; o != nil && work.Owner.Kind == kindName {
					o.noteWork(work, false)
				}
			}
			return err
		})
	}
	return group.Wait()
}

func (v Surveyor) evaluate(o *object) {
	clusters := o.candidates()
	if v.Cluster != "" && o.intent.policy == nil {
		clusters = []string{v.Cluster}
	}
	for _, cluster := range clusters {
		o.evaluate(cluster)
	}
	// Why the others wait is the planner's to say. Its ruling is the hub's to make.
	if wait := o.govern().wait; wait != o.wait {
		o.wait = wait
		for _, cluster := range clusters {
			o.evaluate(cluster)
		}
	}
}

func (v Surveyor) finding(o *object) *Finding {
	f := &Finding{Key: o.key, Object: o.live, Selection: o.intent.selection, Revision: o.intent.revision, Stall: o.stalled()}
	if o.intent.typed != nil {
		f.Stored = *o.intent.typed.FleetStatus()
	}
	blind := f.Stall != nil && f.Stall.Reason == ReasonUnreadable
	for name, s := range o.slots {
		if v.Cluster != "" && name != v.Cluster {
			continue
		}
		before := s.verdict
		if s.verdict.Reason == ReasonUnreadable {
			s.verdict, blind = o.judgeBlind(s, &f.Stored), true
		}
		// Only the hub knows that its writes are refused.
		for _, problem := range f.Stored.Problems {
			refused := problem.Reason == reasonWriteFailed || problem.Reason == reasonWorkConflict
			named := slices.Contains(problem.Clusters, name)
			unnamed := int(problem.Count) > len(problem.Clusters) && len(s.works) == 0 && s.verdict.State == hubv1.StateProgressing
			if refused && (named || unnamed) || before.Reason == ReasonUnreadable && named {
				s.verdict.State, s.verdict.Reason, s.verdict.Message = problem.State, problem.Reason, problem.Message
			}
		}
		o.tally.replace(name, before, s.verdict)
		works := slices.SortedFunc(slices.Values(s.works), func(a, b *Work) int {
			return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), strings.Compare(a.Name, b.Name))
		})
		f.Clusters = append(f.Clusters, Standing{Cluster: name, Verdict: s.verdict, Selected: s.selected, Works: works})
	}
	slices.SortFunc(f.Clusters, func(a, b Standing) int { return strings.Compare(a.Cluster, b.Cluster) })

	if f.Status = o.status(ruling{rollout: o.rollout, removal: o.removal, busy: o.govern().busy}, f.Stored.Conditions); blind {
		f.Status = f.Stored
	}
	return f
}

// judgeBlind is for a viewer who may not read all that an object renders from, and so takes the
// revision from the hub's word.
func (o *object) judgeBlind(s *slot, stored *hubv1.FleetStatus) Verdict {
	cluster := o.fleet.Cluster(s.cluster)
	held := o.holdings(s, cluster)
	v := verdict(hubv1.StateWaiting, "OtherRevision", "not on revision "+stored.Revision)
	if held.whole && (held.record().Revision == stored.Revision || stored.NumberApplied == stored.NumberDesired) {
		v = evidence(held.parts, cluster)
	}
	if !cluster.Online {
		return offline(cluster, held.first, v.Applied)
	}
	return v
}

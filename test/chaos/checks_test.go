package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

// patience is how long a healed fleet may take to converge. Clients back off for up to a minute after an outage.
const patience = 3 * time.Minute

type hubKey struct {
	kind, name string
}

func (c *campaign) read(ctx context.Context, u unit, o object) (hubv1.Object, error) {
	typed, err := c.fleet.Hub.Scheme().New(schema.FromAPIVersionAndKind(o.apiVersion, o.kind))
	Expect(err).NotTo(HaveOccurred())
	live := typed.(hubv1.Object)
	return live, c.fleet.Hub.Get(ctx, client.ObjectKey{Name: u.name}, live)
}

// claimsReady is what `kubectl wait` goes by, for an object that selects that many clusters.
func claimsReady(live hubv1.Object, clusters int) bool {
	status := live.FleetStatus()
	return status.ObservedGeneration == live.GetGeneration() && int(status.NumberDesired) == clusters && int(status.NumberReady) == clusters &&
		(clusters == 0 || meta.IsStatusConditionTrue(status.Conditions, wire.ConditionReady))
}

// audit catches each changed object as it first claims to be Ready, and checks the claim on the spokes.
func (c *campaign) audit(ctx context.Context) {
	for _, u := range units {
		clusters, revision := c.model.clusters(u), c.model.revisions[u.name]
		for _, o := range u.objects {
			if !c.round.unaudited[hubKey{o.kind, u.name}] {
				continue
			}
			if live, err := c.read(ctx, u, o); err != nil || !claimsReady(live, len(clusters)) {
				continue
			}
			delete(c.round.unaudited, hubKey{o.kind, u.name})
			if slices.ContainsFunc(spokes, func(cluster string) bool { return c.round.unsettled[placement{u.name, cluster}] }) {
				continue
			}
			for _, cluster := range clusters {
				seen, err := c.observers[cluster].observe(ctx)
				if err != nil {
					continue // a fault hides it
				}
				c.audits++
				Expect(missing(u.facts(o, revision, cluster), seen)).To(BeEmpty(), "%s %s is Ready at rev%d", o.kind, u.name, revision)
			}
		}
	}
}

// auditFor lets time pass.
func (c *campaign) auditFor(ctx context.Context, duration time.Duration) {
	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(min(50*time.Millisecond, time.Until(end))) {
		c.audit(ctx)
	}
}

func missing(wanted map[fact]string, seen sightings) (problems []string) {
	for f, shows := range wanted {
		if s, found := seen[f]; !found {
			problems = append(problems, fmt.Sprint(f, " is missing"))
		} else if s.shows != shows {
			problems = append(problems, fmt.Sprintf("%s shows %q, not %q", f, s.shows, shows))
		}
	}
	return problems
}

// divergence lists how the fleet differs from the model.
func (c *campaign) divergence(ctx context.Context) (seen sightings, problems []string) {
	for _, u := range units {
		for _, o := range u.objects {
			if err := c.settled(ctx, u, o); err != nil {
				problems = append(problems, fmt.Sprintf("%s %s: %v", o.kind, u.name, err))
			}
		}
	}
	seen, wanted := sightings{}, c.model.facts()
	for _, observer := range c.observers {
		here, err := observer.observe(ctx)
		if err != nil {
			problems = append(problems, err.Error())
		}
		maps.Copy(seen, here)
	}
	for f := range seen {
		if _, found := wanted[f]; !found {
			problems = append(problems, fmt.Sprint(f, " is not wanted"))
		}
	}
	return seen, slices.Sorted(slices.Values(append(problems, missing(wanted, seen)...)))
}

// settled also approves a held removal, since each one here is meant.
func (c *campaign) settled(ctx context.Context, u unit, o object) error {
	live, err := c.read(ctx, u, o)
	exists, status := c.model.revisions[u.name] != 0, live.FleetStatus()
	switch {
	case !exists && apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case status.Removal != nil && status.Removal.Token != "":
		approval := merge(`{"metadata": {"annotations": {%q: %q}}}`, wire.ApproveRemovalAnnotation, status.Removal.Token)
		return errors.Join(errors.New("a removal is held"), c.fleet.Hub.Patch(ctx, live, approval))
	case !exists || !claimsReady(live, len(c.model.clusters(u))) || status.NumberRemoving != 0:
		return fmt.Errorf("wanted: %t, generation %d, observed %d, %+v, %+v", exists, live.GetGeneration(), status.ObservedGeneration, status.Counts, status.Problems)
	}
	return nil
}

// converge waits until the fleet matches the model, checks that all that was wanted throughout the round is still
// the same thing, and begins the next round.
func (c *campaign) converge(ctx context.Context) {
	began := time.Now()
	var seen sightings
	Eventually(func() (problems []string) {
		c.restartExited()
		c.auditFor(ctx, 500*time.Millisecond)
		seen, problems = c.divergence(ctx)
		return problems
	}, patience, time.Millisecond).Should(BeEmpty(), "the fleet did not converge")

	var recreated []string
	for f, before := range c.round.kept {
		if seen[f].identity != before.identity {
			recreated = append(recreated, fmt.Sprintf("%s was (%s) and is (%s)", f, before.identity, seen[f].identity))
		}
	}
	Expect(recreated).To(BeEmpty(), "something was removed while it was wanted")
	c.note("converged in %.1f s on %d facts, of which %d were kept throughout", time.Since(began).Seconds(), len(seen), len(c.round.kept))
	c.round = newRound(seen)
}

// residue is what an empty fleet may still hold: records that expire, and a module's namespace, which is never deleted.
var residue = regexp.MustCompile(`^\S+ (Event|Lease) |^\S+ Namespace /drivers$| drivers/(default|kube-root-ca.crt)$`)

// inventory names every object of every kind on every cluster, and every label, annotation and taint of the nodes.
func (c *campaign) inventory(ctx context.Context) (names []string) {
	GinkgoHelper()
	for _, cluster := range append([]*harness.Cluster{c.fleet.Hub}, c.fleet.Spokes...) {
		groups, err := discovery.NewDiscoveryClientForConfigOrDie(cluster.Config).ServerPreferredResources()
		Expect(err).NotTo(HaveOccurred())
		for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, groups) {
			for _, resource := range group.APIResources {
				list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: group.GroupVersion, Kind: resource.Kind + "List"}}
				Expect(cluster.List(ctx, list)).To(Succeed())
				for _, item := range list.Items {
					names = append(names, fmt.Sprintf("%s %s %s/%s", cluster.Name, resource.Kind, item.Namespace, item.Name))
				}
			}
		}
		nodes := &corev1.NodeList{}
		Expect(cluster.List(ctx, nodes)).To(Succeed())
		for _, node := range nodes.Items {
			keys := slices.Concat(slices.Collect(maps.Keys(node.Labels)), slices.Collect(maps.Keys(node.Annotations)), node.Finalizers)
			for _, taint := range node.Spec.Taints {
				keys = append(keys, taint.Key)
			}
			for _, key := range keys {
				names = append(names, fmt.Sprintf("%s key %s on %s", cluster.Name, key, node.Name))
			}
		}
	}
	return slices.DeleteFunc(names, residue.MatchString)
}

func (c *campaign) expectNoCrash() {
	for _, name := range programs() {
		for line := range strings.Lines(c.fleet.Log(name)) {
			Expect(line).NotTo(MatchRegexp(`^panic: |^fatal error: |Observed a panic`), name)
		}
	}
}

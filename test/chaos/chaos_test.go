// Package chaos_test edits a fleet at random while it breaks the fleet's parts, and checks the result against a model.
//
// CHAOS_SEEDS lists the seeds to run and CHAOS_FAULTS says how many faults each gets. A seed fixes the edits and the
// faults, but not how far the programs get between them.
package chaos_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/test/harness"
)

func TestChaos(t *testing.T) { harness.Run(t, "chaos") }

var _ = Describe("A fleet under faults", func() {
	for _, seed := range strings.Fields(cmp.Or(os.Getenv("CHAOS_SEEDS"), "1")) {
		It("loses nothing, leaks nothing and never lies, with seed "+seed, func(ctx SpecContext) {
			// By default each fault happens once.
			budget := number(cmp.Or(os.Getenv("CHAOS_FAULTS"), strconv.Itoa(len(faults)+1)))
			newCampaign(number(seed)).run(ctx, budget)
		})
	}
})

func number(text string) int {
	n, err := strconv.Atoi(text)
	Expect(err).NotTo(HaveOccurred())
	return n
}

// campaign is one seed's run. It does one thing at a time, so that the model is never ahead of the hub.
type campaign struct {
	fleet     *harness.Fleet
	links     map[string]*link
	observers map[string]*observer
	random    *rand.Rand

	model        model
	lastRevision int
	round        round
	audits       int
}

// round is what has happened since the fleet last converged.
type round struct {
	// kept holds the facts that have been wanted throughout, as they were seen at the start.
	kept sightings
	// faulty holds the components that are down on purpose.
	faulty  map[string]bool
	deleted map[string]bool
	// unaudited holds the objects that have not claimed to be Ready since they were written.
	unaudited map[hubKey]bool
	// unsettled holds the placements that changed in a way which no generation records, so that the hub may
	// honestly not know yet.
	unsettled map[placement]bool
}

func newRound(seen sightings) round {
	return round{seen, map[string]bool{}, map[string]bool{}, map[hubKey]bool{}, map[placement]bool{}}
}

// excuse lets facts that are still wanted go away and come back.
func (r round) excuse(excused func(fact) bool) {
	maps.DeleteFunc(r.kept, func(f fact, _ sighting) bool { return excused(f) })
}

func newCampaign(seed int) *campaign {
	shortLease := []string{"--leader-elect-lease-duration=6s"}
	fleet := harness.Start(harness.Options{
		Spokes: len(spokes), Nodes: len(nodes), Consul: true, ControllerManager: true, LeaderElection: true,
		Heartbeat: 2 * time.Second, Idle: spokes, Flags: map[string][]string{sandbox.Hub: shortLease, standby: shortLease},
	})
	Expect(fleet.Hub.AddProgram(standby)).To(Succeed())
	c := &campaign{
		fleet: fleet, links: map[string]*link{}, observers: map[string]*observer{}, random: rand.New(rand.NewPCG(uint64(seed), 0)),
		model: model{map[string]int{}, map[placement]bool{}}, round: newRound(nil),
	}
	for _, spoke := range fleet.Spokes {
		c.links[spoke.Name], c.observers[spoke.Name] = interpose(spoke), newObserver(fleet, spoke)
	}
	c.restartExited()
	return c
}

func (c *campaign) run(ctx context.Context, budget int) {
	c.converge(ctx)
	empty := c.inventory(ctx)
	backups := []snapshot{c.backUp(ctx)}
	for _, u := range units {
		for _, cluster := range spokes {
			c.model.labelled[placement{u.name, cluster}] = true
			c.writeLabel(ctx, u, cluster)
		}
		c.revise(ctx, u)
	}
	c.converge(ctx)

	// Faults are dealt like cards, four to a round, so that even a short run has every one.
	injected := 0
	for injected < budget {
		for hand := range slices.Chunk(c.random.Perm(len(faults)), 4) {
			backups = append(backups, c.backUp(ctx))
			for _, i := range hand {
				c.editSome(ctx)
				faults[i](c, ctx, pick(c, c.fleet.Spokes))
				c.auditFor(ctx, c.pause(time.Second))
			}
			c.editSome(ctx)
			c.auditFor(ctx, c.pause(pick(c, []time.Duration{2 * time.Second, 2 * time.Second, 15 * time.Second})))
			c.heal()
			c.converge(ctx)
		}
		c.restore(ctx, pick(c, append(backups[:1:1], backups[max(1, len(backups)-3):]...)))
		c.converge(ctx)
		injected += len(faults) + 1
	}

	c.note("delete everything")
	clear(c.model.revisions)
	clear(c.round.kept)
	c.writeAll(ctx)
	c.converge(ctx)
	Expect(c.fleet.Hub.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(wire.SystemNamespace), client.HasLabels{sourceLabel})).To(Succeed())
	Eventually(func() []string {
		return slices.DeleteFunc(c.inventory(ctx), func(name string) bool { return slices.Contains(empty, name) })
	}, patience, 2*time.Second).Should(BeEmpty(), "something leaked")
	c.expectNoCrash()
	Expect(c.audits).NotTo(BeZero())
	AddReportEntry(fmt.Sprintf("%d faults, %d revisions, %d claims of Ready checked on a spoke", injected, c.lastRevision, c.audits))
}

// editSome returns while the fleet is still at work on the last edit.
func (c *campaign) editSome(ctx context.Context) {
	for range 1 + c.random.IntN(3) {
		c.edit(ctx)
		c.auditFor(ctx, c.pause(200*time.Millisecond))
	}
}

func (c *campaign) pause(limit time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(limit)))
}

func pick[T any](c *campaign, choices []T) T { return choices[c.random.IntN(len(choices))] }

func (c *campaign) note(format string, args ...any) {
	GinkgoWriter.Println(time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
)

// simulation is a fleet under a rollout. It judges the planner by its own books, and not by the planner's.
type simulation struct {
	*rand.Rand
	spec    hubv1.Rollout
	status  hubv1.RolloutStatus
	members []*Member
	now     time.Time
}

func newSimulation(seed uint64) *simulation {
	s := &simulation{Rand: rand.New(rand.NewPCG(seed, 0)), now: noon}
	s.status = hubv1.RolloutStatus{Phase: hubv1.RolloutProgressing, StartedAt: metav1.NewTime(noon)}
	s.spec = hubv1.Rollout{
		MaxConcurrency: new(intstr.FromInt(1 + s.IntN(4))), MaxFailures: new(intstr.FromInt(s.IntN(3))),
		MinSuccessTime: wire.Duration(fmt.Sprint(s.IntN(40), "s")),
		Canary:         []*hubv1.Canary{nil, {ClusterSelector: namedCanaries}, {ClusterSelector: namedCanaries, EveryKernel: true}}[s.IntN(3)],
	}
	for i := range 2 + s.IntN(15) {
		description := fmt.Sprint("c", i)
		for _, trait := range []string{"canary", "k2", "unverified", "deferred"} {
			if s.IntN(5) == 0 {
				description += " " + trait
			}
		}
		s.members = append(s.members, member(description))
	}
	return s
}

// disturb lets time pass, and clusters succeed, fail, go silent or come back.
func (s *simulation) disturb(calm bool) {
	s.now = s.now.Add(time.Duration(1+s.IntN(20)) * time.Second)
	for _, m := range s.members {
		unlucky := !calm && s.IntN(60) == 0
		switch {
		case m.Stage == Due && unlucky:
			m.Stage = Deferred
		case m.Stage == Deferred && s.IntN(10) == 0:
			m.Stage = Due
		case m.Stage != Updated:
		case unlucky && s.IntN(2) == 0:
			m.State, m.Cluster.LastSeen = hubv1.StateOffline, s.now
		case unlucky:
			m.State = hubv1.StateDegraded
		case m.State == hubv1.StateProgressing && s.IntN(3) == 0:
			m.State, m.ReadyAt = hubv1.StateReady, s.now
		}
	}
}

func (s *simulation) soaked(m *Member, at time.Time) bool {
	return !m.ReadyAt.IsZero() && at.Sub(m.ReadyAt) >= s.spec.MinSuccessTime.Or(0)
}

func (s *simulation) failed(m *Member) bool {
	return m.State == hubv1.StateDegraded || m.State == hubv1.StateOffline && !s.soaked(m, m.Cluster.LastSeen)
}

func (s *simulation) count(is func(*Member) bool) (n int) {
	for _, m := range s.members {
		if is(m) {
			n++
		}
	}
	return n
}

func (s *simulation) isCanary(m *Member) bool {
	return s.spec.Canary != nil && m.Cluster.Labels["ring"] == "canary" && m.Cluster.HasAgent()
}

func TestPlannerKeepsItsPromises(t *testing.T) {
	endings := map[hubv1.RolloutPhase]int{}
	for seed := range uint64(150) {
		g, s, calm := NewWithT(t), newSimulation(seed), seed%3 == 0
		for range 300 {
			s.disturb(calm)
			plan := s.plan(g)
			g.Expect(s.plan(g)).To(Equal(plan), "seed %d: a restarted hub plans otherwise", seed)
			s.check(g, seed, plan)
			s.status.Phase, s.status.Message = plan.Phase, plan.Failure
			for _, m := range s.members {
				if slices.Contains(plan.Admit, m.Cluster.Name) {
					g.Expect(m.Stage).To(Equal(Due), "seed %d", seed)
					m.Stage, m.State, m.UpdatedAt = Updated, hubv1.StateProgressing, s.now
				}
			}
			busy := s.count(func(m *Member) bool { return m.Stage == Updated && !s.failed(m) && !s.soaked(m, s.now) })
			g.Expect(busy).To(BeNumerically("<=", s.spec.MaxConcurrency.IntValue()), "seed %d", seed)
			if s.status.Failed() {
				break
			}
		}
		if calm && (s.spec.Canary == nil || s.count(s.isCanary) > 0) {
			g.Expect(s.count(func(m *Member) bool { return m.Stage != Updated })).To(BeZero(), "seed %d: it stopped without cause", seed)
		}
		endings[s.status.Phase]++
	}
	NewWithT(t).Expect(endings).To(And(HaveKey(hubv1.RolloutComplete), HaveKey(hubv1.RolloutHalted)))
}

// plan starts from nothing but stored state, in any order, as a hub does after a restart.
func (s *simulation) plan(g Gomega) Plan {
	policy, err := NewPolicy(&s.spec)
	g.Expect(err).NotTo(HaveOccurred())
	s.Shuffle(len(s.members), func(i, j int) { s.members[i], s.members[j] = s.members[j], s.members[i] })
	return policy.Plan(&s.status, s.members, s.now)
}

func (s *simulation) check(g Gomega, seed uint64, plan Plan) {
	if s.status.Phase != hubv1.RolloutProgressing {
		g.Expect(plan.Phase).To(Equal(s.status.Phase), "seed %d", seed)
		return
	}
	if s.count(func(m *Member) bool { return s.isCanary(m) && s.failed(m) }) > 0 || s.count(s.failed) > s.spec.MaxFailures.IntValue() {
		g.Expect(plan).To(And(HaveField("Phase", hubv1.RolloutHalted), HaveField("Admit", BeEmpty())), "seed %d", seed)
	}
	if s.spec.Canary == nil {
		return
	}
	unproved := s.count(func(m *Member) bool { return s.isCanary(m) && m.Stage != Deferred && !s.soaked(m, s.now) }) > 0 ||
		s.count(func(m *Member) bool { return m.Cluster.HasAgent() && s.soaked(m, s.now) }) == 0
	for _, m := range s.members {
		if unproved && slices.Contains(plan.Admit, m.Cluster.Name) && !s.isCanary(m) {
			g.Expect(s.spec.Canary.EveryKernel && m.Cluster.HasAgent()).To(BeTrue(), "seed %d: %s went before the canaries", seed, m.Cluster.Name)
		}
	}
}

package rollout

import (
	"cmp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
)

var noon = time.Date(2027, time.January, 4, 12, 0, 0, 0, time.UTC)

var namedCanaries = &metav1.LabelSelector{MatchLabels: map[string]string{"ring": "canary"}}

// member reads a description such as "a canary passed k2". A member is Due and runs kernel k1 unless it says otherwise.
func member(description string) *Member {
	words := strings.Fields(description)
	m := &Member{Cluster: &fleet.Cluster{Name: words[0], Applier: fleet.Agent, Report: wire.Report{Kernels: []wire.Kernel{{Release: "k1"}}}}}
	updated := func(state hubv1.State, readyAt time.Time) {
		m.Stage, m.State, m.Message, m.UpdatedAt, m.ReadyAt = Updated, state, "oops", noon.Add(-time.Hour), readyAt
	}
	for _, word := range words[1:] {
		map[string]func(){
			"canary":     func() { m.Cluster.Labels = namedCanaries.MatchLabels },
			"unverified": func() { m.Cluster.Applier = fleet.Klusterlet },
			"k2":         func() { m.Cluster.Kernels[0].Release = "k2" },
			"new":        func() { m.New = true },
			"deferred":   func() { m.Stage = Deferred },
			"preparing":  func() { m.Stage = Preparing },
			"unaffected": func() { m.Stage, m.State = Unaffected, hubv1.StateReady },
			"updating":   func() { updated(hubv1.StateProgressing, time.Time{}) },
			"soaking":    func() { updated(hubv1.StateReady, noon.Add(-time.Second)) },
			"passed":     func() { updated(hubv1.StateReady, noon.Add(-time.Hour)) },
			"failed":     func() { updated(hubv1.StateDegraded, time.Time{}) },
			"broke":      func() { m.State = hubv1.StateDegraded },
			"unheard":    func() { m.Unheard, m.State, m.Cluster.LastSeen = true, hubv1.StateOffline, m.ReadyAt },
			"silent":     func() { m.State, m.Cluster.LastSeen = hubv1.StateOffline, noon },
		}[word]()
	}
	return m
}

func TestPlan(t *testing.T) {
	limit := func(value string) *intstr.IntOrString { return new(intstr.Parse(value)) }
	canary, everyKernel := &hubv1.Canary{ClusterSelector: namedCanaries}, &hubv1.Canary{EveryKernel: true}
	both := &hubv1.Canary{ClusterSelector: namedCanaries, EveryKernel: true}
	for name, tc := range map[string]struct {
		spec        hubv1.Rollout
		from, to    hubv1.RolloutPhase
		members     string
		admit, wait string
	}{
		"all at once by default":             {members: "b, a", admit: "a b"},
		"a percentage rounds up":             {spec: hubv1.Rollout{MaxConcurrency: limit("25%")}, members: "a, b, c, d, e", admit: "a b"},
		"a soak takes a place":               {spec: hubv1.Rollout{MaxConcurrency: limit("2"), MinSuccessTime: "1m"}, members: "a soaking, b passed, c, d", admit: "c"},
		"canaries first":                     {spec: hubv1.Rollout{Canary: canary}, members: "a, b canary, c canary", admit: "b c", wait: "AwaitingCanaries"},
		"one canary is enough of two":        {spec: hubv1.Rollout{Canary: canary}, members: "a, b canary passed, c canary deferred", admit: "a"},
		"a canary's build is waited for":     {spec: hubv1.Rollout{Canary: canary}, members: "a, b canary passed, c canary preparing", wait: "AwaitingCanaries"},
		"no substitute for offline canaries": {spec: hubv1.Rollout{Canary: both}, members: "a, b canary deferred", wait: "NoCanary"},
		"a selector that names nobody":       {spec: hubv1.Rollout{Canary: canary}, members: "a, b", wait: "NoCanary"},
		"an unverified cluster is no canary": {spec: hubv1.Rollout{Canary: both}, members: "a canary unverified, b", admit: "b"},
		"a canary for each kernel":           {spec: hubv1.Rollout{Canary: both}, members: "a, b k2, c k2, d canary", admit: "b d"},
		"the first to go stays the canary":   {spec: hubv1.Rollout{Canary: everyKernel}, members: "a, b updating", wait: "AwaitingCanaries"},
		"an untouched canary covers nothing": {spec: hubv1.Rollout{Canary: both}, members: "a, b, c canary unaffected", admit: "a"},
		"a failed canary outweighs the budget": {
			spec: hubv1.Rollout{Canary: canary, MaxFailures: limit("5")}, members: "a, b canary failed", to: hubv1.RolloutHalted,
		},
		"a canary that breaks after passing": {spec: hubv1.Rollout{Canary: canary}, members: "a, b canary passed broke", to: hubv1.RolloutHalted},
		"failures within the budget":         {spec: hubv1.Rollout{MaxFailures: limit("50%")}, members: "a failed, b, c", admit: "b c"},
		"failures beyond it": {
			spec: hubv1.Rollout{MaxFailures: limit("50%"), OnFailure: hubv1.FailurePolicyRollback}, members: "a failed, b failed, c", to: hubv1.RolloutRolledBack,
		},
		"silence during the soak":          {spec: hubv1.Rollout{MinSuccessTime: "1m"}, members: "a soaking silent, b", to: hubv1.RolloutHalted},
		"silence across a hub restart":     {spec: hubv1.Rollout{Canary: canary, MinSuccessTime: "1m"}, members: "a canary passed unheard, b", wait: "AwaitingCanaries"},
		"silence after it":                 {spec: hubv1.Rollout{MinSuccessTime: "1m"}, members: "a passed silent, b", admit: "b"},
		"a missed deadline":                {spec: hubv1.Rollout{ProgressDeadline: "5m"}, members: "a updating, b", to: hubv1.RolloutHalted},
		"trouble that it did not cause":    {members: "a unaffected broke, b", admit: "b"},
		"complete without the deferred":    {members: "a passed, b deferred", to: hubv1.RolloutComplete},
		"not complete before anyone tried": {members: "a deferred"},
		"not complete without clusters":    {},
		"stragglers are paced":             {spec: hubv1.Rollout{MaxConcurrency: limit("1")}, from: hubv1.RolloutComplete, members: "a passed broke, b, c, d failed new", admit: "b"},
		"a failed straggler pauses":        {from: hubv1.RolloutComplete, members: "a failed, b", wait: "RolloutPaused"},
		"a halt outlasts its cause":        {from: hubv1.RolloutHalted, members: "a passed, b", wait: "RolloutHalted"},
		"inside the window":                {spec: hubv1.Rollout{Window: &hubv1.Window{Schedule: "0 12 * * *", Duration: "2h", TimeZone: "Europe/Berlin"}}, members: "a", admit: "a"},
		"just after the window":            {spec: hubv1.Rollout{Window: &hubv1.Window{Schedule: "0 11 * * *", Duration: "1h"}}, members: "a", wait: "OutsideWindow"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			policy, err := NewPolicy(&tc.spec)
			g.Expect(err).NotTo(HaveOccurred())
			var members []*Member
			for description := range strings.FieldsFuncSeq(tc.members, func(r rune) bool { return r == ',' }) {
				members = append(members, member(description))
			}
			from := cmp.Or(tc.from, hubv1.RolloutProgressing)
			plan := policy.Plan(&hubv1.RolloutStatus{Phase: from}, members, noon)
			g.Expect(plan.Phase).To(Equal(cmp.Or(tc.to, from)))
			g.Expect(strings.Join(plan.Admit, " ")).To(Equal(tc.admit))
			if tc.wait != "" {
				g.Expect(plan.Wait.Reason).To(Equal(tc.wait))
			}
		})
	}
}

func TestBadWindows(t *testing.T) {
	for field, window := range map[string]hubv1.Window{
		"timeZone":              {Schedule: "0 2 * * *", Duration: "1h", TimeZone: "Mars/Olympus"},
		"schedule: expected":    {Schedule: "0 2 * *", Duration: "1h"},
		"schedule: must be":     {Schedule: "TZ=UTC", Duration: "1h"},
		"schedule: names a day": {Schedule: "0 2 30 2 *", Duration: "1h"},
		"duration":              {Schedule: "0 2 * * *", Duration: "0s"},
	} {
		_, err := NewPolicy(&hubv1.Rollout{Window: &window})
		NewWithT(t).Expect(err).To(MatchError(HavePrefix("spec.rollout.window." + field)))
	}
}

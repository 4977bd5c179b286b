package nodes

import (
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodes/plan"
)

func TestEvictionGuard(t *testing.T) {
	// Each step shows every node: '.' is not selected, 'p' lacks the taint, 'T' has it, and 'x' lacks it and is not
	// running. An empty step lets the window pass.
	for name, c := range map[string]struct {
		steps    []string
		withheld bool
	}{
		"half":                               {steps: []string{"pp.."}},
		"most":                               {steps: []string{"ppp."}, withheld: true},
		"the only node":                      {steps: []string{"p"}, withheld: true},
		"most of those that run":             {steps: []string{"pp.xx"}, withheld: true},
		"a repair":                           {steps: []string{"TTTT", "TTTp"}},
		"a node that joins":                  {steps: []string{"pp..", "TT..", "TT..x"}},
		"most, one after another":            {steps: []string{"pp..", "TT..", "TTp."}, withheld: true},
		"most, slowly":                       {steps: []string{"pp..", "TT..", "", "TTp."}},
		"waiting does not lift it":           {steps: []string{"pp..", "TT..", "TTp.", "", "TTp."}, withheld: true},
		"selecting fewer nodes does lift it": {steps: []string{"pppp", "pp.."}},
	} {
		t.Run(name, func(t *testing.T) {
			g, now, source := NewWithT(t), time.Now(), plan.PolicySource("")
			policies, err := plan.Compile([]spokev1.NodePolicy{{Spec: spokev1.NodePolicySpec{
				Taints: []spokev1.Taint{{Key: "drain", Effect: corev1.TaintEffectNoExecute}},
			}}}, nil, nil)
			g.Expect(err).NotTo(HaveOccurred())
			guard := (&evictionGuard{}).next(policies)
			for _, step := range c.steps {
				if step == "" {
					now = now.Add(evictionWindow + time.Second)
				}
				for node, state := range step {
					evicts := map[plan.Source]bool{}
					if state != '.' {
						evicts[source] = state != 'T'
					}
					guard.count(strconv.Itoa(node), state != 'x', evicts, now)
				}
				guard.decide(now)
			}
			g.Expect(guard.withheld()[source]).To(Equal(c.withheld))
		})
	}
}

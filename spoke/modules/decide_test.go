package modules

import (
	"flag"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

func swap(node, from, to string) []string {
	return []string{node + " Check " + to, node + " Unload " + from, node + " Load " + to}
}

// Each case starts from nodes a and b with v1 loaded.
func TestDecide(t *testing.T) {
	const ready, stoppedAtA = "Ready", "Progressing: the upgrade has stopped at node a"
	for name, test := range map[string]struct {
		change func(w *world, a, b *machine)
		// workers are those that run after the last settle inside change.
		workers []string
		a, b    string
		// serving lists the nodes that have their ready label.
		serving string
	}{
		"a converged node does nothing": {
			change: func(w *world, _, _ *machine) { w.wait(time.Hour) },
			a:      ready, b: ready, serving: "ab",
		},
		"a change is checked, unloaded as recorded and loaded, node by node": {
			change:  func(w *world, _, _ *machine) { w.load("v2") },
			workers: slices.Concat(swap("a", "v1", "v2"), swap("b", "v1", "v2")),
			a:       ready, b: ready, serving: "ab",
		},
		"another pull secret reloads nothing": {
			change: func(_ *world, a, _ *machine) {
				a.load = &spokev1.ModuleConfig{Image: "v1", Access: spokev1.ModuleAccess{PullSecret: "new"}}
			},
			a: ready, b: ready, serving: "ab",
		},
		"an image that cannot be pulled unloads nothing and stops the upgrade": {
			change:  func(w *world, _, _ *machine) { w.load(unpullable) },
			workers: []string{"a Check unpullable"},
			a:       "Failed: no such image; the previous configuration is loaded", b: stoppedAtA, serving: "ab",
		},
		"a failed check is tried again later": {
			change:  func(w *world, _, _ *machine) { w.load(unpullable); w.settle(); w.wait(firstBackoff) },
			workers: []string{"a Check unpullable"},
			a:       "Failed: no such image; the previous configuration is loaded", b: stoppedAtA, serving: "ab",
		},
		"a module that the kernel refuses is rolled back": {
			change:  func(w *world, _, _ *machine) { w.load(unloadable) },
			workers: append(swap("a", "v1", unloadable), "a Load v1"),
			a:       "Failed: invalid argument; the previous configuration is loaded", b: stoppedAtA, serving: "ab",
		},
		"it is never tried again by itself, even after reboots": {
			change: func(w *world, a, b *machine) {
				w.load(unloadable)
				w.settle()
				w.wait(time.Hour)
				a.reboot()
				b.reboot()
			},
			workers: []string{"a Load v1", "b Load v1"},
			a:       "Failed: invalid argument; the previous configuration is loaded", b: stoppedAtA, serving: "ab",
		},
		"the retry annotation tries it again": {
			change:  func(w *world, a, b *machine) { w.load(unloadable); w.settle(); a.retry, b.retry = "1", "1" },
			workers: append(swap("a", "v1", unloadable), "a Load v1"),
			a:       "Failed: invalid argument; the previous configuration is loaded", b: stoppedAtA, serving: "ab",
		},
		"going back to the old spec forgets the failure and reloads nothing": {
			change: func(w *world, _, _ *machine) { w.load(unloadable); w.settle(); w.load("v1") },
			a:      ready, b: ready, serving: "ab",
		},
		"a corrected spec goes ahead": {
			change:  func(w *world, _, _ *machine) { w.load(unloadable); w.settle(); w.load("v2") },
			workers: slices.Concat(swap("a", "v1", "v2"), swap("b", "v1", "v2")),
			a:       ready, b: ready, serving: "ab",
		},
		"a module that brings the node down is rolled back": {
			change: func(w *world, a, _ *machine) {
				w.load("v2")
				for a.inKernel != "v2" {
					w.step()
				}
				w.log = nil
				a.reboot()
			},
			workers: []string{"a Load v1"},
			a:       "Failed: the node rebooted while the module was being loaded; the previous configuration is loaded", b: stoppedAtA, serving: "ab",
		},
		"a module in use keeps its node closed while the unload is retried": {
			change:  func(w *world, a, _ *machine) { a.inUse = true; w.load("v2"); w.settle(); w.wait(firstBackoff) },
			workers: []string{"a Unload v1"},
			a:       "Failed: cannot unload: in use", b: stoppedAtA, serving: "b",
		},
		"and the upgrade goes on once it is free": {
			change: func(w *world, a, _ *machine) {
				a.inUse = true
				w.load("v2")
				w.settle()
				a.inUse = false
				w.wait(firstBackoff)
			},
			workers: slices.Concat(swap("a", "v1", "v2")[1:], swap("b", "v1", "v2")),
			a:       ready, b: ready, serving: "ab",
		},
		"an abandoned unload is followed by a load, since it may have been half done": {
			change:  func(w *world, a, _ *machine) { a.inUse = true; w.load("v2"); w.settle(); w.load("v1") },
			workers: []string{"a Load v1"},
			a:       ready, b: ready, serving: "ab",
		},
		"nothing is unloaded under a device plugin": {
			change:  func(w *world, a, _ *machine) { a.blocker = "waiting for the device plugin to stop"; w.load("v2") },
			workers: []string{"a Check v2"},
			a:       "Progressing: waiting for the device plugin to stop", b: "Progressing: " + waitingForTurn, serving: "b",
		},
		"the next node waits until the device plugin is back": {
			change:  func(w *world, a, _ *machine) { a.plugin = pluginState{wanted: true}; w.load("v2") },
			workers: swap("a", "v1", "v2"),
			a:       "Progressing: waiting for the device plugin", b: "Progressing: " + waitingForTurn, serving: "ab",
		},
		"a device plugin that fails stops the upgrade": {
			change:  func(w *world, a, _ *machine) { a.plugin = pluginState{wanted: true, failure: "crash"}; w.load("v2") },
			workers: swap("a", "v1", "v2"),
			a:       "Failed: device plugin: crash", b: stoppedAtA, serving: "ab",
		},
		"an unreachable node does not hold up the others": {
			change:  func(w *world, a, _ *machine) { a.unreachable = true; w.load("v2") },
			workers: swap("b", "v1", "v2"),
			a:       "Progressing: the node is unreachable", b: ready, serving: "ab",
		},
		"a reboot loads again": {
			change:  func(_ *world, a, _ *machine) { a.reboot() },
			workers: []string{"a Load v1"},
			a:       ready, b: ready, serving: "ab",
		},
		"a new kernel unloads nothing": {
			change:  func(_ *world, a, _ *machine) { a.reboot(); a.kernel, a.load = "6.2", config("v1-6.2") },
			workers: []string{"a Load v1-6.2"},
			a:       ready, b: ready, serving: "ab",
		},
		"a mapping that stops matching keeps the module, across a reboot too": {
			change: func(w *world, a, _ *machine) {
				w.want(goal{selected: true, state: spokev1.ModuleUnmapped, why: "typo"})
				a.reboot()
			},
			workers: []string{"a Load v1"},
			a:       "Unmapped: typo", b: "Unmapped: typo", serving: "ab",
		},
		"removal unloads everywhere at once": {
			change:  func(w *world, _, _ *machine) { w.want(goal{remove: true}) },
			workers: []string{"a Unload v1", "b Unload v1"},
			a:       ready, b: ready,
		},
		"removal after a reboot has nothing to unload": {
			change:  func(w *world, a, _ *machine) { a.reboot(); w.want(goal{remove: true}) },
			workers: []string{"b Unload v1"},
			a:       ready, b: ready,
		},
		"removal leaves a module that another Module relies on": {
			change: func(w *world, a, _ *machine) {
				a.Working.Modprobe.ModuleName = "nic"
				a.beside(spokev1.NodeModuleStatus{Working: named("nic"), Presence: spokev1.PresenceLoaded})
				w.want(goal{remove: true})
			},
			workers: []string{"b Unload v1"},
			a:       ready, b: ready,
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			w := newWorld("a", "b")
			w.load("v1")
			g.Expect(w.settle()).To(Equal([]string{"a Load v1", "b Load v1"}))

			test.change(w, w.nodes[0], w.nodes[1])
			g.Expect(w.settle()).To(Equal(test.workers))
			var states []string
			var serving string
			for _, m := range w.nodes {
				state := string(m.State)
				if m.Message != "" {
					state += ": " + m.Message
				}
				if states = append(states, state); m.serving() {
					serving += m.node
				}
			}
			g.Expect(states).To(Equal([]string{test.a, test.b}))
			g.Expect(serving).To(Equal(test.serving))
			g.Expect(w.violations).To(BeEmpty())
		})
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	g := NewWithT(t)
	w := newWorld("a")
	w.load(unpullable)
	w.settle()
	for _, seconds := range []int{2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
		w.wait(time.Duration(seconds-1) * time.Second)
		g.Expect(w.settle()).To(BeEmpty())
		w.wait(time.Second)
		g.Expect(w.settle()).To(HaveLen(1))
	}
}

// The hub would take an old failure, reported for a new generation, as that generation's.
func TestAFailureGoesWithItsSpecEvenWhileItsRetryRuns(t *testing.T) {
	w := newWorld("a")
	w.load(unloadable)
	w.settle()
	w.nodes[0].stuck = true
	w.wait(firstBackoff)
	w.step()
	w.load("v1")
	w.step()
	NewWithT(t).Expect(w.nodes[0].State).To(Equal(spokev1.ModuleProgressing))
}

// Whatever happens in whatever order, the record is true, the budget holds, and a good spec wins in the end.
func TestDecideUnderRandomEvents(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "5", "rapid.checks": "1000"} {
		if given := flag.Lookup(name); given.Value.String() == given.DefValue {
			NewWithT(t).Expect(given.Value.Set(value)).To(Succeed())
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld("a", "b", "c", "d")
		w.maxUnavailable = rapid.IntRange(1, 3).Draw(t, "maxUnavailable")
		pick := func(t *rapid.T) *machine { return w.nodes[rapid.IntRange(0, 3).Draw(t, "node")] }
		step := func(*rapid.T) { w.step() }
		w.load("v1")
		w.settle()
		t.Repeat(map[string]func(*rapid.T){
			"step": step, "step again": step, "step once more": step,
			"edit": func(t *rapid.T) {
				w.load(rapid.SampledFrom([]string{"v1", "v2", unpullable, unloadable}).Draw(t, "image"))
			},
			"unmap":    func(t *rapid.T) { pick(t).goal = goal{selected: true, state: spokev1.ModuleUnmapped} },
			"deselect": func(t *rapid.T) { pick(t).goal = goal{remove: true} },
			"reboot":   func(t *rapid.T) { pick(t).reboot() },
			"wait":     func(*rapid.T) { w.wait(maxBackoff) },
			"fault": func(t *rapid.T) {
				m := pick(t)
				flag := []*bool{&m.inUse, &m.stuck, &m.unreachable}[rapid.IntRange(0, 2).Draw(t, "fault")]
				*flag = !*flag
			},
			"": func(t *rapid.T) {
				if w.closedNodes() > w.maxUnavailable || len(w.violations) > 0 {
					t.Fatalf("%d nodes are closed; violations: %v", w.closedNodes(), w.violations)
				}
			},
		})

		final := rapid.SampledFrom([]string{"v1", "v2", "v3", ""}).Draw(t, "final")
		if w.load(final); final == "" {
			w.want(goal{remove: true})
		}
		for _, m := range w.nodes {
			m.inUse, m.stuck, m.unreachable = false, false, false
		}
		w.settle()
		w.wait(maxBackoff)
		w.settle()
		for _, m := range w.nodes {
			// A reboot in the middle of a load condemns that configuration until someone says otherwise.
			m.retry = "again"
		}
		w.settle()
		for _, m := range w.nodes {
			if m.inKernel != final || m.State != spokev1.ModuleReady || m.Stage != "" || len(w.violations) > 0 {
				t.Fatalf("node %s ends with %q as %s (%s); violations: %v", m.node, m.inKernel, m.State, m.Message, w.violations)
			}
		}
	})
}

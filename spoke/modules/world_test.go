package modules

import (
	"fmt"
	"strings"
	"time"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// Words in an image's name that make its workers fail.
const (
	unpullable = "unpullable" // before modprobe runs
	unloadable = "unloadable" // when the kernel gets the module, which a check cannot foresee
)

func config(image string) *spokev1.ModuleConfig { return &spokev1.ModuleConfig{Image: image} }

// world plays the nodes, their kernels and their workers for the pure decision.
type world struct {
	now            time.Time
	maxUnavailable int
	nodes          []*machine
	// log holds the workers that have run, as "a Load v1".
	log []string
	// violations are things that must never happen, whatever the inputs.
	violations []string
}

type machine struct {
	decision
	// inKernel is the image whose module is really loaded.
	inKernel string
	inUse    bool
	// stuck keeps its worker from ending.
	stuck bool
}

func newWorld(names ...string) *world {
	w := &world{now: time.Unix(1e9, 0), maxUnavailable: 1}
	for _, name := range names {
		w.nodes = append(w.nodes, &machine{decision: decision{facts: facts{node: name, bootID: "boot", kernel: "6.1"}}})
	}
	return w
}

func (w *world) want(g goal) {
	for _, m := range w.nodes {
		m.goal = g
	}
}

func (w *world) load(image string) { w.want(goal{selected: true, load: config(image)}) }

func (m *machine) reboot() { m.bootID, m.inKernel, m.outcome = m.bootID+"+", "", nil }

// step is one pass, after which every worker that is not stuck runs. It says whether anything happened.
func (w *world) step() bool {
	var decisions []*decision
	before := w.fingerprint()
	for _, m := range w.nodes {
		m.now = w.now
		decisions = append(decisions, &m.decision)
	}
	decide(decisions, w.maxUnavailable)
	for _, m := range w.nodes {
		m.outcome = nil
		if m.serving() && m.inKernel != m.Working.Image {
			w.violations = append(w.violations, fmt.Sprintf("%s counts as serving %s but has %q", m.node, m.Working.Image, m.inKernel))
		}
		if m.State == spokev1.ModuleReady && m.load != nil && m.inKernel != m.load.Image {
			w.violations = append(w.violations, fmt.Sprintf("%s is Ready for %s but has %q", m.node, m.load.Image, m.inKernel))
		}
		if m.Worker != nil && !m.stuck {
			m.outcome = w.run(m)
		}
	}
	return w.fingerprint() != before
}

func (w *world) fingerprint() string {
	values := []any{len(w.log)}
	for _, m := range w.nodes {
		values = append(values, m.NodeModuleStatus)
	}
	return fingerprint(values...)
}

func (w *world) run(m *machine) *outcome {
	action, image := m.Worker.Action, m.Worker.Config.Image
	w.log = append(w.log, fmt.Sprintf("%s %s %s", m.node, action, image))
	if action != spokev1.ActionCheck && m.inKernel != "" && m.inKernel != image {
		w.violations = append(w.violations, fmt.Sprintf("%s: %s of %s while %s is loaded", m.node, action, image, m.inKernel))
	}
	switch {
	case strings.Contains(image, unpullable):
		return &outcome{failure: "no such image"}
	case action == spokev1.ActionLoad && strings.Contains(image, unloadable):
		return &outcome{failure: "invalid argument", ranModprobe: true}
	case action == spokev1.ActionUnload && m.inUse:
		return &outcome{failure: "in use", ranModprobe: true}
	case action == spokev1.ActionLoad:
		m.inKernel = image
	case action == spokev1.ActionUnload:
		m.inKernel = ""
	}
	return &outcome{ranModprobe: true}
}

// settle steps until nothing more happens without time passing, and returns the workers that ran since it last did.
func (w *world) settle() []string {
	for steps := 0; w.step(); steps++ {
		if steps > 100*len(w.nodes) {
			w.violations = append(w.violations, "it never settles")
			break
		}
	}
	log := w.log
	w.log = nil
	return log
}

func (w *world) wait(d time.Duration) { w.now = w.now.Add(d) }

func (w *world) closedNodes() (count int) {
	for _, m := range w.nodes {
		if m.closed() {
			count++
		}
	}
	return count
}

package modules

import (
	"cmp"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// pace is what an upgrade may still do across the nodes of one Module.
type pace struct {
	// admissions and closures are how many more nodes may begin an upgrade, and be closed for one.
	admissions, closures int
	// stoppedOn names the first node where the upgrade has failed in any way, and rejectedOn the first where
	// the fault is the new configuration's.
	stoppedOn, rejectedOn string
}

func newPace(nodes []*decision, maxUnavailable int) *pace {
	p := &pace{admissions: maxUnavailable, closures: maxUnavailable}
	for _, d := range nodes {
		if d.upgrading() {
			p.admissions--
		}
		if d.closed() {
			p.closures--
		}
		if d.UpgradeFailure != nil {
			p.rejectedOn = cmp.Or(p.rejectedOn, d.node)
		}
		if d.UpgradeFailure != nil || d.closed() && d.Failure != nil || d.Stage == spokev1.StageReopening && d.plugin.failure != "" {
			p.stoppedOn = cmp.Or(p.stoppedOn, d.node)
		}
	}
	return p
}

func (p *pace) admit() bool { return p.take(&p.admissions) }

func (p *pace) close() bool { return p.take(&p.closures) }

func (p *pace) take(room *int) bool {
	if p.stoppedOn != "" || *room <= 0 {
		return false
	}
	*room--
	return true
}

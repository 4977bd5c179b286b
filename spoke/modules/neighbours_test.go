package modules

import (
	"cmp"
	"testing"

	. "github.com/onsi/gomega"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

func named(order ...string) *spokev1.ModuleConfig {
	return &spokev1.ModuleConfig{Modprobe: kmmv1.Modprobe{ModuleName: order[0], ModulesLoadingOrder: order}}
}

// beside gives the node another Module's record.
func (d *decision) beside(status spokev1.NodeModuleStatus) {
	status.BootID = cmp.Or(status.BootID, d.bootID)
	d.neighbours = append(d.neighbours, spokev1.NodeModule{Spec: spokev1.NodeModuleSpec{Module: "other"}, Status: status})
}

func TestModulesThatShareAKernelModule(t *testing.T) {
	type status = spokev1.NodeModuleStatus
	loaded := func(order ...string) status {
		return status{Working: named(order...), Presence: spokev1.PresenceLoaded}
	}
	running := func(action spokev1.ModuleAction, order ...string) status {
		return status{Worker: &spokev1.ModuleWorker{Action: action, Config: *named(order...)}}
	}
	earlier := running(spokev1.ActionLoad, "nic")
	earlier.BootID = "earlier"
	load, remove := goal{selected: true, load: named("nic", "nic-core")}, goal{remove: true}
	for name, test := range map[string]struct {
		goal       goal
		own, other status
		want       string
	}{
		"an unload waits for a load":           {remove, loaded("nic"), running(spokev1.ActionLoad, "nic"), "wait"},
		"but not for one of an earlier boot":   {remove, loaded("nic"), earlier, "Unload"},
		"or of another module":                 {remove, loaded("nic"), running(spokev1.ActionLoad, "gpu"), "Unload"},
		"or for a check":                       {remove, loaded("nic"), running(spokev1.ActionCheck, "nic"), "Unload"},
		"a load waits for an unload":           {load, status{}, running(spokev1.ActionUnload, "nic"), "wait"},
		"and for that of a dependency":         {load, status{}, running(spokev1.ActionUnload, "gpu", "nic_core"), "wait"},
		"but not for a load":                   {load, status{}, running(spokev1.ActionLoad, "nic"), "Load"},
		"a shared dependency stays":            {remove, loaded("nic", "core"), loaded("gpu", "core"), "done"},
		"raw arguments name nothing in common": {remove, loaded(""), loaded(""), "Unload"},
		"removal during the first load":        {remove, running(spokev1.ActionLoad, "nic"), loaded("nic"), "done"},
	} {
		t.Run(name, func(t *testing.T) {
			d := &decision{facts: facts{goal: test.goal, bootID: "boot", outcome: &outcome{}}, NodeModuleStatus: test.own}
			d.BootID = d.bootID
			d.beside(test.other)
			decide([]*decision{d}, 1)
			got := "done"
			if d.Worker != nil {
				got = string(d.Worker.Action)
			} else if d.awaited != "" {
				got = "wait"
			}
			NewWithT(t).Expect(got).To(Equal(test.want))
		})
	}
}

package modules

import (
	"cmp"
	"fmt"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

// describe says how the node stands, in words that change only when that does.
func (d *decision) describe(pace *pace) (spokev1.ModuleState, string) {
	if failure := d.describeFailure(); failure != "" {
		return spokev1.ModuleFailed, wire.Message(failure)
	}
	if d.state == spokev1.ModuleFailed || d.state == spokev1.ModuleUnmapped {
		return d.state, wire.Message(d.why)
	}
	if d.plugin.failure != "" && d.offersDevices() {
		return spokev1.ModuleFailed, wire.Message("device plugin: " + d.plugin.failure)
	}
	if waiting := cmp.Or(d.describeProgress(pace), d.why); waiting != "" {
		return spokev1.ModuleProgressing, wire.Message(waiting)
	}
	if d.plugin.pending() || d.Stage != "" {
		return spokev1.ModuleProgressing, "waiting for the device plugin"
	}
	return spokev1.ModuleReady, ""
}

// offersDevices is true where the device plugin should run: beside the module, or alone if there is none.
func (d *decision) offersDevices() bool {
	return d.serving() || d.keepsPlugin || d.selected && d.remove && d.state == ""
}

func (d *decision) describeFailure() string {
	switch {
	case d.UpgradeFailure != nil && d.Failure != nil:
		return fmt.Sprintf("%s; going back failed too: %s", d.UpgradeFailure.Message, d.Failure.Message)
	case d.UpgradeFailure != nil && d.Presence != spokev1.PresenceLoaded:
		return d.UpgradeFailure.Message + "; going back to the previous configuration"
	case d.UpgradeFailure != nil:
		return d.UpgradeFailure.Message + "; the previous configuration is loaded"
	case d.Failure != nil && d.Failure.Action == spokev1.ActionUnload:
		return "cannot unload: " + d.Failure.Message
	case d.Failure != nil:
		return d.Failure.Message
	case d.outdated() && d.sharedWith() != "":
		return fmt.Sprintf("cannot be changed while Module %s loads the same kernel module", d.sharedWith())
	}
	return ""
}

func (d *decision) describeProgress(pace *pace) string {
	done := d.wanted() == nil && d.idle() || d.serving() && !d.outdated() && d.Worker == nil
	switch {
	case done:
		return ""
	case d.unreachable:
		return "the node is unreachable"
	case d.awaited != "":
		return "waiting for Module " + d.awaited + ", which is changing the same kernel module"
	case d.Worker != nil:
		verb := map[spokev1.ModuleAction]string{spokev1.ActionCheck: "checking", spokev1.ActionLoad: "loading", spokev1.ActionUnload: "unloading"}
		return verb[d.Worker.Action] + " " + d.Worker.Config.Image
	case d.Stage == spokev1.StageSwapping || d.Stage == spokev1.StageRemoving:
		return cmp.Or(d.blocker, "waiting to unload")
	case pace.stoppedOn != "":
		return "the upgrade has stopped at node " + pace.stoppedOn
	}
	return waitingForTurn
}

const waitingForTurn = "waiting for its turn to be upgraded"

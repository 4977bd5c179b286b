package modules

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// A failed step is tried again after 2 s, 4 s and so on, up to 5 minutes.
const (
	firstBackoff = 2 * time.Second
	maxBackoff   = 5 * time.Minute
)

// facts are all that the decision about one module on one node depends on, besides its record and the pace.
type facts struct {
	goal
	node           string
	now            time.Time
	bootID, kernel string
	// unreachable is set while the node's kubelet is silent.
	unreachable bool
	// retry is the Module's retry annotation.
	retry string
	// outcome is that of the recorded worker, once it has one.
	outcome *outcome
	// blocker says what must leave a closed node before the module is unloaded.
	blocker string
	plugin  pluginState
	// neighbours are the other Modules' records of the node.
	neighbours []spokev1.NodeModule
}

// outcome is how a worker ended.
type outcome struct {
	// failure is empty after a success.
	failure string
	// ranModprobe is unset when the worker failed before it could touch the kernel.
	ranModprobe bool
}

// decision moves one record on. It does no I/O: the controller saves the record, then makes pods match it.
type decision struct {
	facts
	spokev1.NodeModuleStatus
	// awaited names the Module whose worker has kept this one's from starting.
	awaited string
}

// decide takes the next step on every node of one Module. All nodes are observed before any acts, so that a
// failure stops the others in the same pass.
func decide(nodes []*decision, maxUnavailable int) {
	for _, d := range nodes {
		d.observe()
	}
	pace := newPace(nodes, maxUnavailable)
	for _, d := range nodes {
		if d.awaited = ""; d.Worker == nil {
			d.act(pace)
		}
		d.State, d.Message = d.describe(pace)
	}
}

// wanted is the configuration that should be in the kernel, or nil for none.
func (d *decision) wanted() *spokev1.ModuleConfig {
	if d.load != nil || d.remove {
		return d.load
	}
	return d.Working
}

// outdated is true when the node has a working configuration, and another should replace it.
func (d *decision) outdated() bool {
	return d.load != nil && d.Working != nil && !sameModule(d.load, d.Working)
}

func (d *decision) attempt(config *spokev1.ModuleConfig) string { return fingerprint(config, d.retry) }

// observe brings the record up to date with what has happened, and forgets what no longer matters.
func (d *decision) observe() {
	if d.BootID != d.bootID || d.Kernel != d.kernel {
		d.observeReboot()
	}
	if d.Worker != nil && d.outcome != nil {
		d.observeOutcome(*d.outcome)
	}
	if sameModule(d.load, d.Working) {
		d.Working.Access = d.load.Access
	}
	obsolete := func(attempt string) bool { return !d.outdated() || attempt != d.attempt(d.load) }
	// A load or an unload always runs to its end, since the record must say what is in the kernel.
	if d.Worker != nil && d.Worker.Action == spokev1.ActionCheck && obsolete(d.Worker.Attempt) {
		d.Worker = nil
	}
	if d.Checked != "" && obsolete(d.Checked) {
		d.Checked = ""
	}
	if d.UpgradeFailure != nil && obsolete(d.UpgradeFailure.Attempt) {
		d.UpgradeFailure = nil
	}
	if d.Failure != nil && !d.stillMatters(d.Failure) {
		d.Failure = nil
	}
}

func (d *decision) stillMatters(failure *spokev1.ModuleFailure) bool {
	ofWorking := d.Working != nil && failure.Attempt == d.attempt(d.Working)
	if failure.Action == spokev1.ActionUnload {
		return ofWorking && (d.remove || d.Checked != "")
	}
	return !d.remove && (ofWorking || failure.Attempt == d.attempt(d.load))
}

func (d *decision) observeReboot() {
	if d.Worker != nil && d.Worker.Action == spokev1.ActionLoad && d.Stage == spokev1.StageSwapping {
		// The module may be what brought the node down, and loading it again would do so for ever.
		d.observeOutcome(outcome{failure: "the node rebooted while the module was being loaded", ranModprobe: true})
	}
	if d.Kernel != d.kernel {
		d.Working, d.UpgradeFailure = nil, nil
	}
	d.BootID, d.Kernel = d.bootID, d.kernel
	d.Presence, d.Worker, d.Failure, d.Checked = spokev1.PresenceAbsent, nil, nil, ""
	if !d.closed() {
		d.Stage = ""
	}
}

func (d *decision) observeOutcome(outcome outcome) {
	worker := d.Worker
	d.Worker = nil
	upgrading := worker.Action != spokev1.ActionUnload && d.Working != nil && !sameModule(&worker.Config, d.Working)
	switch {
	case outcome.failure != "" && upgrading:
		d.UpgradeFailure, d.Checked = d.failed(worker, outcome.failure, d.UpgradeFailure), ""
		// Trying again would take the node out of service again, or feed the kernel what it has refused.
		if worker.Action == spokev1.ActionLoad && (outcome.ranModprobe || d.Stage == spokev1.StageSwapping) {
			d.UpgradeFailure.RetryAt = nil
		}
	case outcome.failure != "":
		d.Failure = d.failed(worker, outcome.failure, d.Failure)
	case worker.Action == spokev1.ActionCheck:
		d.Checked, d.UpgradeFailure = worker.Attempt, nil
	case worker.Action == spokev1.ActionUnload:
		d.Presence, d.Failure = spokev1.PresenceAbsent, nil
	default:
		d.Working, d.Presence, d.Failure = &worker.Config, spokev1.PresenceLoaded, nil
	}
}

func (d *decision) failed(worker *spokev1.ModuleWorker, message string, previous *spokev1.ModuleFailure) *spokev1.ModuleFailure {
	failure := &spokev1.ModuleFailure{Action: worker.Action, Attempt: worker.Attempt, Message: message, Count: 1}
	if previous != nil && previous.Attempt == worker.Attempt {
		failure.Count = previous.Count + 1
	}
	backoff := min(firstBackoff<<min(failure.Count-1, 16), maxBackoff)
	failure.RetryAt = new(metav1.NewTime(d.now.Add(backoff)).Rfc3339Copy())
	return failure
}

// act begins the next step, if it is time for one.
func (d *decision) act(pace *pace) {
	switch {
	case d.wanted() == nil:
		d.withdraw()
	case !d.outdated():
		d.settle(d.wanted())
	case d.Presence == spokev1.PresenceAbsent:
		// Nothing is in the way of the new configuration, but it is not spread once it has failed somewhere,
		// unless the old one will not load either.
		if pace.rejectedOn != "" && (d.Failure == nil || !d.due(d.UpgradeFailure)) {
			d.settle(d.Working)
		} else {
			d.start(spokev1.ActionLoad, d.load)
		}
	case d.Presence == spokev1.PresenceUncertain && d.Checked == "":
		// The unload was for a spec that has since been replaced.
		d.settle(d.Working)
	default:
		d.upgrade(pace)
	}
}

// settle makes sure that a configuration is loaded, and reopens the node.
func (d *decision) settle(config *spokev1.ModuleConfig) {
	if d.Presence != spokev1.PresenceLoaded {
		d.start(spokev1.ActionLoad, config)
		return
	}
	switch {
	case d.Stage == spokev1.StageSwapping && d.plugin.wanted:
		// The plugin's pod is made only once this stage has put the ready label back.
		d.Stage = spokev1.StageReopening
	case d.Stage != spokev1.StageReopening || !d.plugin.pending():
		d.Stage = ""
	}
}

func (d *decision) upgrade(pace *pace) {
	switch {
	case d.sharedWith() != "" || d.UpgradeFailure != nil && d.UpgradeFailure.RetryAt == nil:
		d.settle(d.Working)
	case d.Checked == "":
		// A node that has failed checks again whatever the pace, or two of them would wait for each other.
		if d.upgrading() || d.UpgradeFailure != nil || !d.unreachable && pace.admit() {
			d.Stage = spokev1.StageChecking
			d.start(spokev1.ActionCheck, d.load)
		} else {
			d.Stage = ""
		}
	case d.Presence == spokev1.PresenceLoaded && pace.rejectedOn != "":
		d.Stage = spokev1.StageChecking
	case d.Stage == spokev1.StageSwapping || !d.unreachable && pace.close():
		d.Stage = spokev1.StageSwapping
		d.unload()
	}
}

func (d *decision) withdraw() {
	if d.Presence == spokev1.PresenceAbsent || d.sharedWith() != "" {
		d.Working, d.Presence, d.Stage, d.Failure = nil, spokev1.PresenceAbsent, "", nil
		return
	}
	d.Stage = spokev1.StageRemoving
	d.unload()
}

func (d *decision) unload() {
	if d.blocker == "" && d.start(spokev1.ActionUnload, d.Working) {
		d.Presence = spokev1.PresenceUncertain
	}
}

// start records a worker, unless the same step has failed too recently or must wait for another Module's.
func (d *decision) start(action spokev1.ModuleAction, config *spokev1.ModuleConfig) bool {
	attempt := d.attempt(config)
	for _, failure := range []*spokev1.ModuleFailure{d.UpgradeFailure, d.Failure} {
		if failure != nil && failure.Attempt == attempt && !d.due(failure) {
			return false
		}
	}
	if d.awaited = d.opposedBy(action, config); d.awaited != "" || d.unreachable {
		return false
	}
	d.Workers++
	d.Worker = &spokev1.ModuleWorker{Action: action, Config: *config.DeepCopy(), Attempt: attempt, Since: metav1.NewTime(d.now).Rfc3339Copy()}
	return true
}

func (d *decision) due(failure *spokev1.ModuleFailure) bool {
	return failure == nil || failure.RetryAt != nil && !d.now.Before(failure.RetryAt.Time)
}

// upgrading is true while the node counts against maxUnavailable.
func (d *decision) upgrading() bool { return d.Stage == spokev1.StageChecking || d.closed() }

// closed is true while an upgrade keeps the node, or its devices, out of service.
func (d *decision) closed() bool {
	return d.Stage == spokev1.StageSwapping || d.Stage == spokev1.StageReopening
}

// serving is true while workloads may rely on the module, in its working configuration.
func (d *decision) serving() bool {
	return d.Presence == spokev1.PresenceLoaded && d.Stage != spokev1.StageSwapping && d.Stage != spokev1.StageRemoving
}

// idle is true when the record holds nothing worth keeping for a node that is not selected.
func (d *decision) idle() bool { return d.Working == nil && d.Worker == nil }

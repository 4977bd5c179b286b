package v1alpha1

import (
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
)

func moduleTypes() []runtime.Object { return []runtime.Object{&NodeModule{}, &NodeModuleList{}} }

// ModuleUpgradeTaint, with the effect NoSchedule, keeps new pods off a node while a module is swapped on it.
const ModuleUpgradeTaint = "muster.dev/module-upgrade"

// NodeModuleName names the record of a Module on a node. The hash keeps module a-b on node c apart from
// module a on node b-c.
func NodeModuleName(module, node string) string {
	sum := sha256.Sum256([]byte(module + "/" + node))
	return fmt.Sprintf("%s-%x", strings.TrimRight(fmt.Sprintf("%.200s", module+"-"+node), ".-"), sum[:5])
}

// NodeModule is the agent's record of one Module on one node. Only the agent writes it. Status is not a
// subresource, so that a record and its first step are created in one write.
//
// +kubebuilder:object:root=true
// +kubebuilder:selectablefield:JSONPath=`.spec.module`
// +kubebuilder:selectablefield:JSONPath=`.spec.node`
// +kubebuilder:printcolumn:name="Module",type=string,JSONPath=`.spec.module`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.node`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Kernel",type=string,JSONPath=`.status.kernel`,priority=1
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.status.working.image`,priority=1
type NodeModule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeModuleSpec `json:"spec"`
	// +optional
	Status NodeModuleStatus `json:"status,omitzero"`
}

// NodeModuleList is a list of NodeModules.
// +kubebuilder:object:root=true
type NodeModuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeModule `json:"items"`
}

// NodeModuleSpec says what a record is about.
type NodeModuleSpec struct {
	// Module is in the record's own namespace.
	Module string `json:"module"`
	Node   string `json:"node"`
}

// NodeModuleStatus is what the agent knows of a module on a node, and what it is doing there.
type NodeModuleStatus struct {
	// State and Message sum up the other fields.
	// +optional
	State ModuleState `json:"state,omitempty"`
	// +optional
	Message string `json:"message,omitempty"`
	// BootID and Kernel are those of the boot that Presence and Worker are about.
	// +optional
	BootID string `json:"bootID,omitempty"`
	// +optional
	Kernel string `json:"kernel,omitempty"`
	// Selector is the Module's, as it was when it last matched the node.
	// +optional
	Selector map[string]string `json:"selector,omitempty"`
	// Working is the configuration that last loaded on this kernel.
	// +optional
	Working *ModuleConfig `json:"working,omitempty"`
	// Presence says whether Working is in the kernel. It is empty when it is not.
	// +optional
	Presence ModulePresence `json:"presence,omitempty"`
	// Stage is how far an upgrade or a removal has come. It is empty outside them.
	// +optional
	Stage ModuleStage `json:"stage,omitempty"`
	// Checked identifies the attempt at an upgrade whose image was pulled and whose module was found.
	// +optional
	Checked string `json:"checked,omitempty"`
	// Worker is the step under way. It is recorded before its pod is created.
	// +optional
	Worker *ModuleWorker `json:"worker,omitempty"`
	// Workers counts the steps begun, so that each has a pod name of its own.
	// +optional
	Workers int64 `json:"workers,omitempty"`
	// UpgradeFailure is why the configuration that should replace Working has not.
	// +optional
	UpgradeFailure *ModuleFailure `json:"upgradeFailure,omitempty"`
	// Failure is why any other load or unload failed.
	// +optional
	Failure *ModuleFailure `json:"failure,omitempty"`
}

// ModuleState sums up a module on a node.
type ModuleState string

// The states of a module on a node.
const (
	// ModuleReady is for the current configuration, loaded on the current boot, with its device plugin ready.
	ModuleReady       ModuleState = "Ready"
	ModuleProgressing ModuleState = "Progressing"
	ModuleFailed      ModuleState = "Failed"
	// ModuleUnmapped is for a node whose kernel no mapping matches.
	ModuleUnmapped ModuleState = "Unmapped"
)

// ModulePresence says whether a module is in the kernel.
type ModulePresence string

// What is known of a module's presence.
const (
	PresenceAbsent ModulePresence = ""
	PresenceLoaded ModulePresence = "Loaded"
	// PresenceUncertain follows an unload that was begun and has not succeeded.
	PresenceUncertain ModulePresence = "Uncertain"
)

// ModuleStage is a stage of an upgrade or a removal.
type ModuleStage string

// The stages. An upgrade passes through the first three in order.
const (
	// StageChecking pulls the new image and looks for the module in it, while the node works on.
	StageChecking ModuleStage = "Checking"
	// StageSwapping closes the node, unloads and loads.
	StageSwapping ModuleStage = "Swapping"
	// StageReopening waits for the device plugin to be ready again.
	StageReopening ModuleStage = "Reopening"
	// StageRemoving stops the device plugin and unloads.
	StageRemoving ModuleStage = "Removing"
)

// ModuleConfig is all that it takes to load a module on one kernel, and to unload it again.
type ModuleConfig struct {
	Image string `json:"image"`
	// +optional
	Version  string         `json:"version,omitempty"`
	Modprobe kmmv1.Modprobe `json:"modprobe"`
	// +optional
	InTreeModulesToRemove []string `json:"inTreeModulesToRemove,omitempty"`
	// Access is the one part whose change needs no reload.
	// +optional
	Access ModuleAccess `json:"access,omitzero"`
}

// ModuleAccess is how a worker gets at a module's image.
type ModuleAccess struct {
	// +optional
	PullPolicy corev1.PullPolicy `json:"pullPolicy,omitempty"`
	// +optional
	PullSecret string `json:"pullSecret,omitempty"`
	// +optional
	ServiceAccount string `json:"serviceAccount,omitempty"`
}

// ModuleAction is what a worker does.
type ModuleAction string

// The actions of a worker.
const (
	ActionCheck  ModuleAction = "Check"
	ActionLoad   ModuleAction = "Load"
	ActionUnload ModuleAction = "Unload"
)

// ModuleWorker is one run of a worker pod.
type ModuleWorker struct {
	Action ModuleAction `json:"action"`
	Config ModuleConfig `json:"config"`
	// Attempt identifies Config together with the Module's retry annotation.
	Attempt string      `json:"attempt"`
	Since   metav1.Time `json:"since"`
}

// ModuleFailure is how a worker failed.
type ModuleFailure struct {
	Action  ModuleAction `json:"action"`
	Attempt string       `json:"attempt"`
	// Message is in modprobe's, the kubelet's or the API server's own words.
	Message string `json:"message"`
	// Count is how many times in a row.
	Count int32 `json:"count"`
	// RetryAt is unset when this attempt is not made again.
	// +optional
	RetryAt *metav1.Time `json:"retryAt,omitempty"`
}

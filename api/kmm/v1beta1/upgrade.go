package v1beta1

import "k8s.io/apimachinery/pkg/util/intstr"

// Upgrade is Muster's own setting for how a changed module is swapped on the nodes of one cluster.
type Upgrade struct {
	// MaxUnavailable is how many nodes may be swapping at once: a number, or a percentage of the targeted
	// nodes. It defaults to 1.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 1 : self.matches("^(100|[1-9][0-9]?)%$")`,message="must be at least 1, or a percentage from 1% to 100%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// Drain evicts a node's pods, within their disruption budgets, before the swap.
	// +optional
	Drain bool `json:"drain,omitempty"`
}

// Package nodestate is what the module loader tells the node writer, which alone writes Nodes.
package nodestate

import corev1 "k8s.io/api/core/v1"

// Modules answers from memory, and is safe to call concurrently.
type Modules interface {
	// OnNode says how kernel modules stand on this version of a node. While known is false the loader has not
	// read its records yet, and nothing that it set on the node may be withdrawn.
	OnNode(node *corev1.Node) (state Node, known bool)
	// Subscribe registers a function to call with a node's name when OnNode's answer for it may have changed.
	Subscribe(changed func(node string))
}

// Node is how kernel modules stand on one node.
type Node struct {
	// Modules has an entry for every Module in the cluster, whether or not it targets the node.
	Modules []Module
	// Labels and Taints are all that the loader wants on the node.
	Labels map[string]string
	Taints []corev1.Taint
}

// Module is how one Module stands on one node.
type Module struct {
	Namespace, Name string
	// Targeted is set when the Module selects the node.
	Targeted bool
	// Loaded is set when the module is loaded on the node's current boot.
	Loaded bool
	// Waiting says what a targeted module that is not loaded waits for.
	Waiting string
}

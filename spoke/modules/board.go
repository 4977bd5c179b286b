package modules

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	"muster.dev/muster/spoke/nodestate"
)

// board is where the loader posts how each Module stands, for the node writer to read.
type board struct {
	mu          sync.RWMutex
	postings    map[client.ObjectKey]*posting
	known       bool
	subscribers []func(node string)
}

// posting is how one Module stands on the nodes.
type posting struct {
	module *kmmv1.Module
	nodes  map[string]standing
}

// standing is how a Module stands on one boot of a node.
type standing struct {
	bootID, kernel string
	// loaded opens the gate.
	loaded  bool
	waiting string
	// The rest is what the loader wants on the Node.
	readyLabel, pluginLabel, taint bool
	version                        string
}

// Subscribe implements nodestate.Modules.
func (b *board) Subscribe(changed func(node string)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.subscribers = append(b.subscribers, changed)
}

// OnNode implements nodestate.Modules. It holds what it has against this version of the node, so a reboot
// takes the labels off and closes the gate before the loader has even heard of it.
func (b *board) OnNode(node *corev1.Node) (nodestate.Node, bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	state := nodestate.Node{Labels: map[string]string{}}
	for _, posting := range b.postings {
		module, standing := posting.module, posting.nodes[node.Name]
		if standing.taint {
			state.Taints = []corev1.Taint{upgradeTaint}
		}
		if standing.bootID != node.Status.NodeInfo.BootID || standing.kernel != kernelOf(node) {
			standing = noStanding
		}
		if standing.readyLabel {
			state.Labels[module.ReadyLabel()] = ""
			if standing.version != "" {
				state.Labels[module.LoadedVersionLabel()] = standing.version
			}
		}
		if standing.pluginLabel {
			state.Labels[module.PluginReadyLabel()] = ""
		}
		entry := nodestate.Module{
			Namespace: module.Namespace, Name: module.Name, Loaded: standing.loaded,
			Targeted: labels.SelectorFromValidatedSet(module.Spec.Selector).Matches(labels.Set(node.Labels)),
		}
		if entry.Targeted && !entry.Loaded {
			entry.Waiting = cmp.Or(standing.waiting, "not loaded on this boot")
		}
		state.Modules = append(state.Modules, entry)
	}
	slices.SortFunc(state.Modules, func(a, b nodestate.Module) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return state, b.known
}

var noStanding standing

// post replaces a Module's posting, or with nil takes it down, and tells of the nodes that this affects.
func (b *board) post(key client.ObjectKey, next *posting, nodes []corev1.Node) {
	b.mu.Lock()
	defer b.mu.Unlock()
	previous := b.postings[key]
	if next == nil {
		delete(b.postings, key)
	} else {
		b.postings[key] = next
	}
	if previous == next {
		return
	}
	all := previous == nil || next == nil || !maps.Equal(previous.module.Spec.Selector, next.module.Spec.Selector)
	for i := range nodes {
		if name := nodes[i].Name; all || previous.nodes[name] != next.nodes[name] {
			b.notify(name)
		}
	}
}

// open lets the node writer trust the board, once it has a posting for each of the Modules.
func (b *board) open(modules []kmmv1.Module, nodes []corev1.Node) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range modules {
		if b.postings[client.ObjectKeyFromObject(&modules[i])] == nil {
			return
		}
	}
	b.known = true
	for i := range nodes {
		b.notify(nodes[i].Name)
	}
}

func (b *board) isOpen() bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.known
}

func (b *board) notify(node string) {
	for _, changed := range b.subscribers {
		changed(node)
	}
}

package modules

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// neighboursOf returns the other Modules' records of the same node. They are the cache's, and not to be changed.
func neighboursOf(ctx context.Context, reader client.Reader, record *spokev1.NodeModule) ([]spokev1.NodeModule, error) {
	var onNode spokev1.NodeModuleList
	err := reader.List(ctx, &onNode, client.MatchingFields{nodeIndex: record.Spec.Node}, client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(onNode.Items, func(other spokev1.NodeModule) bool { return other.UID == record.UID }), err
}

// neighbour names a Module whose record of this boot matches, the same one each time.
func (d *decision) neighbour(matches func(*spokev1.NodeModuleStatus) bool) (name string) {
	for i := range d.neighbours {
		if other := &d.neighbours[i]; other.Status.BootID == d.bootID && matches(&other.Status) {
			name = max(name, other.Namespace+"/"+other.Spec.Module)
		}
	}
	return name
}

// sharedWith names another Module that relies on the working configuration's kernel modules, as in a rename.
func (d *decision) sharedWith() string {
	return d.neighbour(func(other *spokev1.NodeModuleStatus) bool {
		return other.Presence == spokev1.PresenceLoaded && other.Stage != spokev1.StageRemoving && overlap(d.Working, other.Working)
	})
}

// opposedBy names another Module whose worker is doing the opposite of a step. Loading a module that is still
// there succeeds, so if the two ran at once, one record would say Loaded of what the other had just removed.
func (d *decision) opposedBy(action spokev1.ModuleAction, config *spokev1.ModuleConfig) string {
	return d.neighbour(func(other *spokev1.NodeModuleStatus) bool {
		return other.Worker != nil && other.Worker.Action != action && action != spokev1.ActionCheck &&
			other.Worker.Action != spokev1.ActionCheck && overlap(config, &other.Worker.Config)
	})
}

// overlap is true when two configurations name a kernel module in common.
func overlap(a, b *spokev1.ModuleConfig) bool {
	if a == nil || b == nil {
		return false
	}
	names := kernelModules(a)
	return slices.ContainsFunc(kernelModules(b), func(name string) bool { return name != "" && slices.Contains(names, name) })
}

func kernelModules(config *spokev1.ModuleConfig) []string {
	names := []string{kmmv1.KernelName(config.Modprobe.ModuleName)}
	for _, name := range config.Modprobe.ModulesLoadingOrder {
		names = append(names, kmmv1.KernelName(name))
	}
	return names
}

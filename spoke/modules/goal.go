package modules

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

// goal is what a Module asks of one node: to load a configuration, to remove the module, or with neither, to
// keep what the node has.
type goal struct {
	selected bool
	load     *spokev1.ModuleConfig
	remove   bool
	// keepsPlugin holds a device plugin that has no module where it is, since the spec cannot be trusted.
	keepsPlugin bool
	// state and why are set when the node cannot become ready as things stand.
	state spokev1.ModuleState
	why   string
}

// intent is a Module, compiled.
type intent struct {
	*kmmv1.Module
	// invalid is why the spec is not acted on. Nodes then keep what they have.
	invalid  error
	selector labels.Selector
	// matched is how many nodes the selector matches.
	matched  int
	upgrade  kmmv1.Upgrade
	mapper   *kmmv1.Mapper
	byKernel map[string]goal
}

func newIntent(module *kmmv1.Module, nodes []corev1.Node) *intent {
	in := &intent{Module: module, selector: labels.SelectorFromValidatedSet(module.Spec.Selector), byKernel: map[string]goal{}}
	for i := range nodes {
		if in.selects(&nodes[i]) {
			in.matched++
		}
	}
	in.invalid = in.compile()
	return in
}

func (in *intent) compile() error {
	if len(validation.IsQualifiedName(in.PluginReadyLabel())) > 0 {
		return errors.New("the Module's name and namespace are too long for its node labels")
	}
	if err := in.Spec.Validate(); err != nil {
		return err
	}
	if text, set := in.Annotations[wire.ModuleUpgradeAnnotation]; set {
		if err := json.Unmarshal([]byte(text), &in.upgrade); err != nil {
			return fmt.Errorf("annotation %s: %w", wire.ModuleUpgradeAnnotation, err)
		}
		if _, err := intstr.GetScaledValueFromIntOrPercent(in.budget(), 0, false); err != nil {
			return fmt.Errorf("annotation %s: maxUnavailable: %w", wire.ModuleUpgradeAnnotation, err)
		}
	}
	if in.Spec.ModuleLoader == nil {
		return nil
	}
	var err error
	in.mapper, err = kmmv1.NewMapper(in.Namespace, in.Name, &in.Spec.ModuleLoader.Container)
	return err
}

func (in *intent) budget() *intstr.IntOrString {
	return intstr.ValueOrDefault(in.upgrade.MaxUnavailable, intstr.FromInt32(1))
}

// maxUnavailable rounds a percentage down, but always lets one node go.
func (in *intent) maxUnavailable() int {
	nodes, _ := intstr.GetScaledValueFromIntOrPercent(in.budget(), in.matched, false) // compile has checked it.
	return max(nodes, 1)
}

func (in *intent) selects(node *corev1.Node) bool {
	return in.selector.Matches(labels.Set(node.Labels))
}

func (in *intent) deleted() bool { return in.DeletionTimestamp != nil }

// goalFor removes only on a positive instruction: the Module's deletion, or a label or selector that leaves
// this node out while it still picks others.
func (in *intent) goalFor(node *corev1.Node, record *spokev1.NodeModuleStatus) goal {
	selected, pluginAlone := in.selects(node), in.Spec.ModuleLoader == nil && in.Spec.DevicePlugin != nil
	mistyped := in.matched == 0 && !maps.Equal(record.Selector, in.Spec.Selector)
	switch {
	case in.deleted():
		return goal{remove: true}
	case in.invalid != nil:
		return goal{selected: selected, keepsPlugin: pluginAlone, state: spokev1.ModuleFailed, why: in.invalid.Error()}
	case mistyped && pluginAlone:
		return goal{keepsPlugin: true, state: spokev1.ModuleFailed, why: fmt.Sprintf("selector %s matches no node, so the device plugin keeps running", in.selector)}
	case mistyped && record.Working != nil:
		return goal{state: spokev1.ModuleFailed, why: fmt.Sprintf("selector %s matches no node, so the module stays loaded", in.selector)}
	case !selected || in.Spec.ModuleLoader == nil:
		return goal{selected: selected, remove: true}
	}
	if version := in.Spec.ModuleLoader.Container.Version; version != "" {
		if wanted, labelled := node.Labels[in.WantedVersionLabel()]; wanted != version {
			return goal{
				selected: true, remove: !labelled,
				state: spokev1.ModuleProgressing, why: fmt.Sprintf("waiting for the node label %s=%s", in.WantedVersionLabel(), version),
			}
		}
	}
	kernel := kernelOf(node)
	if _, known := in.byKernel[kernel]; !known {
		in.byKernel[kernel] = in.resolve(kernel)
	}
	return in.byKernel[kernel]
}

func (in *intent) resolve(kernel string) goal {
	if kernel == "" {
		return goal{selected: true, state: spokev1.ModuleProgressing, why: "waiting for the kubelet to report its kernel"}
	}
	resolved, err := in.mapper.Resolve(kernel)
	if err != nil {
		return goal{selected: true, state: spokev1.ModuleFailed, why: err.Error()}
	}
	if resolved == nil {
		return goal{selected: true, state: spokev1.ModuleUnmapped, why: "no kernel mapping matches " + kernel}
	}
	loader := in.Spec.ModuleLoader
	// The record's schema would fill this in too, and the record must not then differ from the spec for ever.
	modprobe := loader.Container.Modprobe
	modprobe.DirName = cmp.Or(modprobe.DirName, "/opt")
	return goal{selected: true, load: &spokev1.ModuleConfig{
		Image:                 resolved.Image,
		Version:               loader.Container.Version,
		Modprobe:              modprobe,
		InTreeModulesToRemove: resolved.InTreeModulesToRemove,
		Access: spokev1.ModuleAccess{
			PullPolicy:     loader.Container.ImagePullPolicy,
			PullSecret:     cmp.Or(in.Spec.ImageRepoSecret, &corev1.LocalObjectReference{}).Name,
			ServiceAccount: loader.ServiceAccountName,
		},
	}}
}

// ignoredFields lists what the spec sets and the agent does not act on.
func (in *intent) ignoredFields() []string {
	if in.Spec.ModuleLoader == nil {
		return nil
	}
	container := &in.Spec.ModuleLoader.Container
	build, sign, tls := container.Build != nil, container.Sign != nil, container.RegistryTLS != kmmv1.TLS{}
	for _, mapping := range container.KernelMappings {
		build, sign = build || mapping.Build != nil, sign || mapping.Sign != nil
		tls = tls || mapping.RegistryTLS != nil && *mapping.RegistryTLS != kmmv1.TLS{}
	}
	raw := container.Modprobe.ModuleName == ""
	var fields []string
	for _, field := range []struct {
		set  bool
		note string
	}{
		{build, "build (images are built on the hub)"},
		{sign, "sign (images are signed on the hub)"},
		{tls, "registryTLS (each node's container runtime decides how it pulls)"},
		{raw && len(container.Modprobe.Parameters) > 0, "parameters (rawArgs replace them)"},
		{raw && container.Modprobe.Args != nil, "args (rawArgs replace them)"},
	} {
		if field.set {
			fields = append(fields, field.note)
		}
	}
	return fields
}

// kernelOf is the release as uname prints it, which names the directory of its modules.
func kernelOf(node *corev1.Node) string { return strings.TrimSpace(node.Status.NodeInfo.KernelVersion) }

// sameModule is true when going from one configuration to the other changes nothing in the kernel.
func sameModule(a, b *spokev1.ModuleConfig) bool {
	if a == nil || b == nil {
		return false
	}
	other := *b
	other.Access = a.Access
	return equality.Semantic.DeepEqual(*a, other)
}

// fingerprint identifies values of API types, which always have a JSON form.
func fingerprint(values ...any) string {
	text, err := json.Marshal(values)
	utilruntime.Must(err)
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

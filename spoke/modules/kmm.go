package modules

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// kmmRecords are KMM's NodeModulesConfigs. KMM counts as installed while their CRD is.
var kmmRecords = kmmv1.GroupVersion.WithResource("nodemodulesconfigs")

// nodeModulesConfig is the part of KMM's record of a node that is evidence.
type nodeModulesConfig struct {
	metav1.ObjectMeta `json:"metadata"`

	Status struct {
		Modules []kmmEvidence `json:"modules"`
	} `json:"status"`
}

type kmmEvidence struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Version   string `json:"version"`
	BootID    string `json:"bootId"`
	Config    struct {
		KernelVersion         string         `json:"kernelVersion"`
		ContainerImage        string         `json:"containerImage"`
		InTreeModulesToRemove []string       `json:"inTreeModulesToRemove"`
		Modprobe              kmmv1.Modprobe `json:"modprobe"`
	} `json:"config"`
}

// kmm follows whether KMM is installed, which may change while the agent runs, and reads its records if so.
type kmm struct {
	client dynamic.Interface

	mu sync.Mutex
	// crd is nil before the start, and records while KMM is not installed.
	crd     toolscache.ResourceEventHandlerRegistration
	records toolscache.SharedIndexInformer
	stop    context.CancelFunc
}

// KMM is noticed by its CRD, and its records are then the evidence.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=list;watch
// +kubebuilder:rbac:groups=kmm.sigs.x-k8s.io,resources=nodemodulesconfigs,verbs=list;watch

// start watches until ctx ends, and calls changed whenever an answer may have changed.
func (k *kmm) start(ctx context.Context, changed func()) error {
	crds := dynamicinformer.NewFilteredDynamicInformer(k.client, apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"),
		"", 0, nil, func(options *metav1.ListOptions) {
			options.FieldSelector = fields.OneTermEqualSelector("metadata.name", kmmRecords.GroupResource().String()).String()
		}).Informer()
	registration, err := crds.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { k.follow(ctx, changed) },
		DeleteFunc: func(any) {
			k.mu.Lock()
			k.stop()
			k.records = nil
			k.mu.Unlock()
			changed()
		},
	})
	if err != nil {
		return err
	}
	k.mu.Lock()
	k.crd = registration
	k.mu.Unlock()
	go crds.RunWithContext(ctx)
	go whenSynced(ctx, registration.HasSyncedChecker(), changed)
	return nil
}

func (k *kmm) follow(ctx context.Context, changed func()) {
	records := dynamicinformer.NewFilteredDynamicInformer(k.client, kmmRecords, "", 0, nil, nil).Informer()
	// Neither call can fail on an informer that has not been started.
	_ = records.SetTransform(func(object any) (any, error) {
		raw, ok := object.(*unstructured.Unstructured)
		if !ok {
			return object, nil
		}
		record := &nodeModulesConfig{}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, record)
		record.ObjectMeta = metav1.ObjectMeta{Name: record.Name, ResourceVersion: record.ResourceVersion}
		return record, err
	})
	_, _ = records.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	ctx, k.stop = context.WithCancel(ctx)
	k.records = records
	go records.RunWithContext(ctx)
	go whenSynced(ctx, records.HasSyncedChecker(), changed)
}

func whenSynced(ctx context.Context, synced toolscache.DoneChecker, then func()) {
	if toolscache.WaitFor(ctx, "", synced) {
		then()
	}
}

// installed says whether KMM is. That is known once the answer, and KMM's records if there are any, have been read.
func (k *kmm) installed() (installed, known bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.records != nil, k.crd != nil && k.crd.HasSynced() && (k.records == nil || k.records.HasSynced())
}

// evidence returns what KMM has loaded of a Module on the node's current boot, or nil.
func (k *kmm) evidence(module *kmmv1.Module, node *corev1.Node) *spokev1.ModuleConfig {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.records == nil {
		return nil
	}
	object, _, _ := k.records.GetStore().GetByKey(node.Name) // An informer's store has no errors.
	record, found := object.(*nodeModulesConfig)
	if !found {
		return nil
	}
	at := slices.IndexFunc(record.Status.Modules, func(e kmmEvidence) bool {
		return e.Namespace == module.Namespace && e.Name == module.Name &&
			e.BootID == node.Status.NodeInfo.BootID && e.Config.KernelVersion == strings.TrimSuffix(kernelOf(node), "+")
	})
	if at < 0 {
		return nil
	}
	e := &record.Status.Modules[at]
	return &spokev1.ModuleConfig{
		Image: e.Config.ContainerImage, Version: e.Version, Modprobe: e.Config.Modprobe, InTreeModulesToRemove: e.Config.InTreeModulesToRemove,
	}
}

// standDown leaves a Module to KMM, with its labels and counters, and only reports on it.
func (l *loader) standDown(ctx context.Context, in *intent, nodes []corev1.Node) (time.Duration, error) {
	var verdicts []verdict
	for i := range nodes {
		if node := &nodes[i]; in.selects(node) {
			verdicts = append(verdicts, kmmVerdict(in, node, l.kmm.evidence(in.Module, node)))
		}
	}
	l.post(in, verdicts, nodes)

	key := client.ObjectKeyFromObject(in)
	if err := errors.Join(
		l.forget(ctx, key), l.syncPlugin(ctx, key, nil, nil), l.setFinalizer(ctx, in.Module, controllerutil.RemoveFinalizer),
	); err != nil || in.deleted() {
		return 0, client.IgnoreNotFound(err)
	}
	return l.publish(ctx, in.Module, summarize(in, verdicts), in.Status)
}

func kmmVerdict(in *intent, node *corev1.Node, loaded *spokev1.ModuleConfig) verdict {
	goal := in.goalFor(node, &spokev1.NodeModuleStatus{})
	_, pluginReady := node.Labels[in.PluginReadyLabel()]
	pluginPending := in.Spec.DevicePlugin != nil && !pluginReady
	v := verdict{
		node: node.Name, selected: true, current: sameModule(goal.load, loaded), state: spokev1.ModuleProgressing,
		standing: standing{bootID: node.Status.NodeInfo.BootID, kernel: kernelOf(node), loaded: loaded != nil},
	}
	if in.Spec.ModuleLoader == nil {
		v.loaded, v.current = !pluginPending, !pluginPending
	}
	switch {
	case goal.state != "":
		v.state, v.message = goal.state, goal.why
	case !v.current && in.Spec.ModuleLoader != nil:
		v.message = "waiting for KMM to load the module"
	case pluginPending:
		v.message = "waiting for KMM's device plugin"
	default:
		v.state = spokev1.ModuleReady
	}
	if !v.loaded {
		v.waiting = v.message
	}
	return v
}

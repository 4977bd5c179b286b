package chaos_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	consul "github.com/hashicorp/consul/api"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

// sighting is a fact as it was seen.
type sighting struct {
	// shows is the revisions that it mentions.
	shows string
	// identity changes when it is removed and made again.
	identity string
}

type sightings map[fact]sighting

var (
	unitWord     = regexp.MustCompile(`(reviewer-)?chaos-[a-z]+(-odd|-even)?`)
	revisionWord = regexp.MustCompile(`\brev\d+\b`)
)

// add records something whose name mentions a unit. A second one of the same description shows as a leak.
func (s sightings) add(cluster, format, name, identity string, content any) {
	word := unitWord.FindString(name)
	if word == "" {
		return
	}
	text, err := json.Marshal(content)
	Expect(err).NotTo(HaveOccurred())
	revisions := revisionWord.FindAllString(string(text), -1)
	slices.Sort(revisions)
	key := fact{cluster, fmt.Sprintf(format, word)}
	if _, duplicate := s[key]; duplicate {
		key.what += " again, as " + name
	}
	s[key] = sighting{strings.Join(slices.Compact(revisions), ","), identity}
}

func workFact(kind, name string) string { return "work of " + kind + " " + name }

// observer reads what is true for one spoke, with none of Muster's own reports but the record of a loaded module.
type observer struct {
	hub, spoke *harness.Cluster
	consul     *consul.ACL

	mu sync.Mutex
	// removals counts how often a label or taint has left a node. Unlike objects, they have no UID to tell.
	removals map[fact]int
}

func newObserver(fleet *harness.Fleet, spoke *harness.Cluster) *observer {
	consulClient, err := consul.NewClient(&consul.Config{Scheme: "http", Address: fleet.Sandbox.ConsulAddress, Token: fleet.Sandbox.ConsulToken})
	Expect(err).NotTo(HaveOccurred())
	o := &observer{hub: fleet.Hub, spoke: spoke, consul: consulClient.ACL(), removals: map[fact]int{}}

	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	watches, err := cache.New(spoke.Config, cache.Options{})
	Expect(err).NotTo(HaveOccurred())
	informer, err := watches.GetInformer(ctx, &corev1.Node{})
	Expect(err).NotTo(HaveOccurred())
	Expect(informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		remaining := o.marks(after.(*corev1.Node))
		o.mu.Lock()
		defer o.mu.Unlock()
		for mark := range o.marks(before.(*corev1.Node)) {
			if _, kept := remaining[mark]; !kept {
				o.removals[mark]++
			}
		}
	}})).Error().To(Succeed())
	go func() {
		defer GinkgoRecover()
		Expect(watches.Start(ctx)).To(Succeed())
	}()
	Expect(watches.WaitForCacheSync(ctx)).To(BeTrue())
	return o
}

func (o *observer) observe(ctx context.Context) (sightings, error) {
	seen := sightings{}
	return seen, errors.Join(o.works(ctx, seen), o.objects(ctx, seen), o.nodes(ctx, seen), o.modules(ctx, seen), o.acls(seen))
}

func (o *observer) works(ctx context.Context, seen sightings) error {
	works := &workv1.ManifestWorkList{}
	err := o.hub.List(ctx, works, client.InNamespace(o.spoke.WorkNamespace()))
	for _, work := range works.Items {
		seen.add(o.spoke.Name, workFact(work.Labels[wire.KindLabel], "%s"), work.Labels[wire.NameLabel], string(work.UID), nil)
	}
	return err
}

var observedKinds = []schema.GroupVersionKind{
	{Version: "v1", Kind: "ConfigMap"}, {Version: "v1", Kind: "Secret"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRoleBinding"},
	kmmv1.GroupVersion.WithKind("Module"),
	spokev1.GroupVersion.WithKind("NodePolicy"), spokev1.GroupVersion.WithKind("NodeRegistration"),
	spokev1.GroupVersion.WithKind(spokev1.AclPolicyKind), spokev1.GroupVersion.WithKind(spokev1.AclRoleKind),
	spokev1.GroupVersion.WithKind(spokev1.AclBindingKind), spokev1.GroupVersion.WithKind(spokev1.AuthMethodKind),
}

func (o *observer) objects(ctx context.Context, seen sightings) error {
	for _, kind := range observedKinds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		if err := o.spoke.List(ctx, list); err != nil {
			return err
		}
		for _, item := range list.Items {
			content := maps.Clone(item.Object)
			delete(content, "metadata")
			delete(content, "status")
			seen.add(o.spoke.Name, kind.Kind+" %s", item.GetName(), string(item.GetUID()), content)
		}
	}
	return nil
}

func (o *observer) marks(node *corev1.Node) sightings {
	marks := sightings{}
	for key, value := range node.Labels {
		marks.add(o.spoke.Name, "label %s on "+node.Name, key, "", value)
	}
	for _, taint := range node.Spec.Taints {
		marks.add(o.spoke.Name, "taint %s on "+node.Name, taint.Key, "", taint.Value)
	}
	return marks
}

func (o *observer) nodes(ctx context.Context, seen sightings) error {
	nodes := &corev1.NodeList{}
	err := o.spoke.List(ctx, nodes)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, node := range nodes.Items {
		for mark, s := range o.marks(&node) {
			seen[mark] = sighting{s.shows, fmt.Sprint("removals: ", o.removals[mark])}
		}
	}
	return err
}

// modules counts a module as loaded only on the node's current boot. Any new worker changes its identity.
func (o *observer) modules(ctx context.Context, seen sightings) error {
	records := &spokev1.NodeModuleList{}
	if err := o.spoke.List(ctx, records); err != nil {
		return err
	}
	for _, record := range records.Items {
		node, status := &corev1.Node{}, record.Status
		if err := o.spoke.Get(ctx, client.ObjectKey{Name: record.Spec.Node}, node); err != nil {
			return err
		}
		format := "unloaded %s on " + node.Name
		if status.Presence == spokev1.PresenceLoaded && status.BootID == node.Status.NodeInfo.BootID {
			format = "loaded %s " + revisionWord.FindString(status.Working.Image) + " on " + node.Name
		}
		seen.add(o.spoke.Name, format, record.Spec.Module, fmt.Sprint(record.UID, ", workers: ", status.Workers), nil)
	}
	return nil
}

func (o *observer) acls(seen sightings) error {
	ours := func(name string) bool { return strings.HasPrefix(name, o.spoke.Name+"_") }
	policies, _, policiesErr := o.consul.PolicyList(nil)
	roles, _, rolesErr := o.consul.RoleList(nil)
	methods, _, methodsErr := o.consul.AuthMethodList(nil)
	errs := []error{policiesErr, rolesErr, methodsErr}
	for _, entry := range policies {
		if !ours(entry.Name) {
			continue
		}
		policy, _, err := o.consul.PolicyRead(entry.ID, nil)
		if errs = append(errs, err); policy != nil {
			seen.add(o.spoke.Name, "Consul policy %s", entry.Name, entry.ID, policy.Rules)
		}
	}
	for _, role := range roles {
		if ours(role.Name) {
			seen.add(o.spoke.Name, "Consul role %s", role.Name, role.ID, role.ServiceIdentities)
		}
	}
	for _, method := range methods {
		if !ours(method.Name) {
			continue
		}
		seen.add(o.spoke.Name, "Consul method %s", method.Name, fmt.Sprint(method.CreateIndex), method.Description)
		rules, _, err := o.consul.BindingRuleList(method.Name, nil)
		errs = append(errs, err)
		for _, rule := range rules {
			seen.add(o.spoke.Name, "Consul rule %s", rule.BindName, rule.ID, rule.Selector)
		}
	}
	return errors.Join(errs...)
}

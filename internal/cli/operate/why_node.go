package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api"
	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/hub/fleet"
)

type nodeQuestion struct{ name, kubeconfig string }

// names reports whether a spoke's message has a node's name as a word.
func names(message, node string) bool {
	return slices.Contains(strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(` ,;:()"`, r) }), node)
}

// traceNode ends the chain at a node. A spoke reports totals and one bounded message, which names the nodes
// in trouble as far as it has room; the rest is on the spoke.
func (t *trace) traceNode(ctx context.Context, f *delivery.Finding, cluster *fleet.Cluster, standing delivery.Standing, q nodeQuestion) error {
	switch {
	case q.kubeconfig != "":
		return t.askSpoke(ctx, f, cluster, standing, q)
	case names(standing.Message, q.name):
		t.add("node", standing.State, "%s", standing.Message)
	case standing.State == hubv1.StateReady:
		t.add("node", standing.State, "every targeted node is done; --spoke-kubeconfig tells whether %s is one", q.name)
	default:
		t.add("node", hubv1.StateWaiting, "the cluster's report does not name %s; add --spoke-kubeconfig to ask the cluster", q.name)
	}
	return nil
}

func (t *trace) askSpoke(ctx context.Context, f *delivery.Finding, cluster *fleet.Cluster, standing delivery.Standing, q nodeQuestion) error {
	config, err := clientcmd.BuildConfigFromFlags("", q.kubeconfig)
	if err != nil {
		return fmt.Errorf("--spoke-kubeconfig: %w", err)
	}
	spoke, err := client.New(config, client.Options{Scheme: api.NewScheme()})
	if err != nil {
		return err
	}
	node := &corev1.Node{}
	if err := spoke.Get(ctx, client.ObjectKey{Name: q.name}, node); err != nil {
		return err
	}
	var module *kmmhubv1.ManagedClusterModule
	if f.Revision != nil {
		object, _ := f.Revision.For(cluster) // it has rendered
		module, _ = object.(*kmmhubv1.ManagedClusterModule)
	}
	if module == nil {
		var taints []string
		for _, taint := range node.Spec.Taints {
			taints = append(taints, taint.ToString())
		}
		t.add("result", standing.State, "%s", cmp.Or(standing.Message, "in effect"))
		t.add("node", hubv1.StateReady, "%s has labels %s and taints %s", node.Name,
			strings.ReplaceAll(labels.Set(node.Labels).String(), ",", ", "), cmp.Or(strings.Join(taints, ", "), "none"))
		return nil
	}

	record, selector := &spokev1.NodeModule{}, labels.SelectorFromSet(module.Spec.ModuleSpec.Selector)
	err = spoke.Get(ctx, client.ObjectKey{Namespace: module.Spec.SpokeNamespace, Name: spokev1.NodeModuleName(module.Name, node.Name)}, record)
	who := fmt.Sprintf("%s (kernel %s)", node.Name, node.Status.NodeInfo.KernelVersion)
	switch {
	case apierrors.IsNotFound(err) && !selector.Matches(labels.Set(node.Labels)):
		t.add("node", hubv1.StateDegraded, "%s is not targeted: it lacks the labels %s", who, selector)
	case apierrors.IsNotFound(err):
		t.add("node", hubv1.StateWaiting, "Muster has no record of %s; where KMM runs, its NodeModulesConfig has one", who)
	case err != nil:
		return err
	default:
		state := map[spokev1.ModuleState]hubv1.State{spokev1.ModuleReady: hubv1.StateReady, spokev1.ModuleProgressing: hubv1.StateProgressing}[record.Status.State]
		t.add("node", cmp.Or(state, hubv1.StateDegraded), "%s: %s", who, cmp.Or(record.Status.Message, "loaded on this boot"))
	}
	return nil
}

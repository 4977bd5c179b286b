package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/internal/cli/screen"
)

func whyCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	var (
		cluster string
		node    nodeQuestion
		output  format
	)
	command := &cobra.Command{
		Use:   "why KIND/NAME --cluster CLUSTER",
		Short: "Trace one object to one cluster, down to the real error",
		Long: "Trace one object to one cluster: selection, rendering, rollout, work, spoke object and node. " +
			"Exits with 1 unless it is Ready there.",
		Example:           "  kubectl muster why mcm/nic-driver --cluster spoke-1 --node node-2",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeObject(flags),
		RunE: run(flags, func(ctx context.Context, h *hub, out *screen.Screen, args []string) error {
			trace, err := h.why(ctx, args[0], cluster, node)
			if err != nil {
				return err
			}
			return output.show(out, trace)
		}),
	}
	command.Flags().StringVar(&cluster, "cluster", "", "the cluster to trace it to")
	command.Flags().StringVar(&node.name, "node", "", "go on to this node")
	command.Flags().StringVar(&node.kubeconfig, "spoke-kubeconfig", "", "read --node from the cluster itself, which knows more than it reports")
	cobra.CheckErr(command.MarkFlagRequired("cluster"))
	completeCluster(command, flags)
	output.addTo(command)
	return command
}

// trace is the answer of `why`.
type trace struct {
	Object  string `json:"object"`
	Cluster string `json:"cluster"`
	// State is empty if the cluster is not selected and has nothing.
	State hubv1.State `json:"state,omitempty"`
	Links []link      `json:"links"`
}

// link is one step on the way from a hub object to a node.
type link struct {
	Step    string      `json:"step"`
	State   hubv1.State `json:"state"`
	Message string      `json:"message"`
}

func (t *trace) add(step string, state hubv1.State, format string, args ...any) {
	t.Links = append(t.Links, link{Step: step, State: state, Message: fmt.Sprintf(format, args...)})
}

func (t *trace) yes() bool { return t.State == hubv1.StateReady }

func (t *trace) print(out *screen.Screen, _ bool) {
	state := stateText(t.State)
	state.Text = cmp.Or(state.Text, "not selected")
	out.Line(screen.Text{Text: t.Object + " on " + t.Cluster + ": "}, state)
	out.Line()
	for _, link := range t.Links {
		label := stateText(link.State)
		mark := map[hubv1.State]string{hubv1.StateReady: "✓", hubv1.StateDegraded: "✗", hubv1.StateOffline: "✗"}[link.State]
		label.Text = fmt.Sprintf("%s %-10s", cmp.Or(mark, "…"), link.Step)
		out.Paragraph(label, link.Message)
	}
}

func (h *hub) why(ctx context.Context, reference, clusterName string, node nodeQuestion) (*trace, error) {
	object, err := h.get(ctx, reference)
	if err != nil {
		return nil, err
	}
	findings, clusters, err := h.survey(ctx, clusterName, object)
	if err != nil {
		return nil, err
	}
	f, cluster := findings[0], clusters.Cluster(clusterName)
	t := &trace{Object: f.Key.String(), Cluster: clusterName}
	var standing delivery.Standing
	if len(f.Clusters) > 0 {
		standing = f.Clusters[0]
	}
	if t.State = standing.State; !standing.Selected {
		t.add("selection", hubv1.StateDegraded, "not selected: %s", whyNotSelected(f, cluster))
		if t.State == hubv1.StateRemoving {
			t.add("removal", t.State, "%s", standing.Message)
		}
		return t, nil
	}
	t.add("selection", hubv1.StateReady, "the cluster is selected")
	if !t.traceHub(f, cluster, standing) {
		return t, nil
	}
	for _, digest := range standing.Works {
		work := &workv1.ManifestWork{}
		if err := h.Get(ctx, client.ObjectKeyFromObject(digest), work); err != nil {
			return nil, err
		}
		t.traceWork(work, digest)
	}
	if !standing.Applied {
		return t, nil
	}
	if len(standing.Nodes) > 0 {
		t.add("nodes", standing.State, "%s", nodeTotals(standing.Nodes))
	}
	if node.name == "" || node.kubeconfig == "" && !names(standing.Message, node.name) {
		t.add("result", standing.State, "%s", cmp.Or(standing.Message, "in effect"))
	}
	if node.name == "" {
		return t, nil
	}
	return t, t.traceNode(ctx, f, cluster, standing, node)
}

func whyNotSelected(f *delivery.Finding, cluster *fleet.Cluster) string {
	switch {
	case f.Object.GetDeletionTimestamp() != nil:
		return "the object is being deleted"
	case cluster.Leaving:
		return "the cluster is leaving the fleet"
	case f.Selection == nil:
		return f.Stall.Message
	case !f.Selection.Matches(cluster):
		return f.Selection.Mismatch(cluster)
	default:
		return "Placement " + f.Selection.Placement.String() + " has not decided on it"
	}
}

// traceHub covers what happens before a work is written, and reports whether the chain goes on.
func (t *trace) traceHub(f *delivery.Finding, cluster *fleet.Cluster, standing delivery.Standing) bool {
	keeps := ""
	if running := standing.Running(); running != "" {
		keeps = "; the cluster keeps revision " + running
	}
	applier := map[fleet.Applier]string{
		fleet.Agent: "Muster's agent", fleet.AddOn: "Muster's add-on", fleet.Klusterlet: "a klusterlet alone",
	}[cluster.Applier]
	if standing.State == hubv1.StateOffline {
		t.add("cluster", standing.State, "no heartbeat from %s: %s", applier, standing.Message)
		return false
	}
	if cluster.Online {
		t.add("cluster", hubv1.StateReady, "online, with %s", applier)
	}

	if f.Revision != nil {
		if _, err := f.Revision.Render(cluster); err != nil {
			t.add("render", standing.State, "%s%s", standing.Message, keeps)
			return false
		}
		t.add("render", hubv1.StateReady, "revision %s", f.Revision.ID)
	}
	current := slices.ContainsFunc(standing.Works, func(work *delivery.Work) bool { return work.Observation.Reason == standing.Reason })
	switch {
	case standing.State == hubv1.StateWaiting && f.Status.Rollout.Failed():
		t.add("rollout", hubv1.StateDegraded, "%s: %s%s", f.Status.Rollout.Phase, f.Status.Rollout.Message, keeps)
	case standing.State == hubv1.StateWaiting:
		t.add("rollout", standing.State, "%s%s", standing.Message, keeps)
	case standing.Applied || current:
		t.add("rollout", hubv1.StateReady, "nothing holds this cluster back")
		return true
	case standing.State == hubv1.StateDegraded:
		t.add("hub", standing.State, "%s%s", standing.Message, keeps)
	default:
		t.add("work", standing.State, "the hub has yet to write it; if this lasts, check that muster-hub is running")
	}
	return false
}

func (t *trace) traceWork(work *workv1.ManifestWork, digest *delivery.Work) {
	name := work.Namespace + "/" + work.Name
	if !digest.Applied {
		t.add("work", digest.Observation.State, "%s: %s", name, digest.Observation.Message)
		return
	}
	t.add("work", hubv1.StateReady, "%s is applied at generation %d", name, work.Generation)

	var fine []string
	for _, manifest := range work.Status.ResourceStatus.Manifests {
		id := manifest.ResourceMeta
		object := id.Kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
		if c := meta.FindStatusCondition(manifest.Conditions, workv1.ManifestDegraded); c != nil && c.Status == metav1.ConditionTrue {
			t.add("object", hubv1.StateDegraded, "%s: %s", object, c.Message)
		} else {
			fine = append(fine, object)
		}
	}
	if len(fine) > 0 {
		t.add("object", hubv1.StateReady, "on the cluster: %s", someOf(fine, len(fine), false))
	}
}

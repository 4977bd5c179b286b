package operate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/internal/cli/screen"
)

func statusCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	var (
		cluster string
		watch   bool
		output  format
	)
	command := &cobra.Command{
		Use:   "status [KIND/NAME]",
		Short: "Show hub objects against clusters, problems first",
		Long:  "Show hub objects against clusters, problems first. Exits with 1 unless all that it shows is Ready.",
		Example: "  kubectl muster status\n  kubectl muster status mcm/nic-driver --watch\n" +
			"  kubectl muster status --cluster spoke-1 -o json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeObject(flags),
		RunE: run(flags, func(ctx context.Context, h *hub, out *screen.Screen, args []string) error {
			draw := func() error {
				status, err := h.status(ctx, args, cluster, output == formatWide)
				if err != nil {
					return err
				}
				return output.show(out, status)
			}
			if !watch {
				return draw()
			}
			err := h.follow(ctx, func() (bool, error) {
				if err := draw(); err != nil && !errors.Is(err, ErrNo) {
					return true, err
				}
				return false, out.Refresh()
			})
			if ctx.Err() != nil {
				return nil // the way to end a watch is to interrupt it
			}
			return err
		}),
	}
	command.Flags().StringVar(&cluster, "cluster", "", "show only this cluster")
	command.Flags().BoolVarP(&watch, "watch", "w", false, "keep the view current until interrupted")
	completeCluster(command, flags)
	output.addTo(command)
	return command
}

// fleetStatus is the answer of `status`.
type fleetStatus struct {
	Clusters int            `json:"clusters"`
	Offline  int            `json:"offline"`
	Objects  []objectStatus `json:"objects"`

	cluster string // the one asked for
	single  bool   // whether one object was asked for
}

type objectStatus struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Unseen is set while the hub has not reported on the object's generation.
	Unseen bool `json:"unseen,omitempty"`
	hubv1.FleetStatus
	// Clusters is left out of an overview of a large fleet.
	Clusters []clusterStatus `json:"clusters,omitempty"`
}

type clusterStatus struct {
	Name     string           `json:"name"`
	State    hubv1.State      `json:"state"`
	Reason   string           `json:"reason,omitempty"`
	Message  string           `json:"message,omitempty"`
	Revision string           `json:"revision,omitempty"`
	Nodes    map[string]int32 `json:"nodes,omitempty"`

	noteworthy bool
}

// smallFleet is the most clusters that a view lists one by one unasked.
const smallFleet = 20

func (h *hub) status(ctx context.Context, args []string, cluster string, wide bool) (*fleetStatus, error) {
	var objects []*unstructured.Unstructured
	var err error
	if len(args) == 0 {
		objects, err = h.list(ctx)
	} else {
		objects = make([]*unstructured.Unstructured, 1)
		objects[0], err = h.get(ctx, args[0])
	}
	if err != nil {
		return nil, err
	}
	surveyor, err := h.surveyor(ctx, cluster)
	if err != nil {
		return nil, err
	}
	status := &fleetStatus{Objects: []objectStatus{}, cluster: cluster, single: len(args) > 0}
	for _, member := range surveyor.Fleet.Clusters() {
		if cluster != "" && member.Name != cluster {
			continue
		}
		if status.Clusters++; !member.Online {
			status.Offline++
		}
	}

	// For an overview of a large fleet the hub's own sums are enough, and spare reading every work.
	if !status.single && !wide && status.Clusters > smallFleet {
		for _, object := range objects {
			stored := storedStatus(object)
			status.add(object, stored, stored, nil)
		}
	} else {
		findings, err := surveyor.Survey(ctx, objects)
		if err != nil {
			return nil, err
		}
		for _, f := range findings {
			if cluster == "" || status.single || len(f.Clusters) > 0 {
				status.add(f.Object, f.Status, f.Stored, f.Clusters)
			}
		}
	}
	slices.SortStableFunc(status.Objects, func(a, b objectStatus) int { return cmp.Compare(a.urgency(), b.urgency()) })
	return status, nil
}

// storedStatus reads the status alone, which decodes even when the spec does not.
func storedStatus(object *unstructured.Unstructured) (status hubv1.FleetStatus) {
	content, _ := object.Object["status"].(map[string]any)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &status) // the schema has checked it
	return status
}

func (s *fleetStatus) add(object *unstructured.Unstructured, status, stored hubv1.FleetStatus, clusters []delivery.Standing) {
	entry := objectStatus{
		Kind: object.GetKind(), Name: object.GetName(), FleetStatus: status, Unseen: stored.ObservedGeneration != object.GetGeneration(),
	}
	for _, c := range clusters {
		entry.Clusters = append(entry.Clusters, clusterStatus{
			Name: c.Cluster, State: c.State, Reason: c.Reason, Message: c.Message, Revision: c.Running(), Nodes: c.Nodes, noteworthy: c.Noteworthy(),
		})
	}
	s.Objects = append(s.Objects, entry)
}

func (o *objectStatus) key() string { return o.Kind + "/" + o.Name }

func (o *objectStatus) urgency() int {
	switch {
	case meta.IsStatusConditionTrue(o.Conditions, wire.ConditionStalled):
		return -1
	case len(o.Problems) > 0:
		return delivery.Urgency(o.Problems[0].State)
	default:
		return delivery.Urgency(hubv1.StateReady)
	}
}

func (s *fleetStatus) yes() bool {
	return !slices.ContainsFunc(s.Objects, func(o objectStatus) bool {
		if s.cluster != "" {
			return len(o.Clusters) == 0 || o.Clusters[0].State != hubv1.StateReady
		}
		return o.Unseen || !meta.IsStatusConditionTrue(o.Conditions, wire.ConditionReady)
	})
}

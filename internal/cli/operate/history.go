package operate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/hub/delivery"

	"muster.dev/muster/internal/cli/screen"
)

// history is the answer of `rollout history`.
type history struct {
	Revisions []revision `json:"revisions"`
}

type revision struct {
	Number   int64           `json:"number"`
	ID       string          `json:"id"`
	Created  metav1.Time     `json:"created"`
	Current  bool            `json:"current,omitempty"`
	Clusters int             `json:"clusters"`
	Spec     json.RawMessage `json:"spec"`
}

func (*history) yes() bool { return true }

func (h *history) print(out *screen.Screen, _ bool) {
	table := screen.Table{screen.Row("NUMBER", "REVISION", "AGE", "CLUSTERS")}
	for _, r := range h.Revisions {
		clusters := strconv.Itoa(r.Clusters)
		if r.Current {
			clusters += " (current)"
		}
		table = append(table, screen.Row(strconv.FormatInt(r.Number, 10), r.ID, duration.HumanDuration(time.Since(r.Created.Time)), clusters))
	}
	out.Table(table)
}

func historyCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	var output format
	command := objectCommand(flags, "history", "List an object's revisions, and how many clusters run each",
		func(ctx context.Context, h *hub, out *screen.Screen, object *unstructured.Unstructured) error {
			stored, err := delivery.History(ctx, h, keyOf(object))
			if err != nil {
				return err
			}
			findings, _, err := h.survey(ctx, "", object)
			if err != nil {
				return err
			}
			running := map[string]int{}
			for _, standing := range findings[0].Clusters {
				running[standing.Running()]++
			}
			answer := &history{Revisions: []revision{}}
			for _, entry := range stored {
				payload, err := entry.Payload()
				if err != nil {
					return err
				}
				answer.Revisions = append(answer.Revisions, revision{
					Number: entry.Revision, ID: entry.ID(), Created: entry.CreationTimestamp, Spec: json.RawMessage(payload),
					Current: entry.ID() == findings[0].Stored.Revision, Clusters: running[entry.ID()],
				})
			}
			return output.show(out, answer)
		})
	output.addTo(command)
	return command
}

func undoCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	var to string
	command := objectCommand(flags, "undo", "Put an earlier revision back in an object's spec",
		func(ctx context.Context, h *hub, out *screen.Screen, object *unstructured.Unstructured) error {
			stored, err := delivery.History(ctx, h, keyOf(object))
			if err != nil {
				return err
			}
			status := storedStatus(object)
			if status.ObservedGeneration != object.GetGeneration() {
				return fmt.Errorf("the hub has yet to see the latest edit of %s; try again", keyOf(object))
			}
			slices.Reverse(stored)
			at := slices.IndexFunc(stored, func(entry delivery.StoredRevision) bool {
				return to == "" && entry.ID() != status.Revision || to == entry.ID() || to == strconv.FormatInt(entry.Revision, 10)
			})
			if at < 0 {
				return fmt.Errorf("%s has no such earlier revision; see `kubectl muster rollout history`", keyOf(object))
			}
			earlier, err := stored[at].Payload()
			if err != nil {
				return err
			}
			before := object.DeepCopy()
			if err := earlier.Restore(object); err != nil {
				return err
			}
			if equality.Semantic.DeepEqual(before, object) && stored[at].ID() != status.Revision {
				return fmt.Errorf("revision %s differs only in the data of its Secrets, which undo does not change", stored[at].ID())
			}
			if err := h.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
				return err
			}
			out.Printf("%s has the spec of revision %s again", keyOf(object), stored[at].ID())
			return nil
		})
	command.Long = command.Short + ". Targeting and rollout settings stay as they are, and so do the Secrets that it names."
	command.Flags().StringVar(&to, "to-revision", "", "the revision's number or ID (default: the one before the current)")
	return command
}

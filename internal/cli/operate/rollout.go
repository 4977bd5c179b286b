package operate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/internal/cli/screen"
)

// objectCommand is a command about the one object that its argument names.
func objectCommand(flags genericclioptions.RESTClientGetter, verb, short string,
	do func(context.Context, *hub, *screen.Screen, *unstructured.Unstructured) error,
) *cobra.Command {
	return &cobra.Command{
		Use: verb + " KIND/NAME", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: completeObject(flags),
		RunE: run(flags, func(ctx context.Context, h *hub, out *screen.Screen, args []string) error {
			object, err := h.get(ctx, args[0])
			if err != nil {
				return err
			}
			return do(ctx, h, out, object)
		}),
	}
}

func rolloutCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	command := &cobra.Command{
		Use: "rollout", Short: "Follow and steer how a change reaches the fleet", Args: cobra.NoArgs,
		// Without it cobra checks no argument, and a misspelt `rollout status` would succeed.
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		rolloutStatusCommand(flags), historyCommand(flags), undoCommand(flags),
		objectCommand(flags, "pause", "Stop changing an object's works, by setting spec.suspend", suspend(true, "paused")),
		objectCommand(flags, "resume", "Carry on after a pause", suspend(false, "resumed")),
		objectCommand(flags, "retry", "Try a failed rollout again", retry),
	)
	return command
}

func suspend(suspended bool, done string) func(context.Context, *hub, *screen.Screen, *unstructured.Unstructured) error {
	return func(ctx context.Context, h *hub, out *screen.Screen, object *unstructured.Unstructured) error {
		patch := client.MergeFrom(object.DeepCopy())
		unstructured.RemoveNestedField(object.Object, "spec", "suspend")
		if suspended {
			object.Object["spec"].(map[string]any)["suspend"] = true
		}
		if err := h.Patch(ctx, object, patch); err != nil {
			return err
		}
		out.Printf("%s %s", keyOf(object), done)
		return nil
	}
}

func (h *hub) annotate(ctx context.Context, object *unstructured.Unstructured, key, value string) error {
	patch := client.MergeFrom(object.DeepCopy())
	if err := unstructured.SetNestedField(object.Object, value, "metadata", "annotations", key); err != nil {
		return err
	}
	return h.Patch(ctx, object, patch)
}

func retry(ctx context.Context, h *hub, out *screen.Screen, object *unstructured.Unstructured) error {
	rollout := storedStatus(object).Rollout
	if !rollout.Failed() {
		return fmt.Errorf("%s has no failed rollout", keyOf(object))
	}
	if err := h.annotate(ctx, object, wire.RetryAnnotation, time.Now().UTC().Format(time.RFC3339Nano)); err != nil {
		return err
	}
	out.Printf("%s: retrying revision %s", keyOf(object), rollout.Revision)
	return nil
}

func approveCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	return objectCommand(flags, "approve", "Let the clusters that the removal guard holds lose an object",
		func(ctx context.Context, h *hub, out *screen.Screen, object *unstructured.Unstructured) error {
			status := storedStatus(object)
			if status.Removal == nil || status.Removal.Token == "" {
				return fmt.Errorf("%s has no removal waiting for approval", keyOf(object))
			}
			if err := h.annotate(ctx, object, wire.ApproveRemovalAnnotation, status.Removal.Token); err != nil {
				return err
			}
			for _, problem := range status.Problems {
				if problem.Reason == hubv1.ConditionRemovalHeld {
					out.Printf("%s will be removed from %s", keyOf(object), someOf(problem.Clusters, int(problem.Count), false))
					return nil
				}
			}
			out.Printf("%s: removal approved", keyOf(object))
			return nil
		})
}

func rolloutStatusCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	var (
		watch   bool
		timeout time.Duration
		output  format
	)
	command := objectCommand(flags, "status", "Wait for an object to reach its clusters",
		func(ctx context.Context, h *hub, out *screen.Screen, object *unstructured.Unstructured) error {
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%s has not finished after %s", keyOf(object), timeout))
				defer cancel()
			}
			var verdict error
			err := h.follow(ctx, func() (bool, error) {
				if err := h.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
					return true, errors.Join(context.Cause(ctx), err)
				}
				p := progressOf(object)
				verdict = output.show(out, p)
				return p.Finished || !watch, out.Refresh()
			})
			if err != nil {
				return err
			}
			return verdict
		})
	command.Long = command.Short + ". Exits with 0 once every online cluster is Ready, and with 1 if it fails."
	command.Flags().BoolVarP(&watch, "watch", "w", true, "wait until it has finished")
	command.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long (default: never)")
	output.addTo(command)
	return command
}

// progress is the answer of `rollout status`.
type progress struct {
	Finished  bool `json:"finished"`
	Succeeded bool `json:"succeeded"`
	hubv1.FleetStatus
}

func progressOf(object *unstructured.Unstructured) *progress {
	p := &progress{FleetStatus: storedStatus(object)}
	retrying := p.Rollout != nil && p.Rollout.Retry != object.GetAnnotations()[wire.RetryAnnotation]
	if p.ObservedGeneration != object.GetGeneration() || retrying {
		return &progress{FleetStatus: hubv1.FleetStatus{Message: "waiting for the hub to see the change"}}
	}
	if stalled := meta.FindStatusCondition(p.Conditions, wire.ConditionStalled); meta.IsStatusConditionTrue(p.Conditions, wire.ConditionStalled) {
		p.Finished, p.Message = true, stalled.Reason+": "+stalled.Message
		return p
	}
	if ready := meta.FindStatusCondition(p.Conditions, wire.ConditionReady); ready != nil {
		p.Message = ready.Message
	}
	reconciling := meta.FindStatusCondition(p.Conditions, wire.ConditionReconciling)
	p.Finished = p.NumberProgressing+p.NumberWaiting == 0 && reconciling != nil && reconciling.Reason != delivery.ReasonRollingOut
	p.Succeeded = p.Finished && p.NumberDegraded == 0 && (p.NumberReady > 0 || p.NumberDesired == 0)
	return p
}

func (p *progress) yes() bool { return p.Succeeded }

func (p *progress) print(out *screen.Screen, _ bool) {
	if p.NumberDesired > 0 {
		const width = 24
		runs, sum, drawn := screen.Row("["), int32(0), 0
		for _, part := range []struct {
			count int32
			state hubv1.State
			glyph string
		}{
			{p.NumberReady, hubv1.StateReady, "#"}, {p.NumberDegraded + p.NumberOffline, hubv1.StateDegraded, "x"},
			{p.NumberProgressing, hubv1.StateProgressing, ">"}, {p.NumberWaiting, hubv1.StateWaiting, "."},
		} {
			sum += part.count
			upTo := int(sum * width / p.NumberDesired)
			runs, drawn = append(runs, screen.Text{Colour: stateText(part.state).Colour, Text: strings.Repeat(part.glyph, upTo-drawn)}), upTo
		}
		sums := strings.TrimSuffix(fmt.Sprintf("%d/%d ready, %s", p.NumberReady, p.NumberDesired, others(p.Counts)), ", ")
		out.Line(append(runs, screen.Text{Text: "] " + sums[:min(len(sums), out.Width-width-3)]})...)
	}
	if p.Finished || out.Terminal || p.NumberDesired == 0 {
		out.Printf("%s", p.Message)
	}
}

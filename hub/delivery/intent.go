package delivery

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/render"
	"muster.dev/muster/hub/rollout"
)

// intent is one version of a hub object, compiled. It is immutable once in force.
type intent struct {
	uid        types.UID
	generation int64
	deleting   bool
	// typed is nil if the object does not decode, and selection if its targeting does not compile.
	typed     hubv1.Object
	selection *render.Selection
	delivery  hubv1.Delivery
	// policy is nil without a rollout.
	policy   *rollout.Policy
	revision *render.Revision
	// sources names the Secrets that were asked for, whether or not they exist.
	sources []string
	// stall is why nothing new can be delivered.
	stall *kind.Problem
}

type sourceReader func(name string) (map[string][]byte, error)

func compile(k *kind.Kind, live *unstructured.Unstructured, read sourceReader) *intent {
	i := &intent{uid: live.GetUID(), generation: live.GetGeneration(), deleting: live.GetDeletionTimestamp() != nil}
	// Read apart from the rest, so that deleting an object that does not decode still honours it.
	policy, _, _ := unstructured.NestedString(live.Object, "spec", "deletionPolicy")
	i.delivery.DeletionPolicy = hubv1.DeletionPolicy(policy)
	if err := i.fill(k, live, read); err != nil {
		i.stall = asProblem(err, "InvalidSpec")
	}
	return i
}

func (i *intent) fill(k *kind.Kind, live *unstructured.Unstructured, read sourceReader) (err error) {
	if i.typed, err = render.Decode(k, live); err != nil {
		return err
	}
	i.delivery = *i.typed.Delivery()
	if i.selection, err = render.NewSelection(i.typed.Target()); err != nil {
		return err
	}
	if i.delivery.Rollout != nil {
		if i.policy, err = rollout.NewPolicy(i.delivery.Rollout); err != nil {
			return err
		}
	}
	payload, err := render.PayloadOf(live)
	if err != nil {
		return err
	}
	i.revision, err = render.NewRevision(k, live.GetName(), payload, func(name string) (map[string][]byte, error) {
		i.sources = append(i.sources, name)
		return read(name)
	})
	return err
}

func (i *intent) dependsOn(ownKind string) []Key {
	keys := make([]Key, len(i.delivery.DependsOn))
	for n, dependency := range i.delivery.DependsOn {
		if keys[n] = (Key{dependency.Kind, dependency.Name}); dependency.Kind == "" {
			keys[n].Kind = ownKind
		}
	}
	return keys
}

// stalled is why the object can deliver nothing new to any cluster, or nil.
func (o *object) stalled() *kind.Problem {
	if o.intent.stall != nil {
		return o.intent.stall
	}
	if cycle := o.dependencies.cycle(o.key); cycle != "" {
		return &kind.Problem{State: hubv1.StateDegraded, Reason: "DependencyCycle", Message: "spec.dependsOn: " + cycle}
	}
	if placement := o.intent.selection.Placement; placement != nil {
		if _, decided := o.fleet.Placed(*placement, ""); !decided {
			message := fmt.Sprintf("spec.placementRef: Placement %s has no decisions", placement)
			return &kind.Problem{State: hubv1.StateDegraded, Reason: "PlacementNotFound", Message: message}
		}
	}
	return nil
}

func asProblem(err error, reason string) *kind.Problem {
	problem := &kind.Problem{State: hubv1.StateDegraded, Reason: reason}
	if known, ok := errors.AsType[*kind.Problem](err); ok {
		*problem = *known
	}
	problem.Message = wire.Message(err.Error())
	return problem
}

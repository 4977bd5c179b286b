// Package node declares the hub kinds that act on nodes. Each ships its spec to the spoke kind of the same name.
package node

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	workv1 "open-cluster-management.io/api/work/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

// Policy is the NodePolicy kind.
func Policy() kind.Kind {
	gvk, totals := hubv1.GroupVersion.WithKind("NodePolicy"), spokev1.NodePolicyTotals()
	return kind.Kind{
		GVK: gvk,
		New: func() hubv1.Object { return &hubv1.NodePolicy{} },
		Compile: func(input kind.Input) (kind.Renderer, error) {
			policy := input.Object.(*hubv1.NodePolicy)
			object := kind.SpokeObject{Kind: gvk.Kind, Name: policy.Name, Spec: policy.Spec.NodePolicySpec, NodeTotals: totals}
			return kind.Always(object.Bundle()), nil
		},
		Observe:    kind.ObserveReport,
		NodeTotals: totals,
	}
}

// Registration is the NodeRegistration kind.
func Registration() kind.Kind {
	gvk := hubv1.GroupVersion.WithKind("NodeRegistration")
	return kind.Kind{
		GVK: gvk,
		New: func() hubv1.Object { return &hubv1.NodeRegistration{} },
		Compile: func(input kind.Input) (kind.Renderer, error) {
			registration := input.Object.(*hubv1.NodeRegistration)
			object := kind.SpokeObject{Kind: gvk.Kind, Name: registration.Name, Spec: registration.Spec.NodeRegistrationSpec, Details: details()}
			return kind.Always(object.Bundle()), nil
		},
		Observe: kind.ObserveReport,
		Project: project,
	}
}

const (
	detailNodeName = "nodeName"
	detailDeadline = "deadline"
)

var projectedConditions = []string{spokev1.ConditionRegistered, spokev1.ConditionInitialized}

// details are the feedback values that project reads.
func details() []workv1.JsonPath {
	paths := []workv1.JsonPath{{Name: detailNodeName, Path: ".status.nodeName"}, {Name: detailDeadline, Path: ".status.deadline"}}
	for _, condition := range projectedConditions {
		for _, field := range []string{"status", "reason", "message"} {
			paths = append(paths, workv1.JsonPath{
				Name: condition + "." + field,
				Path: fmt.Sprintf(".status.conditions[?(@.type==%q)].%s", condition, field),
			})
		}
	}
	return paths
}

// project repeats the spoke's account of a registration. What the hub's schema would reject reads as unknown,
// so that a spoke cannot keep the status from being written.
func project(object hubv1.Object, observation kind.Observation) {
	status, details := &object.(*hubv1.NodeRegistration).Status, observation.Details

	status.RegistrationProgress = spokev1.RegistrationProgress{NodeName: wire.Message(details[detailNodeName])}
	if deadline, err := time.Parse(time.RFC3339, details[detailDeadline]); err == nil {
		status.Deadline = &metav1.Time{Time: deadline}
	}
	for _, name := range projectedConditions {
		condition := metav1.Condition{
			Type: name, ObservedGeneration: object.GetGeneration(),
			Status: metav1.ConditionStatus(details[name+".status"]),
			Reason: details[name+".reason"], Message: wire.Message(details[name+".message"]),
		}
		if !storable(condition) {
			condition.Status, condition.Reason = metav1.ConditionUnknown, "AwaitingReport"
			condition.Message = "the cluster has not reported on this revision"
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
}

func storable(condition metav1.Condition) bool {
	condition.LastTransitionTime = metav1.Unix(1, 0) // required, and left for SetStatusCondition to fill in
	return len(validation.ValidateCondition(condition, nil)) == 0
}

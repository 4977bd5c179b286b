// Package health judges live objects: by kstatus, and by their pods where those know of a failure sooner.
package health

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"muster.dev/muster/api/wire"
)

// State is how an object is doing.
type State int

// The states.
const (
	Healthy State = iota
	Progressing
	Failed
)

// Verdict is a state, and why. The zero verdict is healthy.
type Verdict struct {
	State           State
	Reason, Message string
}

// Inert says that a kind has no status to judge and no schemaless field, so that metadata tells all about it.
func Inert(kind schema.GroupKind) bool {
	switch kind.Group {
	case "":
		return slices.Contains([]string{"ConfigMap", "Secret", "ServiceAccount", "Namespace", "LimitRange", "Endpoints"}, kind.Kind)
	case "rbac.authorization.k8s.io", "admissionregistration.k8s.io", "scheduling.k8s.io", "coordination.k8s.io", "node.k8s.io":
		return true
	}
	return kind == schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"} || kind == schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
}

// Of judges an object by its own status.
func Of(object *unstructured.Unstructured) Verdict {
	if verdict := beyondKstatus(object); verdict.State != Healthy {
		return verdict
	}
	result, err := status.Compute(object)
	if err != nil || result.Status == status.CurrentStatus {
		return Verdict{} // a status that follows no convention says nothing
	}
	verdict := Verdict{State: Progressing, Reason: "InProgress", Message: result.Message}
	if result.Status == status.FailedStatus {
		verdict.State, verdict.Reason = Failed, "Failed"
	}
	for _, condition := range result.Conditions {
		verdict.Reason, verdict.Message = cmp.Or(condition.Reason, verdict.Reason), cmp.Or(condition.Message, verdict.Message)
	}
	return verdict
}

// beyondKstatus finds what kstatus passes as current, or as merely in progress.
func beyondKstatus(object *unstructured.Unstructured) Verdict {
	switch object.GroupVersionKind().GroupKind().String() {
	case "Pod":
		var pod corev1.Pod
		if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod) == nil {
			return OfPod(&pod)
		}
	case "Service":
		kind, _, _ := unstructured.NestedString(object.Object, "spec", "type")
		ingress, _, _ := unstructured.NestedSlice(object.Object, "status", "loadBalancer", "ingress")
		if kind == string(corev1.ServiceTypeLoadBalancer) && len(ingress) == 0 {
			return Verdict{Progressing, "NoIngress", "the load balancer has no address yet"}
		}
	case "Deployment.apps", "ReplicaSet.apps":
		for _, condition := range conditions(object) {
			if condition.Type == "ReplicaFailure" && condition.Status == corev1.ConditionTrue && observed(object) {
				return Verdict{Failed, condition.Reason, condition.Message}
			}
		}
	}
	return Verdict{}
}

func observed(object *unstructured.Unstructured) bool {
	generation, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	return generation == object.GetGeneration()
}

func conditions(object *unstructured.Unstructured) []status.BasicCondition {
	parsed, err := status.GetObjectWithConditions(object.Object)
	if err != nil {
		return nil
	}
	return parsed.Status.Conditions
}

// Excuse gives an object's own account of why its deletion has not finished, if it has one.
func Excuse(object *unstructured.Unstructured) string {
	if annotations := object.GetAnnotations(); annotations[wire.ModuleReadyAnnotation] != "True" && annotations[wire.ModuleMessageAnnotation] != "" {
		return annotations[wire.ModuleMessageAnnotation]
	}
	var excuses []string
	for _, condition := range conditions(object) {
		holds := condition.Status == corev1.ConditionTrue
		if condition.Type == wire.ConditionReady && !holds || holds && (condition.Type == "Terminating" || strings.HasPrefix(condition.Type, "Namespace")) {
			excuses = append(excuses, cmp.Or(condition.Message, condition.Reason))
		}
	}
	return strings.Join(excuses, "; ")
}

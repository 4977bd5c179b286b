// Package rules evaluates a work's feedback and condition rules on a live object.
package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/fields"
)

// FeedbackSynced is the type of the condition that says whether feedback could be read.
const FeedbackSynced = "StatusFeedbackSynced"

// One value must not make a status too large to store.
const (
	maxRawBytes    = 1024
	maxStringBytes = 64 << 10
)

var (
	job = schema.GroupKind{Group: "batch", Kind: "Job"}
	pod = schema.GroupKind{Kind: "Pod"}
)

var wellKnownStatus = map[schema.GroupKind][]workv1.JsonPath{
	{Group: "apps", Kind: "Deployment"}: counters("ReadyReplicas", "Replicas", "AvailableReplicas"),
	{Group: "apps", Kind: "DaemonSet"}:  counters("NumberReady", "DesiredNumberScheduled", "NumberAvailable"),
	job:                                 {conditionStatus("JobComplete", "Complete"), {Name: "JobSucceeded", Path: ".status.succeeded"}},
	pod:                                 {conditionStatus("PodReady", "Ready"), {Name: "PodPhase", Path: ".status.phase"}},
}

func counters(names ...string) (paths []workv1.JsonPath) {
	for _, name := range names {
		paths = append(paths, workv1.JsonPath{Name: name, Path: ".status." + strings.ToLower(name[:1]) + name[1:]})
	}
	return paths
}

func conditionStatus(name, condition string) workv1.JsonPath {
	return workv1.JsonPath{Name: name, Path: fmt.Sprintf(".status.conditions[?(@.type==%q)].status", condition)}
}

// visible is what rules may see of an object. Of a Secret that is not its data, nor its annotations, in which
// kubectl and others keep copies and hashes of the data.
func visible(object *unstructured.Unstructured) map[string]any {
	if object.GroupVersionKind().GroupKind() != (schema.GroupKind{Kind: "Secret"}) {
		return object.Object
	}
	secret := object.DeepCopy()
	secret.SetAnnotations(nil)
	delete(secret.Object, "data")
	return secret.Object
}

// Feedback reads the values that the rules ask for. A path that fails does not cost the others their values.
func Feedback(object *unstructured.Unstructured, rules []workv1.FeedbackRule) ([]workv1.FeedbackValue, metav1.Condition) {
	var (
		values        []workv1.FeedbackValue
		problems      []string
		named         = map[string]bool{}
		kind, content = object.GroupVersionKind(), visible(object)
	)
	for _, rule := range rules {
		paths := rule.JsonPaths
		if rule.Type == workv1.WellKnownStatusType {
			if paths = wellKnownStatus[kind.GroupKind()]; paths == nil {
				problems = append(problems, kind.Kind+" has no well-known status")
			}
		}
		for _, path := range paths {
			value, err := read(content, kind.Version, path)
			if err != nil {
				problems = append(problems, fmt.Sprintf("%s: %v", path.Name, err))
			} else if value != nil && !named[path.Name] { // the hub refuses a status with a name twice
				values, named[path.Name] = append(values, workv1.FeedbackValue{Name: path.Name, Value: *value}), true
			}
		}
	}
	condition := metav1.Condition{Type: FeedbackSynced, Status: metav1.ConditionTrue, Reason: FeedbackSynced}
	if len(problems) > 0 {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, "StatusFeedbackSyncFailed", wire.Message(strings.Join(problems, "; "))
	} else if len(values) == 0 {
		condition.Reason = "NoStatusFeedbackSynced"
	}
	return values, condition
}

func read(object map[string]any, version string, path workv1.JsonPath) (*workv1.FieldValue, error) {
	if path.Version != "" && path.Version != version {
		return nil, fmt.Errorf("the path is for version %s, the manifest is %s", path.Version, version)
	}
	found, err := fields.Find(object, path.Path)
	if len(found) == 0 {
		return nil, err
	}
	var value any = found
	if len(found) == 1 {
		value = found[0]
	}
	switch value := value.(type) {
	case int64:
		return &workv1.FieldValue{Type: workv1.Integer, Integer: &value}, nil
	case bool:
		return &workv1.FieldValue{Type: workv1.Boolean, Boolean: &value}, nil
	case string:
		if len(value) > maxStringBytes {
			return nil, errors.New("the string is longer than 64 KiB")
		}
		return &workv1.FieldValue{Type: workv1.String, String: &value}, nil
	}
	if len(found) <= maxRawBytes {
		if raw, err := json.Marshal(value); err == nil && len(raw) <= maxRawBytes {
			return &workv1.FieldValue{Type: workv1.JsonRaw, JsonRaw: new(string(raw))}, nil
		}
	}
	return nil, errors.New("the value is longer than 1,024 bytes of JSON")
}

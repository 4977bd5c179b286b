package images

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

// imageLabel holds a Request's id on records, Jobs and their pods.
const imageLabel = "muster.dev/image"

// The keys of a record, which is a ConfigMap. It has either shipKey, or reasonKey and messageKey.
const (
	imageKey        = "image"
	architectureKey = "architecture"
	triggerKey      = "trigger"
	shipKey         = "ship"
	reasonKey       = "reason"
	messageKey      = "message"
)

// answer is what a Source says of a request. Exactly one field is set.
type answer struct {
	image   string
	problem kind.Problem
}

func (a answer) unpack() (string, error) {
	if a.image != "" {
		return a.image, nil
	}
	return "", &a.problem
}

// The record of a result outlasts edits of the build and sign sections, as the image does. That of a failure is
// about the very request that failed.
func (r *Request) resultRecord() string {
	return "muster-image-" + hash(r.module, r.id, r.architecture)
}
func (r *Request) failureRecord() string { return "muster-image-failure-" + r.key }

// recall answers from the records that get returns by name.
func recall(r *Request, get func(name string) map[string]string) answer {
	if result := get(r.resultRecord()); result[shipKey] != "" {
		return answer{image: result[shipKey]}
	}
	if failure := get(r.failureRecord()); failure[reasonKey] != "" {
		return answer{problem: kind.Problem{State: hubv1.StateDegraded, Reason: failure[reasonKey], Message: failure[messageKey]}}
	}
	return answer{problem: kind.Problem{State: hubv1.StateWaiting, Reason: "ImagePending", Message: r.Image + " is being looked up, built or signed"}}
}

// Records is a Source that answers from what the hub has stored, and starts nothing.
type Records map[string]map[string]string

// ReadRecords reads all that the hub has stored about images, in one request.
func ReadRecords(ctx context.Context, hub client.Reader) (Records, error) {
	var list corev1.ConfigMapList
	if err := hub.List(ctx, &list, client.InNamespace(wire.SystemNamespace), client.HasLabels{imageLabel}); err != nil {
		return nil, fmt.Errorf("reading the records of module images: %w", err)
	}
	records := Records{}
	for _, record := range list.Items {
		records[record.Name] = record.Data
	}
	return records, nil
}

// Reference implements Source.
func (records Records) Reference(r *Request) (string, error) {
	return recall(r, func(name string) map[string]string { return records[name] }).unpack()
}

// Subscribe implements Source. What was read never changes.
func (Records) Subscribe(func(string)) {}

// record returns the data of a record in the cache, or nil. The manager fills the cache before it starts anything
// that could ask.
func (s *Service) record(name string) map[string]string {
	var record corev1.ConfigMap
	_ = s.cache.Get(context.Background(), inSystem(name), &record, client.UnsafeDisableDeepCopy)
	return record.Data
}

// store makes an answer outlast the process.
func (s *Service) store(ctx context.Context, r *Request, owner client.Object, a answer) error {
	record := &corev1.ConfigMap{
		ObjectMeta: ownedMeta(r.resultRecord(), r, owner),
		Data:       map[string]string{imageKey: r.Image, architectureKey: r.architecture, triggerKey: r.trigger},
	}
	if a.image != "" {
		record.Data[shipKey] = a.image
	} else {
		record.Name, record.Data[reasonKey], record.Data[messageKey] = r.failureRecord(), a.problem.Reason, a.problem.Message
	}
	err := s.client.Create(ctx, record.DeepCopy())
	if apierrors.IsAlreadyExists(err) {
		err = s.client.Update(ctx, record)
	}
	return err
}

// rebuilds reports whether the module had this image under another imageRebuildTriggerGeneration. The first value
// that Muster sees forces nothing, so taking over from KMM-hub rebuilds nothing.
func (s *Service) rebuilds(ctx context.Context, r *Request) (bool, error) {
	var records corev1.ConfigMapList
	err := s.cache.List(ctx, &records, client.HasLabels{imageLabel}, client.MatchingLabels{wire.NameLabel: r.module})
	return slices.ContainsFunc(records.Items, func(record corev1.ConfigMap) bool {
		return record.Data[shipKey] != "" && record.Data[imageKey] == r.Image && record.Data[triggerKey] != r.trigger
	}), err
}

// ownedMeta lets the garbage collector delete a record or a Job with its module. Unlike a work, neither is missed:
// the registry has all that it takes to give the same answer again.
func ownedMeta(name string, r *Request, module client.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: wire.SystemNamespace,
		Name:      name,
		Labels:    map[string]string{imageLabel: r.id, wire.NameLabel: r.module},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: moduleKind.GroupVersion().String(), Kind: moduleKind.Kind, Name: module.GetName(), UID: module.GetUID(),
		}},
	}
}

func inSystem(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: wire.SystemNamespace, Name: name}
}

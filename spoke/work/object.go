package work

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/manifest"
)

// object is all that is kept of a live object.
type object struct {
	uid             types.UID
	version, origin string
	// kept is a container's keptAnnotation.
	kept       string
	owners     []metav1.OwnerReference
	finalizers []string
	applied    []application
	// created is the field set that remains from the agent's creating the object rather than applying it.
	created unique.Handle[string]

	labelled, deleting, keep, collectable, released bool
}

// application is what one of the works' field managers last applied, and still owns of it.
type application struct {
	manager, hash string
	// fields is a FieldsV1 set. Objects of one kind often have equal ones.
	fields unique.Handle[string]
}

func reduceObject(live metav1.Object) *object {
	labels, annotations := live.GetLabels(), live.GetAnnotations()
	o := &object{
		uid: live.GetUID(), version: live.GetResourceVersion(), origin: annotations[wire.OriginAnnotation],
		owners: live.GetOwnerReferences(), finalizers: live.GetFinalizers(), kept: annotations[keptAnnotation],
		labelled:    labels[wire.AppliedLabel] != "",
		deleting:    live.GetDeletionTimestamp() != nil,
		keep:        manifest.Flag(annotations[wire.KeepObjectAnnotation]),
		collectable: labels[collectableLabel] == "true",
		released:    annotations[wire.ReleasedAnnotation] != "",
	}
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource != "" || entry.FieldsV1 == nil || !strings.HasPrefix(entry.Manager, workv1.DefaultFieldManager) {
			continue
		}
		hash, set := annotations[hashAnnotation(entry.Manager)], unique.Make(entry.FieldsV1.GetRawString())
		if entry.Operation == metav1.ManagedFieldsOperationApply {
			o.applied = append(o.applied, application{entry.Manager, hash, set})
		} else if entry.Manager == workv1.DefaultFieldManager && hash != "" {
			o.created = set
		}
	}
	if o.created != noFields && o.appliedBy(workv1.DefaultFieldManager).fields == noFields {
		o.applied = append(o.applied, application{workv1.DefaultFieldManager, annotations[wire.HashAnnotation], o.created})
	}
	return o
}

// hashAnnotation differs by field manager, since works with different managers may each apply a part.
func hashAnnotation(manager string) string {
	if manager == workv1.DefaultFieldManager {
		return wire.HashAnnotation
	}
	return wire.HashAnnotation + "-" + shortHash(manager)
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

// appliedBy is zero for a nil object.
func (o *object) appliedBy(manager string) application {
	if o != nil {
		for _, applied := range o.applied {
			if applied.manager == manager {
				return applied
			}
		}
	}
	return application{}
}

func (o *object) ownedBy(record *workv1.AppliedManifestWork) bool {
	return slices.ContainsFunc(o.owners, func(owner metav1.OwnerReference) bool { return owner.UID == record.UID })
}

// ownersBesides returns the object's owners but for one record, and for records of ours that no longer exist.
func (a *Applier) ownersBesides(o *object, record *workv1.AppliedManifestWork) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(o.owners), func(owner metav1.OwnerReference) bool {
		if !a.records.isOurs(owner) {
			return false
		}
		other := a.records.Get("", owner.Name)
		return owner.UID == record.UID || other == nil || other.UID != owner.UID
	})
}

// markPatch is a merge patch of metadata that holds only for the version of the object it was made from.
func markPatch(o *object, owners []metav1.OwnerReference, label any, annotations map[string]any) map[string]any {
	return map[string]any{"metadata": map[string]any{
		"uid": o.uid, "resourceVersion": o.version, "ownerReferences": owners,
		"labels": map[string]any{wire.AppliedLabel: label}, "annotations": annotations,
	}}
}

// clusterID resolves Settings.ClusterID.
func (a *Applier) clusterID(ctx context.Context) (string, error) {
	const identity, required, optional = "cluster-identity", "<cluster>", "<default>"
	if a.ClusterID != required && a.ClusterID != optional {
		return a.ClusterID, nil
	}
	found, err := a.core.ConfigMaps(metav1.NamespaceSystem).Get(ctx, identity, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	id := cmp.Or(found, &corev1.ConfigMap{}).Data[identity]
	if id == "" && a.ClusterID == required {
		return "", fmt.Errorf("there is no key %s in ConfigMap %s/%s", identity, metav1.NamespaceSystem, identity)
	}
	return id, nil
}

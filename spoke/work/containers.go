package work

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/target"
)

// The stored format of a container's note, which later releases must be able to read.
const (
	// keptAnnotation lists the objects that were released inside a Namespace or CRD, and so are in no record.
	// It has the format of inventoryAnnotation.
	keptAnnotation = "muster.dev/kept"
	// tooManyKept replaces a list that is too long. The container is then never deleted.
	tooManyKept = "*"
)

// containersOf names the CRD and the Namespace whose deletion would take an object along, should they exist.
func containersOf(id target.ID) []target.ID {
	return []target.ID{
		{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions", Name: id.Resource + "." + id.Group},
		{Resource: "namespaces", Name: id.Namespace},
	}
}

// tenancy is what stands in the way of a container's deletion.
type tenancy struct {
	// stays is set if something inside is wanted or was kept.
	stays bool
	// leaving names a work that has yet to delete or release something inside.
	leaving string
}

// tenanciesBesides finds what every other record has in each container.
func (a *Applier) tenanciesBesides(record *workv1.AppliedManifestWork) map[target.ID]tenancy {
	tenancies := map[target.ID]tenancy{}
	for _, other := range a.records.List() {
		if other.UID == record.UID {
			continue
		}
		for id, leaving := range a.holdings(other) {
			for _, container := range containersOf(id) {
				t := tenancies[container]
				if t.stays = t.stays || !leaving; leaving {
					t.leaving = max(t.leaving, other.Spec.ManifestWorkName) // the same one each time
				}
				tenancies[container] = t
			}
		}
	}
	return tenancies
}

// tenancyOf adds to the other records' say that of the claims and of the container's note. A note that is newer
// than this sighting fails the deletion, which holds for one version only.
func (a *Applier) tenancyOf(ctx context.Context, r *removal, container sighting) (t tenancy, err error) {
	inside := func(id target.ID) bool { return slices.Contains(containersOf(id), container.ref.ID) }
	t = r.tenancies[container.ref.ID]
	if t.stays = t.stays || container.kept == tooManyKept || len(a.claims.worksWith(inside)) > 0; t.stays || t.leaving != "" {
		return t, nil
	}
	for id, d := range r.departures {
		if inside(id) && d.stays {
			return tenancy{stays: true}, nil
		}
	}
	// What was kept may since have been deleted, by hand or by a work that adopted it.
	for _, e := range decodeInventory(container.kept) {
		if !inside(e.ResourceIdentifier) || r.departures[e.ResourceIdentifier] != nil {
			continue
		}
		if t.stays, err = a.remains(ctx, refOf(e)); t.stays || err != nil {
			break
		}
	}
	return t, err
}

// remains asks the server, since the mirror may not have heard of another work's deletion yet.
func (a *Applier) remains(ctx context.Context, ref target.Ref) (bool, error) {
	resource, err := a.catalog.ForResource(ctx, ref.GVR())
	if errors.Is(err, target.ErrNotServed) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	ref.Version = resource.Version
	reply, err := a.client.Get(ctx, ref)
	return err == nil && reply.DeletionTimestamp == nil, client.IgnoreNotFound(err)
}

// noteKept lists objects that are about to be released on those of their containers that some record has.
func (a *Applier) noteKept(ctx context.Context, kept []*departure) error {
	contents := map[target.ID][]entry{}
	for _, d := range kept {
		for _, container := range containersOf(d.ref.ID) {
			contents[container] = append(contents[container], entry{ResourceIdentifier: d.ref.ID, Version: d.ref.Version})
		}
	}
	for _, record := range a.records.List() {
		for _, e := range inventoryOf(record) {
			if entries := contents[e.ResourceIdentifier]; entries != nil {
				if err := a.addToNote(ctx, refOf(e), entries); err != nil && !apierrors.IsNotFound(err) {
					return fmt.Errorf("noting on %s that it stays: %w", manifest.Describe(e.Resource, "", e.Name), err)
				}
				delete(contents, e.ResourceIdentifier)
			}
		}
	}
	return nil
}

func (a *Applier) addToNote(ctx context.Context, container target.Ref, entries []entry) error {
	defer a.claims.lock(container.ID)()
	reply, err := a.client.Get(ctx, container)
	if err != nil {
		return err
	}
	note := reply.Annotations[keptAnnotation]
	listed := decodeInventory(note)
	if entries = without(entries, listed); len(entries) == 0 || note == tooManyKept {
		return nil
	}
	if note = encodeInventory(append(listed, entries...)); len(note) > maxInventoryAnnotation {
		note = tooManyKept
	}
	patch := mergeIfUnchanged(reply, "annotations", map[string]any{keptAnnotation: note})
	_, err = a.client.Patch(ctx, container, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: markManager})
	return err
}

package work

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/jsonwatch"
	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/mirror"
	"muster.dev/muster/spoke/work/target"
)

// The stored format of a record, which later releases must be able to read.
const (
	recordsResource = "appliedmanifestworks"
	// orphanedLabel is "true" while the record's work is missing from the hub.
	orphanedLabel = "muster.dev/orphaned"
	// inventoryAnnotation stands in for status.appliedResources until that is written, since a create cannot
	// set a status. It maps "<group>/<version>/<resource>" to a list of "<namespace>/<name>".
	inventoryAnnotation = "muster.dev/inventory"
	// maxInventoryAnnotation keeps well under the 256 KiB that all annotations may have.
	maxInventoryAnnotation = 64 << 10
)

// entry is an object in a record's inventory. It is written before the object, so it may have no UID yet.
type entry = workv1.AppliedManifestResourceMeta

func refOf(e entry) target.Ref { return target.Ref{ID: e.ResourceIdentifier, Version: e.Version} }

// records are this agent's AppliedManifestWorks, one for each work.
type records struct {
	*mirror.Mirror[workv1.AppliedManifestWork]
	client           rest.Interface
	agentID, hubHash string
}

func newRecords(config *rest.Config, httpClient *http.Client, options Options, changed func(work string)) (*records, error) {
	restClient, err := newWorkClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	r := &records{
		client: restClient, agentID: strings.TrimSuffix(wire.MainAgentID+"-"+options.Class, "-"),
		hubHash: fmt.Sprintf("%x", sha256.Sum256([]byte(options.Hub.Host))),
	}
	ours := target.Selection{Labels: wire.AgentLabel + "=" + r.label()}
	r.Mirror = mirror.New(mirror.Source[workv1.AppliedManifestWork]{
		ListerWatcherWithContext: jsonwatch.New[workv1.AppliedManifestWork](restClient, recordsResource, metav1.NamespaceAll, ours.Narrow),
		Reduce: func(o metav1.Object) *workv1.AppliedManifestWork {
			record := *o.(*workv1.AppliedManifestWork)
			record.ManagedFields = nil
			return &record
		},
		Changed: func(_ types.NamespacedName, last *workv1.AppliedManifestWork) { changed(last.Spec.ManifestWorkName) },
	})
	return r, nil
}

func shorten(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	hash := shortHash(name)
	return name[:limit-len(hash)] + hash
}

func (r *records) label() string { return shorten(r.agentID, validation.LabelValueMaxLength) }

// nameFor leaves the hub out of the name, so that a restored or moved hub finds its works' objects again.
func (r *records) nameFor(work string) string {
	return shorten(r.agentID+"."+work, validation.DNS1123SubdomainMaxLength)
}

func (r *records) of(work string) *workv1.AppliedManifestWork { return r.Get("", r.nameFor(work)) }

func isRecord(owner metav1.OwnerReference) bool { return owner.Kind == manifest.RecordKind }

// isMusters picks the records of Muster's agents of any class. A klusterlet's start with a hexadecimal hash.
func isMusters(owner metav1.OwnerReference) bool {
	return isRecord(owner) && strings.HasPrefix(owner.Name, wire.MainAgentID)
}

func (r *records) isOurs(owner metav1.OwnerReference) bool {
	return isRecord(owner) && strings.HasPrefix(owner.Name, r.agentID+".")
}

func ownerReference(record *workv1.AppliedManifestWork) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: workv1.GroupVersion.String(), Kind: manifest.RecordKind, Name: record.Name, UID: record.UID}
}

func inventoryOf(record *workv1.AppliedManifestWork) []entry {
	if len(record.Status.AppliedResources) > 0 {
		return record.Status.AppliedResources
	}
	return decodeInventory(record.Annotations[inventoryAnnotation])
}

func encodeInventory(entries []entry) string {
	grouped := map[string][]string{}
	for _, e := range entries {
		resource := e.Group + "/" + e.Version + "/" + e.Resource
		grouped[resource] = append(grouped[resource], e.Namespace+"/"+e.Name)
	}
	encoded, _ := json.Marshal(grouped)
	return string(encoded)
}

// decodeInventory skips what it cannot read: an entry that is missed is an object that stays.
func decodeInventory(annotation string) (entries []entry) {
	var grouped map[string][]string
	_ = json.Unmarshal([]byte(annotation), &grouped)
	for resource, objects := range grouped {
		for _, object := range objects {
			if p := strings.Split(resource+"/"+object, "/"); len(p) == 5 && p[1] != "" && p[2] != "" && p[4] != "" {
				entries = append(entries, entry{ResourceIdentifier: target.ID{Group: p[0], Resource: p[2], Namespace: p[3], Name: p[4]}, Version: p[1]})
			}
		}
	}
	slices.SortFunc(entries, compareEntries)
	return entries
}

func compareEntries(a, b entry) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// ensure returns the work's record, once that lists all the entries. Whatever the agent then applies, it will
// know of after a crash.
func (r *records) ensure(ctx context.Context, work string, entries []entry) (record *workv1.AppliedManifestWork, err error) {
	if record = r.of(work); record == nil {
		if record, err = r.create(ctx, work, entries); err != nil {
			return nil, err
		}
	}
	inventory := inventoryOf(record)
	if missing := without(entries, inventory); len(missing) > 0 {
		return r.setInventory(ctx, record, slices.Concat(inventory, missing))
	}
	return record, nil
}

// without returns the entries whose objects are not among the others.
func without(entries, others []entry) []entry {
	listed := make(map[target.ID]bool, len(others))
	for _, e := range others {
		listed[e.ResourceIdentifier] = true
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return listed[e.ResourceIdentifier] })
}

func (r *records) create(ctx context.Context, work string, entries []entry) (_ *workv1.AppliedManifestWork, err error) {
	labels := map[string]string{wire.AgentLabel: r.label()}
	record := &workv1.AppliedManifestWork{
		TypeMeta: metav1.TypeMeta{APIVersion: workv1.GroupVersion.String(), Kind: manifest.RecordKind},
		// While the finalizer holds the record, Kubernetes does not collect the objects that it owns.
		ObjectMeta: metav1.ObjectMeta{Name: r.nameFor(work), Labels: labels, Finalizers: []string{workv1.AppliedManifestWorkFinalizer}},
		Spec:       workv1.AppliedManifestWorkSpec{HubHash: r.hubHash, AgentID: r.agentID, ManifestWorkName: work},
	}
	if inventory := encodeInventory(entries); len(entries) > 0 && len(inventory) <= maxInventoryAnnotation {
		record.Annotations = map[string]string{inventoryAnnotation: inventory}
	}
	created, err := submit(ctx, r.client.Post().Resource(recordsResource), record)
	if apierrors.IsAlreadyExists(err) {
		// The watch is behind, or somebody took the label off. Either way, it will bring the record.
		_, err = submit(ctx, r.patch(record), map[string]any{"metadata": map[string]any{"labels": labels}})
		return nil, cmp.Or(err, fmt.Errorf("waiting to hear of %s", record.Name))
	}
	if err != nil {
		return nil, err
	}
	record.ObjectMeta = created
	return r.Offer(record), nil
}

func (r *records) patch(record *workv1.AppliedManifestWork) *rest.Request {
	return r.client.Patch(types.MergePatchType).Resource(recordsResource).Name(record.Name)
}

func (r *records) setInventory(ctx context.Context, record *workv1.AppliedManifestWork, entries []entry) (_ *workv1.AppliedManifestWork, err error) {
	if len(entries) == 0 && record.Annotations[inventoryAnnotation] != "" {
		if record, err = r.setMetadata(ctx, record, "annotations", map[string]any{inventoryAnnotation: nil}); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(entries, compareEntries)
	return r.setStatus(ctx, record, workv1.AppliedManifestWorkStatus{AppliedResources: entries, EvictionStartTime: record.Status.EvictionStartTime})
}

func (r *records) setStatus(ctx context.Context, record *workv1.AppliedManifestWork, status workv1.AppliedManifestWorkStatus) (*workv1.AppliedManifestWork, error) {
	request := r.client.Put().Resource(recordsResource).Name(record.Name).SubResource("status")
	written, err := submit(ctx, request, statusUpdate(manifest.RecordKind, record.ObjectMeta, status))
	if err != nil {
		return nil, err
	}
	return r.Offer(&workv1.AppliedManifestWork{ObjectMeta: written, Spec: record.Spec, Status: status}), nil
}

func (r *records) setMetadata(ctx context.Context, record *workv1.AppliedManifestWork, field string, value any) (*workv1.AppliedManifestWork, error) {
	written, err := submit(ctx, r.patch(record), mergeIfUnchanged(record, field, value))
	if err != nil {
		return nil, err
	}
	return r.Offer(&workv1.AppliedManifestWork{ObjectMeta: written, Spec: record.Spec, Status: record.Status}), nil
}

// setOrphaned records since when the work has been missing, or with nil that it is there.
func (r *records) setOrphaned(ctx context.Context, record *workv1.AppliedManifestWork, since *metav1.Time) (_ *workv1.AppliedManifestWork, err error) {
	var label any
	if since != nil {
		label = "true"
	}
	if record, err = r.setMetadata(ctx, record, "labels", map[string]any{orphanedLabel: label}); err != nil {
		return nil, err
	}
	return r.setStatus(ctx, record, workv1.AppliedManifestWorkStatus{AppliedResources: record.Status.AppliedResources, EvictionStartTime: since})
}

// remove deletes a record that owns nothing any more.
func (r *records) remove(ctx context.Context, record *workv1.AppliedManifestWork) (err error) {
	others := slices.DeleteFunc(slices.Clone(record.Finalizers), func(f string) bool { return f == workv1.AppliedManifestWorkFinalizer })
	if len(others) < len(record.Finalizers) {
		_, err = r.setMetadata(ctx, record, "finalizers", others)
	}
	if err == nil && record.DeletionTimestamp == nil {
		ctx, cancel := target.Quiet(ctx)
		defer cancel()
		err = r.client.Delete().Resource(recordsResource).Name(record.Name).Body(metav1.NewPreconditionDeleteOptions(string(record.UID))).Do(ctx).Error()
	}
	return client.IgnoreNotFound(err)
}

package delivery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/render"
)

// +kubebuilder:rbac:groups=apps,namespace=muster-system,resources=controllerrevisions,verbs=get;list;create;update;delete

// revisionLabel holds the ID on a ControllerRevision, and on the Secrets that keep its sources.
const revisionLabel = "muster.dev/revision"

// historyLimit is how many revisions are kept beside those that a cluster has or could return to.
const historyLimit = 10

var revisionKind = appsv1.SchemeGroupVersion.WithKind("ControllerRevision")

// StoredRevision is an entry of an object's history.
type StoredRevision struct{ appsv1.ControllerRevision }

// ID is the revision as statuses and works name it.
func (r *StoredRevision) ID() string { return r.Labels[revisionLabel] }

type revisionData struct {
	Spec json.RawMessage `json:"spec"`
}

// Payload is what the revision's spec delivered.
func (r *StoredRevision) Payload() (render.Payload, error) {
	var data revisionData
	err := json.Unmarshal(r.Data.Raw, &data)
	return render.Payload(data.Spec), err
}

// History lists an object's stored revisions, oldest first.
func History(ctx context.Context, reader client.Reader, key Key, options ...client.ListOption) ([]StoredRevision, error) {
	list := &appsv1.ControllerRevisionList{}
	options = append(options, client.InNamespace(wire.SystemNamespace), client.MatchingLabels(ownerLabels(key)))
	if err := reader.List(ctx, list, options...); err != nil {
		return nil, err
	}
	history := make([]StoredRevision, len(list.Items))
	for i, item := range list.Items {
		history[i].ControllerRevision = item
	}
	slices.SortFunc(history, func(a, b StoredRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	return history, nil
}

func (o *object) revisionName(id string) string {
	return render.WorkName(o.kind, o.key.Name, 0) + "." + id
}

func (o *object) sourceCopyName(id, source string) string {
	sum := sha256.Sum256([]byte(source))
	return o.revisionName(id) + "." + hex.EncodeToString(sum[:8])
}

func (o *object) revisionLabels(id string) labels.Set {
	return merged(ownerLabels(o.key), map[string]string{revisionLabel: id})
}

// history takes the word of the server's cache the first time, when nobody has just written: a current list waits
// up to 100 ms for etcd, and a start or a large apply would pay that for every object.
func (e *Engine) history(ctx context.Context, o *object, live metav1.Object) (history []StoredRevision, cached bool, err error) {
	o.mu.Lock()
	cached, o.historyRead = !o.historyRead, true
	o.mu.Unlock()
	if cached {
		history, err = History(ctx, e.client, o.key, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		// The revisions of a new object are a namesake's, which may have been deleted a moment ago.
		if err != nil || len(history) == 0 || claimed(live) {
			return history, true, err
		}
	}
	history, err = History(ctx, e.client, o.key)
	return history, false, err
}

// storeRevision makes a revision the newest in its object's history, and prunes the oldest.
func (e *Engine) storeRevision(ctx context.Context, o *object, live metav1.Object, revision *render.Revision) error {
	if revision == nil {
		return nil
	}
	history, cached, err := e.history(ctx, o, live)
	if err != nil {
		return err
	}
	var newest int64
	if len(history) > 0 {
		newest = history[len(history)-1].Revision
	}
	switch at := slices.IndexFunc(history, func(stored StoredRevision) bool { return stored.ID() == revision.ID }); {
	case at >= 0 && at == len(history)-1:
		return nil
	case at >= 0:
		history[at].Revision = newest + 1
		return e.client.Update(ctx, &history[at].ControllerRevision)
	}

	// Secret data belongs in Secrets. They come first, so that a revision which exists is whole.
	meta := metav1.ObjectMeta{Namespace: wire.SystemNamespace, Labels: o.revisionLabels(revision.ID)}
	for source, data := range revision.Sources {
		meta.Name = o.sourceCopyName(revision.ID, source)
		if err := e.client.Create(ctx, &corev1.Secret{ObjectMeta: *meta.DeepCopy(), Immutable: new(true), Data: data}); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	data, err := json.Marshal(revisionData{Spec: json.RawMessage(revision.Payload)})
	if err != nil {
		return err
	}
	meta.Name = o.revisionName(revision.ID)
	err = e.client.Create(ctx, &appsv1.ControllerRevision{ObjectMeta: meta, Data: runtime.RawExtension{Raw: data}, Revision: newest + 1})
	if cached && apierrors.IsAlreadyExists(err) {
		return e.storeRevision(ctx, o, live, revision)
	} else if err != nil {
		return err
	}

	old := history[:max(0, len(history)+1-historyLimit)]
	inUse := o.revisionsInUse()
	for _, stored := range old {
		if !inUse.Has(stored.ID()) {
			if err := e.deleteRevisions(ctx, o.kind, o.revisionLabels(stored.ID())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *object) revisionsInUse() sets.Set[string] {
	inUse := sets.New[string]()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.slots {
		for _, work := range s.works {
			inUse.Insert(work.Record.Revision, work.Record.LastGood)
		}
	}
	return inUse
}

func (e *Engine) deleteRevisions(ctx context.Context, k *kind.Kind, owned labels.Set) error {
	if err := e.deleteOwned(ctx, revisionKind, wire.SystemNamespace, owned, nil); err != nil || k.Sources == nil {
		return err
	}
	return e.deleteOwned(ctx, secretKind, wire.SystemNamespace, owned, nil)
}

// recall reads an earlier revision into the object's memory, or notes there that it is lost.
func (e *Engine) recall(ctx context.Context, o *object, id string) error {
	stored := &StoredRevision{}
	var transient error
	get := func(name string, into client.Object) error {
		err := e.client.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: name}, into)
		if !apierrors.IsNotFound(err) {
			transient = err
		}
		return err
	}
	var revision *render.Revision
	var payload render.Payload
	err := get(o.revisionName(id), &stored.ControllerRevision)
	if err == nil {
		payload, err = stored.Payload()
	}
	if err == nil {
		revision, err = render.NewRevision(o.kind, o.key.Name, payload, func(source string) (map[string][]byte, error) {
			secret := &corev1.Secret{}
			err := get(o.sourceCopyName(id, source), secret)
			return secret.Data, err
		})
	}
	if transient != nil {
		return transient
	}
	if err != nil {
		e.log.Error(err, "An earlier revision is lost, so clusters that need it keep what they have", "object", o.key.String(), "revision", id)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.earlier[id] = revision
	return nil
}

package work

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/mirror"
	"muster.dev/muster/spoke/work/target"
)

// The stored format of a backup, which later releases must be able to read.
const (
	// BackupType is the type of the Secrets that hold backups. They are Secrets because a work from another author
	// than Muster's hub may have one among its manifests.
	BackupType corev1.SecretType = "muster.dev/work"
	// backupKey holds the work as JSON, without its status.
	backupKey = "work"
	// These annotations name the work, and tell its "<UID>/<generation>/<hash of the spec>".
	backupWorkAnnotation, backupEditionAnnotation = "muster.dev/work", "muster.dev/edition"
)

// +kubebuilder:rbac:groups="",namespace=muster-system,resources=secrets,verbs=get;list;watch;create;delete

// backups are the spoke's copies of works, from which an agent repairs if it starts without the hub.
//
// A backup is written some time after its generation is wholly applied, and is deleted before anything else is
// done for the work. So it may be missing, but is never older than what the agent has acted on.
type backups struct {
	*mirror.Mirror[backup]
	secrets coreclient.SecretInterface
	records *records
}

// backup is all that is kept in memory of one.
type backup struct{ work, edition string }

func (a *Applier) newBackups() *backups {
	ours := target.Selection{
		Resource: corev1.SchemeGroupVersion.WithResource("secrets"), Namespace: wire.SystemNamespace,
		Labels: wire.AgentLabel + "=" + a.records.label(), Fields: "type=" + string(BackupType),
	}
	return &backups{secrets: a.core.Secrets(wire.SystemNamespace), records: a.records, Mirror: mirror.New(mirror.Source[backup]{
		ListerWatcherWithContext: a.client.Metadata(ours),
		Reduce: func(o metav1.Object) *backup {
			return &backup{o.GetAnnotations()[backupWorkAnnotation], o.GetAnnotations()[backupEditionAnnotation]}
		},
		Changed: func(_ types.NamespacedName, last *backup) { a.wake(last.work) },
	})}
}

// nameFor keeps clear of the names that users give their own Secrets in that namespace.
func (b *backups) nameFor(work string) string {
	return "muster-work-" + shortHash(b.records.nameFor(work))
}

func (b *backups) of(work string) *backup {
	return b.Get(wire.SystemNamespace, b.nameFor(work))
}

func (b *backups) write(ctx context.Context, work *workv1.ManifestWork, edition string, record *workv1.AppliedManifestWork) error {
	content, err := json.Marshal(&workv1.ManifestWork{Spec: work.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: work.Name, UID: work.UID, Generation: work.Generation, CreationTimestamp: work.CreationTimestamp, Annotations: work.Annotations,
	}})
	if err != nil {
		return err
	}
	ctx, cancel := target.Quiet(ctx)
	defer cancel()
	written, err := b.secrets.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: b.nameFor(work.Name), Labels: map[string]string{wire.AgentLabel: b.records.label()}, OwnerReferences: []metav1.OwnerReference{ownerReference(record)},
			Annotations: map[string]string{backupWorkAnnotation: work.Name, backupEditionAnnotation: edition},
		},
		Type: BackupType, Immutable: new(true), Data: map[string][]byte{backupKey: content},
	}, metav1.CreateOptions{FieldManager: markManager})
	if err == nil {
		b.Offer(written)
	}
	return withoutData(err)
}

// read returns nil for a work that has no backup.
func (b *backups) read(ctx context.Context, name string) (*workv1.ManifestWork, error) {
	if b.of(name) == nil {
		return nil, nil
	}
	ctx, cancel := target.Quiet(ctx)
	defer cancel()
	secret, err := b.secrets.Get(ctx, b.nameFor(name), metav1.GetOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	work := &workv1.ManifestWork{}
	if json.Unmarshal(secret.Data[backupKey], work) != nil || work.Name != name {
		return nil, fmt.Errorf("the Secret %s does not hold the work", secret.Name)
	}
	return work, nil
}

// discard deletes a work's backup, if it has one.
func (b *backups) discard(ctx context.Context, work string) error {
	if b.of(work) == nil {
		return nil
	}
	ctx, cancel := target.Quiet(ctx)
	defer cancel()
	if err := b.secrets.Delete(ctx, b.nameFor(work), metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting its outdated backup: %w", withoutData(err))
	}
	return nil
}

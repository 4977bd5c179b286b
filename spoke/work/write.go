package work

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/fields"
	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/target"
)

// markManager is the field manager of the agent's patches to metadata.
const markManager = "muster-agent"

var noFields unique.Handle[string]

// write creates or updates the object.
func (c *convergence) write(ctx context.Context) error {
	if c.mode == createOnly {
		return c.take(c.create(ctx, metav1.CreateOptions{}))
	}
	content, exact, err := c.contentToApply(ctx)
	if err != nil {
		return err
	}
	if c.createsFaster(content) {
		reply, err := c.create(ctx, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) {
			return c.takeWritten(reply, err)
		}
	}
	if content = c.withMarks(content, exact); c.live != nil && c.live.created != noFields && (!c.config.Apply.Force || fields.Drops(c.live.created.Value(), content)) {
		if err := c.take(asApplied(ctx, c.client, c.ref)); err != nil {
			return err
		}
		if c.live.created == noFields {
			return c.write(ctx)
		}
	}
	adopts := c.live.appliedBy(c.manager()).hash == ""
	options := metav1.PatchOptions{FieldManager: c.manager(), Force: &c.config.Apply.Force}
	reply, err := c.client.Patch(ctx, c.ref, types.ApplyPatchType, content, options)
	if apierrors.IsInvalid(err) && c.RecreateIfInvalid {
		return c.recreate(ctx, err)
	}
	if err == nil && adopts {
		reply, err = c.migrate(ctx, reply)
	}
	return c.takeWritten(reply, err)
}

func (c *convergence) takeWritten(reply *target.Reply, err error) error {
	if err := c.take(reply, err); err != nil {
		return err
	}
	c.verified = c.live.appliedBy(c.manager()).fields
	return nil
}

// isPlain picks the kinds that are mere data: no lists, no atomic maps and next to no defaults.
func isPlain(id target.ID) bool {
	return id.Group == "" && (id.Resource == "configmaps" || id.Resource == "secrets")
}

// createsFaster picks the new objects to create rather than apply, at little over half the server's cost. For
// a plain object the difference shows only when a field is dropped, and asApplied then removes it.
func (c *convergence) createsFaster(content map[string]any) bool {
	metadata := manifest.Child(content, "metadata")
	return c.live == nil && isPlain(c.ref.ID) && c.config.Apply.Force && c.manager() == workv1.DefaultFieldManager &&
		metadata["finalizers"] == nil && metadata["ownerReferences"] == nil
}

// asApplied turns the fields that the agent owns from creating an object into fields that it has applied.
func asApplied(ctx context.Context, client target.Client, ref target.Ref) (*target.Reply, error) {
	reply, err := client.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(&reply.PartialObjectMetadata, sets.New(workv1.DefaultFieldManager), workv1.DefaultFieldManager)
	if err != nil || patch == nil {
		return reply, err
	}
	return client.Patch(ctx, ref, types.JSONPatchType, json.RawMessage(patch), metav1.PatchOptions{FieldManager: markManager})
}

// contentToApply fills ignored fields with their live values, and then is good for exactly that version.
func (c *convergence) contentToApply(ctx context.Context) (content map[string]any, exact bool, err error) {
	content, ignores, err := c.updateContent(ctx)
	if err != nil || !ignores {
		return content, false, err
	}
	if err := c.fetch(ctx, c.client.WithBody(true)); err != nil {
		return nil, false, err
	}
	if c.live == nil {
		content, _, err = c.content(ctx)
		return content, false, err
	}
	if content, _, err = c.updateContent(ctx); err == nil {
		fields.Fill(content, c.body)
	}
	return content, true, err
}

func (c *convergence) create(ctx context.Context, options metav1.CreateOptions) (*target.Reply, error) {
	content, _, err := c.content(ctx)
	if err != nil {
		return nil, err
	}
	options.FieldManager, options.FieldValidation = c.manager(), metav1.FieldValidationStrict
	fresh := *c
	fresh.live = nil
	return c.client.Create(ctx, c.ref, fresh.withMarks(content, false), options)
}

// withMarks adds to content the marks, and a travelling Secret's data.
func (c *convergence) withMarks(content map[string]any, exact bool) map[string]any {
	c.addData(content)
	metadata := manifest.Child(content, "metadata")
	manifest.Child(metadata, "labels")[wire.AppliedLabel] = "true"
	annotations := manifest.Child(metadata, "annotations")
	if annotations[wire.OriginAnnotation] = c.origin(); c.mode == apply {
		annotations[hashAnnotation(c.manager())] = c.hash
	}
	owners, _ := metadata["ownerReferences"].([]any)
	if c.live != nil {
		// Works share a field manager, so an apply that left out another's reference would remove it.
		for _, owner := range c.applier.ownersBesides(c.live, c.record) {
			if isMusters(owner) {
				owners, exact = append(owners, owner), true
			}
		}
	}
	if c.owned {
		owners = append(owners, ownerReference(c.record))
	}
	if len(owners) > 0 {
		metadata["ownerReferences"] = owners
	}
	if exact {
		metadata["resourceVersion"] = c.live.version
	}
	return content
}

func (c *convergence) addData(content map[string]any) {
	for key, value := range c.data {
		manifest.Child(content, "data")[key] = base64.StdEncoding.EncodeToString(value)
	}
}

// migrate makes the work the only owner of the fields it has just applied to an object that others made.
func (c *convergence) migrate(ctx context.Context, reply *target.Reply) (_ *target.Reply, err error) {
	for attempts := 5; ; attempts-- {
		entries := fields.Migrate(reply.ManagedFields, c.manager())
		if entries == nil {
			return reply, nil
		}
		patch := mergeIfUnchanged(reply, "managedFields", entries)
		reply, err = c.client.Patch(ctx, c.ref, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: markManager})
		if !apierrors.IsConflict(err) || attempts == 0 {
			return reply, err
		}
		// The apply has set the object's controller to work. The next pass would not know to migrate.
		if reply, err = c.client.Get(ctx, c.ref); err != nil {
			return nil, err
		}
	}
}

// recreate deletes an object whose update was refused as invalid, but only if its manifest is good for a new one.
func (c *convergence) recreate(ctx context.Context, refusal error) error {
	if err := c.fetch(ctx, c.client); err != nil {
		return err
	}
	if c.live == nil || c.live.keep || c.Keep {
		return refusal
	}
	// The server validates an object before it finds the name taken.
	if _, err := c.create(ctx, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); !apierrors.IsAlreadyExists(err) {
		return refusal
	}
	if !c.live.deleting {
		if err := c.client.Delete(ctx, c.ref, c.live.uid, c.live.version); err != nil {
			return err
		}
	}
	return errors.New("it cannot be updated, and is being deleted to be created again")
}

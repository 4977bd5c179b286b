package work

import (
	"context"
	"errors"
	"strings"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/target"
)

// Gardener's names for garbage-collectable ConfigMaps and Secrets.
const (
	collectableLabel = "resources.gardener.cloud/garbage-collectable-reference"
	// referencePrefix is followed by "<configmap|secret>-<hash of the name>". The value is the name.
	referencePrefix = "reference.resources.gardener.cloud/"
)

// referrers are the kinds whose annotations keep a ConfigMap or a Secret.
var referrers = []schema.GroupVersionResource{
	{Group: "apps", Version: "v1", Resource: "deployments"}, {Group: "apps", Version: "v1", Resource: "statefulsets"},
	{Group: "apps", Version: "v1", Resource: "daemonsets"}, {Group: "batch", Version: "v1", Resource: "cronjobs"},
	{Group: "batch", Version: "v1", Resource: "jobs"}, {Version: "v1", Resource: "pods"},
}

func (a *Applier) collectGarbage(ctx context.Context) {
	garbage, err := a.findGarbage(ctx)
	log := logr.FromContextOrDiscard(ctx)
	for id, candidate := range garbage {
		unlock := a.claims.lock(id)
		if len(a.claims.on(id)) == 0 {
			log.V(1).Info("Collecting", "object", manifest.Describe(id.Resource, id.Namespace, id.Name))
			failure := a.client.Delete(ctx, target.Ref{ID: id, Version: "v1"}, candidate.uid, candidate.version)
			err = errors.Join(err, withoutData(client.IgnoreNotFound(failure)))
		}
		unlock()
	}
	if err != nil && ctx.Err() == nil {
		log.Error(err, "Cannot collect garbage")
	}
}

// findGarbage finds nothing unless every list succeeds.
func (a *Applier) findGarbage(ctx context.Context) (map[target.ID]*object, error) {
	garbage := map[target.ID]*object{}
	for _, resource := range []string{"configmaps", "secrets"} {
		selection := target.Selection{Resource: schema.GroupVersionResource{Version: "v1", Resource: resource}, Labels: collectableLabel + "=true"}
		if err := a.eachListed(ctx, selection, func(o *metav1.PartialObjectMetadata) {
			// One with the label may be wanted by a work that is orphaned, or of another class.
			candidate := reduceObject(o)
			if a.Clock.Since(o.CreationTimestamp.Time) >= a.CollectMinAge && !candidate.keep && !candidate.labelled && !candidate.deleting {
				garbage[target.ID{Resource: resource, Namespace: o.Namespace, Name: o.Name}] = candidate
			}
		}); err != nil {
			return nil, err
		}
	}
	for _, resource := range referrers {
		if len(garbage) == 0 {
			break
		}
		if err := a.eachListed(ctx, target.Selection{Resource: resource}, func(o *metav1.PartialObjectMetadata) {
			for key, name := range o.Annotations {
				if reference, found := strings.CutPrefix(key, referencePrefix); found {
					kind, _, _ := strings.Cut(reference, "-")
					delete(garbage, target.ID{Resource: kind + "s", Namespace: o.Namespace, Name: name})
				}
			}
		}); err != nil {
			return nil, err
		}
	}
	return garbage, nil
}

func (a *Applier) eachListed(ctx context.Context, selection target.Selection, visit func(*metav1.PartialObjectMetadata)) error {
	return pager.New(a.client.Metadata(selection).ListWithContext).EachListItem(ctx, metav1.ListOptions{}, func(o runtime.Object) error {
		visit(o.(*metav1.PartialObjectMetadata))
		return nil
	})
}

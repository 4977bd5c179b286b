// Package acl makes AclPolicies, AclRoles, AclBindings and AuthMethods true in Kubernetes RBAC and in Consul.
//
// Each object looks after only its own counterparts, and learns of those it refers to from their status.
package acl

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/acl/consul"
	"muster.dev/muster/spoke/scope"
	"muster.dev/muster/spoke/work"
)

// DefaultSyncPeriod is how long drift in Consul may last.
const DefaultSyncPeriod = 30 * time.Second

// Options are the settings of the ACL controllers.
type Options struct {
	ClusterName string
	// SyncPeriod is how often Consul is checked for drift.
	SyncPeriod time.Duration
	Clock      clock.Clock
}

// site is what the four controllers share.
type site struct {
	Options
	// client reads from cache, once that shows the client's own writes.
	client client.Client
	cache  cache.Cache
	// live reads what the cache leaves out.
	live    client.Reader
	watcher *consul.Watcher
}

// Consul's credential and the values of configFrom are Secrets in the agent's namespace.
// +kubebuilder:rbac:groups="",namespace=muster-system,resources=secrets,verbs=list;watch

// Add adds the ACL controllers to the manager. The spoke's CRDs must be established.
func Add(ctx context.Context, mgr manager.Manager, options Options) error {
	if options.SyncPeriod <= 0 {
		return fmt.Errorf("the Consul sync period must be positive, not %s", options.SyncPeriod)
	}
	scoped, err := newScopedCluster(mgr)
	if err != nil {
		return err
	}
	s := &site{
		Options: options, client: scoped.GetClient(), cache: scoped.GetCache(), live: scoped.GetAPIReader(),
		watcher: consul.NewWatcher(options.ClusterName, scoped.GetCache(), options.Clock, options.SyncPeriod),
	}
	return errors.Join(
		mgr.Add(s.watcher), s.reloadOnSecretChange(ctx), s.indexRBAC(ctx),
		policies{s}.setup(mgr), roles{s}.setup(ctx, mgr), bindings{s}.setup(ctx, mgr),
		methods{site: s, reviewers: &reviewers{site: s, config: mgr.GetConfig()}}.setup(ctx, mgr),
	)
}

// newScopedCluster returns a cache of only Muster's RBAC objects and the agent's own Secrets.
func newScopedCluster(mgr manager.Manager) (cluster.Cluster, error) {
	marked, err := labels.NewRequirement(kindLabel, selection.Exists, nil)
	if err != nil {
		return nil, err
	}
	ours := labels.NewSelector().Add(*marked)
	system := map[string]cache.Config{wire.SystemNamespace: {}}
	notArchives := fields.AndSelectors(fields.OneTermNotEqualSelector("type", "helm.sh/release.v1"), fields.OneTermNotEqualSelector("type", string(work.BackupType)))
	return scope.New(mgr, map[client.Object]cache.ByObject{
		&rbacv1.ClusterRole{}:        {Label: ours},
		&rbacv1.ClusterRoleBinding{}: {Label: ours},
		&rbacv1.RoleBinding{}:        {Label: ours},
		&corev1.ServiceAccount{}:     {Label: ours, Namespaces: system},
		&corev1.Secret{}:             {Field: notArchives, Namespaces: system},
	})
}

func (s *site) reloadOnSecretChange(ctx context.Context) error {
	informer, err := s.cache.GetInformer(ctx, &corev1.Secret{})
	if err != nil {
		return err
	}
	reload := func(object any) {
		if name, _ := toolscache.DeletionHandlingObjectToName(object); name.Name == wire.ConsulSecret {
			s.watcher.Reload()
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: reload, UpdateFunc: func(_, object any) { reload(object) }, DeleteFunc: reload,
	})
	return err
}

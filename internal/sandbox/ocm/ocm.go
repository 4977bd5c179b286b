// Package ocm stands in for the parts of Open Cluster Management that an add-on needs: the hub's add-on manager and
// each spoke's klusterlet. It decides no Placement, follows no install strategy and renews no certificate.
package ocm

import (
	"context"
	"errors"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"muster.dev/muster/api"
	"muster.dev/muster/api/wire"
)

// afterRace gives the cache time to learn of the write that won.
const afterRace = 250 * time.Millisecond

// Spoke is a cluster that has the stand-in for a klusterlet.
type Spoke struct {
	client.Client
	// Registered is called with the agent's hub kubeconfig once the add-on is deployed and has one.
	Registered func(ctx context.Context, kubeconfig []byte) error
	// Removed is called once the add-on is gone.
	Removed func(context.Context) error
}

type standIn struct {
	config *rest.Config
	hub    client.Client
	spokes map[string]Spoke
}

// Run serves the spokes, by name, until the context ends.
func Run(ctx context.Context, hub *rest.Config, spokes map[string]Spoke) error {
	mgr, err := manager.New(hub, manager.Options{Scheme: api.NewScheme(), Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	concerned := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) (requests []reconcile.Request) {
		_, isWork := object.(*workv1.ManifestWork)
		for name := range spokes {
			if !isWork || object.GetNamespace() == name {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: name}})
			}
		}
		return requests
	})
	b := builder.ControllerManagedBy(mgr).Named("ocm").WithOptions(controller.Options{MaxConcurrentReconciles: len(spokes)})
	for _, kind := range []client.Object{
		&clusterv1.ManagedCluster{}, &workv1.ManifestWork{}, &certificatesv1.CertificateSigningRequest{},
		&addonv1beta1.ClusterManagementAddOn{}, &addonv1beta1.ManagedClusterAddOn{}, &addonv1beta1.AddOnDeploymentConfig{},
	} {
		b = b.Watches(kind, concerned)
	}
	if err := b.Complete(&standIn{config: hub, hub: mgr.GetClient(), spokes: spokes}); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func (s *standIn) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cluster := &clusterv1.ManagedCluster{}
	if err := s.hub.Get(ctx, request.NamespacedName, cluster); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if metav1.HasAnnotation(cluster.ObjectMeta, wire.JoinedAnnotation) {
		return reconcile.Result{}, nil
	}
	present := cluster.UID != "" && cluster.DeletionTimestamp == nil
	err := s.applyWorks(ctx, request.Name)
	if present {
		err = errors.Join(err, s.reportAvailable(ctx, cluster))
	}
	err = errors.Join(err, s.serveAddOn(ctx, request.Name, present))
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: afterRace}, nil
	}
	return reconcile.Result{}, err
}

func (s *standIn) reportAvailable(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	joined := setTrue(&cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined, 0)
	if available := setTrue(&cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable, 0); !joined && !available {
		return nil
	}
	return s.hub.Status().Update(ctx, cluster)
}

func setTrue(conditions *[]metav1.Condition, kind string, generation int64) (changed bool) {
	return meta.SetStatusCondition(conditions, metav1.Condition{
		Type: kind, Status: metav1.ConditionTrue, ObservedGeneration: generation, Reason: "Simulated", Message: "The sandbox stands in for OCM",
	})
}

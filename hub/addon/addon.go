// Package addon serves Muster as an OCM add-on: it deploys the agent through a cluster's klusterlet, has it
// registered, and reports its health. The agent's rights, and the add-on's removal, are package membership's.
package addon

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"open-cluster-management.io/addon-framework/pkg/addonmanager"
	"open-cluster-management.io/addon-framework/pkg/agent"
	"open-cluster-management.io/addon-framework/pkg/utils"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	addonclient "open-cluster-management.io/api/client/addon/clientset/versioned"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/membership"
)

// The add-on announces itself, and the framework keeps its status and that of each cluster's instance.
// +kubebuilder:rbac:groups=addon.open-cluster-management.io,resources=clustermanagementaddons,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups=addon.open-cluster-management.io,resources=managedclusteraddons,verbs=get;list;watch;update
// +kubebuilder:rbac:groups=addon.open-cluster-management.io,resources=clustermanagementaddons/status;managedclusteraddons/status,verbs=patch
// +kubebuilder:rbac:groups=addon.open-cluster-management.io,resources=addondeploymentconfigs,verbs=get;list;watch
// The agent travels in a work that its ManagedClusterAddOn owns.
// +kubebuilder:rbac:groups=work.open-cluster-management.io,resources=manifestworks,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=addon.open-cluster-management.io,resources=managedclusteraddons/finalizers,verbs=update

type addOn struct {
	registry *fleet.Registry
	hub      client.Reader
	configs  utils.AddOnDeploymentConfigGetter
	image    string
}

// Add makes the manager's leader serve the add-on, with the given agent image, if the hub has OCM's add-on API.
func Add(mgr manager.Manager, registry *fleet.Registry, image string) error {
	if served, err := membership.ServesAddOns(mgr.GetRESTMapper()); err != nil || !served {
		return err
	}
	addOns, err := addonclient.NewForConfig(mgr.GetConfig())
	if err != nil {
		return err
	}
	framework, err := addonmanager.New(mgr.GetConfig())
	if err != nil {
		return err
	}
	served := &addOn{registry: registry, hub: mgr.GetAPIReader(), configs: utils.NewAddOnDeploymentConfigGetter(addOns), image: image}
	if err := framework.AddAgent(served); err != nil {
		return err
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		select {
		case <-registry.Synced():
		case <-ctx.Done():
			return nil
		}
		if err := errors.Join(announce(ctx, addOns), framework.Start(ctx)); err != nil {
			return fmt.Errorf("starting the add-on: %w", err)
		}
		registry.Subscribe(func(cluster string) { framework.Trigger(cluster, wire.AddOnName) })
		<-ctx.Done()
		return nil
	}))
}

// announce leaves an existing ClusterManagementAddOn alone: its install strategy and defaults are the user's. It is in
// no chart, because deleting it with a release would delete every agent.
func announce(ctx context.Context, hub addonclient.Interface) error {
	addOns := hub.AddonV1beta1().ClusterManagementAddOns()
	if _, err := addOns.Get(ctx, wire.AddOnName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	_, err := addOns.Create(ctx, &addonv1beta1.ClusterManagementAddOn{
		ObjectMeta: metav1.ObjectMeta{Name: wire.AddOnName},
		Spec: addonv1beta1.ClusterManagementAddOnSpec{
			AddOnMeta: addonv1beta1.AddOnMeta{
				DisplayName: "Muster", Description: "Kernel modules, access rules, node settings and manifests for a fleet",
			},
			InstallStrategy: addonv1beta1.InstallStrategy{Type: addonv1beta1.AddonInstallStrategyManual},
		},
	}, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}

// GetAgentAddonOptions sets no PermissionConfig: the framework's would bind the group that all clusters share.
func (a *addOn) GetAgentAddonOptions() agent.AgentAddonOptions {
	return agent.AgentAddonOptions{
		AddonName:           wire.AddOnName,
		Registration:        &agent.RegistrationOption{Configurations: registrations, CSRApproveCheck: approve},
		HealthProber:        &agent.HealthProber{Type: agent.HealthProberTypeWork, WorkProber: &agent.WorkHealthProber{HealthChecker: a.checkHealth}},
		SupportedConfigGVRs: []schema.GroupVersionResource{utils.AddOnDeploymentConfigGVR},
		// Otherwise the first Deployment could name a registry that the cluster is not meant to pull from.
		ConfigCheckEnabled: true,
		AgentInstallNamespace: func(context.Context, *addonv1beta1.ManagedClusterAddOn) (string, error) {
			return wire.SystemNamespace, nil
		},
	}
}

// checkHealth goes by heartbeats, because the agent's pod is ready even while it cannot reach the hub.
func (a *addOn) checkHealth(_ []agent.FieldResult, managed *clusterv1.ManagedCluster, _ *addonv1beta1.ManagedClusterAddOn) error {
	if cluster := a.registry.Cluster(managed.Name); cluster == nil || !cluster.Online {
		return errors.New("the agent sends no heartbeats")
	}
	return nil
}

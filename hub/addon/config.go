package addon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"open-cluster-management.io/addon-framework/pkg/addonfactory"
	"open-cluster-management.io/addon-framework/pkg/utils"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/manifests/charts"
)

// config returns the AddOnDeploymentConfig that OCM chose for an instance, or nil. OCM notes its choice in the
// instance's status, which the cluster's klusterlet may write too. So the choice counts only if a spec names it:
// another cluster's configuration may hold the password of its proxy.
func (a *addOn) config(ctx context.Context, instance *addonv1beta1.ManagedClusterAddOn) (*addonv1beta1.AddOnDeploymentConfig, error) {
	config, err := utils.GetDesiredAddOnDeploymentConfig(instance, a.configs)
	if err != nil || config == nil || names(instance.Spec.Configs, config) {
		return config, err
	}
	fleetWide := &addonv1beta1.ClusterManagementAddOn{}
	if err := a.hub.Get(ctx, client.ObjectKey{Name: instance.Name}, fleetWide); err != nil {
		return nil, err
	}
	if !offers(&fleetWide.Spec, config) {
		return nil, fmt.Errorf("neither the add-on nor its ClusterManagementAddOn names AddOnDeploymentConfig %s", client.ObjectKeyFromObject(config))
	}
	return config, nil
}

func offers(spec *addonv1beta1.ClusterManagementAddOnSpec, config client.Object) bool {
	return names(spec.DefaultConfigs, config) || slices.ContainsFunc(spec.InstallStrategy.Placements, func(placement addonv1beta1.PlacementStrategy) bool {
		return names(placement.Configs, config)
	})
}

func names(configs []addonv1beta1.AddOnConfig, config client.Object) bool {
	return slices.Contains(configs, addonv1beta1.AddOnConfig{
		ConfigGroupResource: addonv1beta1.ConfigGroupResource{Group: utils.AddOnDeploymentConfigGVR.Group, Resource: utils.AddOnDeploymentConfigGVR.Resource},
		ConfigReferent:      addonv1beta1.ConfigReferent{Namespace: config.GetNamespace(), Name: config.GetName()},
	})
}

func configure(pod *charts.Pod, config *addonv1beta1.AddOnDeploymentConfigSpec) {
	pod.Image = addonfactory.OverrideImage(config.Registries, pod.Image)
	if placement := config.NodePlacement; placement != nil {
		pod.NodeSelector, pod.Tolerations = placement.NodeSelector, placement.Tolerations
	}
	proxy := config.ProxyConfig
	pod.Proxy = &charts.Proxy{HTTPProxy: proxy.HTTPProxy, HTTPSProxy: proxy.HTTPSProxy, NoProxy: proxy.NoProxy, CABundle: string(proxy.CABundle)}
	for i, requirement := range config.ResourceRequirements {
		if namesAgent(requirement.ContainerID) {
			pod.Resources = &config.ResourceRequirements[i].Resources // the last match wins
		}
	}
}

// namesAgent matches an ID of the form resource:name:container, any part of which may be *.
func namesAgent(containerID string) bool {
	return slices.EqualFunc(strings.Split(containerID, ":"), []string{"deployments", charts.AgentName, "agent"}, func(pattern, part string) bool {
		return pattern == "*" || pattern == part
	})
}

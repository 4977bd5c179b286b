package addon

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// everyConfig has an AddOnDeploymentConfig of every name.
type everyConfig struct{}

func (everyConfig) Get(_ context.Context, namespace, name string) (*addonv1beta1.AddOnDeploymentConfig, error) {
	return &addonv1beta1.AddOnDeploymentConfig{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, nil
}

// fleetWide has one ClusterManagementAddOn.
type fleetWide struct {
	client.Reader
	spec addonv1beta1.ClusterManagementAddOnSpec
}

func (f fleetWide) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	object.(*addonv1beta1.ClusterManagementAddOn).Spec = f.spec
	return nil
}

func TestStatusAloneChoosesNoConfig(t *testing.T) {
	in := func(namespace string) []addonv1beta1.AddOnConfig {
		return []addonv1beta1.AddOnConfig{{
			ConfigGroupResource: addonv1beta1.ConfigGroupResource{Group: "addon.open-cluster-management.io", Resource: "addondeploymentconfigs"},
			ConfigReferent:      addonv1beta1.ConfigReferent{Namespace: namespace, Name: "site"},
		}}
	}
	a := &addOn{configs: everyConfig{}, hub: fleetWide{spec: addonv1beta1.ClusterManagementAddOnSpec{
		DefaultConfigs:  in("default"),
		InstallStrategy: addonv1beta1.InstallStrategy{Placements: []addonv1beta1.PlacementStrategy{{Configs: in("placed")}}},
	}}}
	for namespace, allowed := range map[string]bool{"own": true, "default": true, "placed": true, "neighbour": false} {
		t.Run(namespace, func(t *testing.T) {
			g, chosen, instance := NewWithT(t), in(namespace)[0], &addonv1beta1.ManagedClusterAddOn{}
			instance.Spec.Configs = in("own")
			instance.Status.ConfigReferences = []addonv1beta1.ConfigReference{{
				ConfigGroupResource: chosen.ConfigGroupResource,
				DesiredConfig:       &addonv1beta1.ConfigSpecHash{ConfigReferent: chosen.ConfigReferent, SpecHash: "any"},
			}}
			if config, err := a.config(t.Context(), instance); allowed {
				g.Expect(config, err).To(HaveField("Namespace", namespace))
			} else {
				g.Expect(err).To(MatchError(ContainSubstring("neighbour/site")))
			}
		})
	}
}

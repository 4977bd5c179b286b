package hub

import (
	"context"

	"k8s.io/client-go/rest"

	"muster.dev/muster/internal/crds"
)

// The hub creates the definitions that are missing and upgrades its own. Kubernetes cannot limit create by name.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;create
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=update,resourceNames=aclbindings.hub.muster.dev;aclpolicies.hub.muster.dev;aclroles.hub.muster.dev;authmethods.hub.muster.dev;managedresources.hub.muster.dev;nodepolicies.hub.muster.dev;noderegistrations.hub.muster.dev;managedclustermodules.hub.kmm.sigs.x-k8s.io
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=update,resourceNames=manifestworks.work.open-cluster-management.io;managedclusters.cluster.open-cluster-management.io;placements.cluster.open-cluster-management.io;placementdecisions.cluster.open-cluster-management.io

// installCRDs makes the definitions the hub's business and not its chart's: Helm either never upgrades a
// definition or deletes it with the release, and cannot tell Muster's from OCM's.
func installCRDs(ctx context.Context, config *rest.Config) error {
	return crds.EnsureHub(ctx, config)
}

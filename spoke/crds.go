package spoke

import (
	"context"

	"k8s.io/client-go/rest"

	"muster.dev/muster/internal/crds"
	"muster.dev/muster/manifests"
)

// The agent creates and upgrades its own definitions.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;create;update

// installCRDs makes the definitions the agent's business and not its manifests', so that removing those
// cascades to nothing.
func installCRDs(ctx context.Context, config *rest.Config) error {
	return crds.Ensure(ctx, config, manifests.SpokeCRDs())
}

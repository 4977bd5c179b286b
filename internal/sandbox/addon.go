package sandbox

import (
	"context"
	"errors"
)

// WorkNamespace is the hub namespace that holds a spoke's works.
func (c Cluster) WorkNamespace() string { return c.Name }

// enrolByAddOn takes joinAll's place. It is called when the hub is installed but not started, and the agents are
// neither. It returns once each spoke has its agent's ServiceAccount and RBAC and its HubKubeconfig file.
func (s *Sandbox) enrolByAddOn(context.Context) error {
	return errors.New("the add-on is not available")
}

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/internal/crds"
	"muster.dev/muster/internal/sandbox/ocm"
	"muster.dev/muster/manifests"
)

// OCM names the component that stands in for OCM's controllers.
const OCM = "ocm"

// AgentImage is in the add-on's Deployment, whose pod is simulated: the agent itself runs as a process.
const AgentImage = "sandbox.invalid/muster:simulated"

// WorkNamespace is the hub namespace that holds a spoke's works.
func (c Cluster) WorkNamespace() string {
	if c.sandbox.Options.AddOn && !c.bare() {
		return (&fleet.Cluster{Name: c.Name}).AddOnNamespace()
	}
	return c.Name
}

// enrolByAddOn takes joinAll's place. It is called when the hub is installed but not started, and the agents are
// neither. It returns once each spoke has its agent's ServiceAccount and RBAC and its HubKubeconfig file.
func (s *Sandbox) enrolByAddOn(ctx context.Context) error {
	if !s.Options.ControllerManager {
		return errors.New("the add-on needs kube-controller-manager, which signs the agents' certificates")
	}
	hub := s.Cluster(Hub)
	config, configErr := hub.Admin()
	admin, adminErr := hub.NewClient()
	if err := errors.Join(configErr, adminErr); err != nil {
		return err
	}
	if err := crds.Ensure(ctx, config, manifests.AddOnCRDs()); err != nil {
		return err
	}
	program := &s.Components[slices.IndexFunc(s.Components, func(c Component) bool { return c.Name == Hub })]
	program.Command = slices.Insert(program.Command, 1, "--agent-image="+AgentImage)
	standIn := Component{Name: OCM, Command: s.Self("serve-ocm", s.Dir)}
	if err := s.Add(standIn); err != nil {
		return err
	}
	if err := s.startAll(ctx, Hub, hub.ControllerManager(), OCM); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return each(ctx, s.members(), func(ctx context.Context, spoke Cluster) error {
		for _, object := range []client.Object{
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: spoke.Name, Labels: map[string]string{clusterv1.ClusterNameLabelKey: spoke.Name}}},
			&clusterv1.ManagedCluster{
				ObjectMeta: metav1.ObjectMeta{Name: spoke.Name, Labels: ClusterLabels()}, Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
			},
			&addonv1beta1.ManagedClusterAddOn{ObjectMeta: metav1.ObjectMeta{Namespace: spoke.Name, Name: wire.AddOnName}},
		} {
			if err := admin.Create(ctx, object); err != nil {
				return err
			}
		}
		if err := s.await(ctx, standIn, func(context.Context, Component) error {
			_, err := os.Stat(spoke.HubKubeconfig())
			return err
		}); err != nil {
			return fmt.Errorf("deploying the add-on: %w%s%s", err, s.logExcerpt(OCM), s.logExcerpt(Hub))
		}
		return nil
	})
}

// ServeOCM runs the component OCM of the sandbox in a folder.
func ServeOCM(ctx context.Context, dir string) error {
	s, err := Open(dir)
	if err != nil {
		return err
	}
	spokes := map[string]ocm.Spoke{}
	for _, spoke := range s.members() {
		admin, err := spoke.NewClient()
		if err != nil {
			return err
		}
		removed := func(ctx context.Context) error { return s.Stop(ctx, spoke.Name) }
		spokes[spoke.Name] = ocm.Spoke{Client: admin, Registered: spoke.onRegistered, Removed: removed}
	}
	hub, err := s.Cluster(Hub).Admin()
	if err != nil {
		return err
	}
	return ocm.Run(ctx, hub, spokes)
}

// onRegistered does for the agent's process what a kubelet does for its pod. The first time, Up starts it.
func (c Cluster) onRegistered(ctx context.Context, kubeconfig []byte) error {
	_, neverRan := os.Stat(c.ProgramKubeconfig())
	if err := os.WriteFile(c.HubKubeconfig(), kubeconfig, 0o600); err != nil || neverRan != nil {
		return err
	}
	return c.sandbox.startAll(ctx, c.Name)
}

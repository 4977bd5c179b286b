package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"muster.dev/muster/internal/install"
	"muster.dev/muster/internal/join"
	"muster.dev/muster/internal/sandbox/kubelet"
	"muster.dev/muster/manifests/charts"
)

// Up starts a new sandbox in dir and returns when it is ready. If it fails, it leaves the logs and no process.
// plugin is the path of kubectl-muster, which runs etcd and the simulated nodes.
func Up(ctx context.Context, dir, plugin string, options Options, progress io.Writer) (*Sandbox, error) {
	dir, err := filepath.Abs(dir)
	if err := errors.Join(err, options.validate()); err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: dir, Options: options, Servers: map[string]string{}}
	if err := s.findPrograms(ctx, plugin, progress); err != nil {
		return nil, err
	}
	unlock, err := s.claimFolder(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()

	for _, stage := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Starting etcd", s.startEtcd},
		{"Starting the API servers", s.startServers},
		{"Installing Muster and adding the spokes", s.installMuster},
		{"Starting the hub, the agents and the simulated nodes", s.startControllers},
		{"Waiting for the agents to report", func(ctx context.Context) error { return each(ctx, s.members(), s.awaitAvailable) }},
	} {
		fmt.Fprintln(progress, stage.title)
		if err := stage.run(ctx); err != nil {
			return nil, errors.Join(err, s.Down(context.WithoutCancel(ctx)))
		}
	}
	return s, nil
}

func (s *Sandbox) startEtcd(ctx context.Context) error {
	claim, err := s.claimPorts()
	if err != nil {
		return err
	}
	address := claim.Addr().String()
	err = s.Add(Component{
		Name: Etcd, Command: s.Self("serve-etcd", address),
		Probe: "http://" + address + "/health", Metrics: "http://" + address + "/metrics",
	})
	if err := errors.Join(err, claim.Close()); err != nil {
		return err
	}
	return s.startAll(ctx, Etcd)
}

func (s *Sandbox) startServers(ctx context.Context) error {
	servers := []string{Consul}
	for _, cluster := range s.Clusters() {
		if err := errors.Join(cluster.plan(), cluster.AddProgram(cluster.Name)); err != nil {
			return err
		}
		servers = append(servers, cluster.APIServer())
	}
	if s.Options.Consul {
		if err := s.planConsul(); err != nil {
			return err
		}
	}
	if err := s.writeEnv(); err != nil {
		return err
	}
	return s.startAll(ctx, servers...)
}

func (s *Sandbox) installMuster(ctx context.Context) error {
	if err := each(ctx, s.Spokes(), s.createNodes); err != nil || s.Cluster(Hub).bare() {
		return err
	}
	hub, err := s.Cluster(Hub).Admin()
	if err != nil {
		return err
	}
	if err := install.Hub(ctx, hub, charts.Hub{}); err != nil {
		return err
	}
	if err := s.Cluster(Hub).IssueProgramKubeconfig(ctx); err != nil {
		return err
	}
	enrol := s.joinAll
	if s.Options.AddOn {
		enrol = s.enrolByAddOn
	}
	if err := enrol(ctx); err != nil {
		return err
	}
	return each(ctx, s.members(), func(ctx context.Context, spoke Cluster) error {
		if err := spoke.IssueProgramKubeconfig(ctx); err != nil || !s.Options.Consul {
			return err
		}
		admin, err := spoke.NewClient()
		if err != nil {
			return err
		}
		return s.pointAtConsul(ctx, admin)
	})
}

func (s *Sandbox) members() []Cluster { return slices.DeleteFunc(s.Spokes(), Cluster.bare) }

func (s *Sandbox) joinAll(ctx context.Context) error {
	return each(ctx, s.members(), func(ctx context.Context, spoke Cluster) error { return spoke.Join(ctx) })
}

// Join registers a spoke with the hub, installs all of its agent but the Deployment, and writes its HubKubeconfig.
func (c Cluster) Join(ctx context.Context) error {
	hub, hubErr := c.sandbox.Cluster(Hub).Admin()
	spoke, spokeErr := c.Admin()
	if err := errors.Join(hubErr, spokeErr); err != nil {
		return err
	}
	kubeconfig, err := join.Register(ctx, hub, join.Options{Name: c.Name, Labels: ClusterLabels(), ValidFor: 7 * 24 * time.Hour})
	if err != nil {
		return err
	}
	objects, err := join.AgentObjects(charts.Agent{ClusterName: c.Name}, kubeconfig)
	if err != nil {
		return err
	}
	if err := install.Apply(ctx, spoke, objects); err != nil {
		return err
	}
	return os.WriteFile(c.HubKubeconfig(), kubeconfig, 0o600)
}

// ClusterLabels are those of every spoke's ManagedCluster.
func ClusterLabels() map[string]string { return map[string]string{"env": "sandbox"} }

func (s *Sandbox) createNodes(ctx context.Context, spoke Cluster) error {
	admin, err := spoke.NewClient()
	for i := 1; err == nil && i <= s.Options.Nodes; i++ {
		err = admin.Create(ctx, kubelet.NewNode("node-"+strconv.Itoa(i)))
	}
	return err
}

// startControllers starts the controller managers last, so that their garbage collectors know Muster's kinds at once.
func (s *Sandbox) startControllers(ctx context.Context) error {
	return each(ctx, s.Clusters(), func(ctx context.Context, cluster Cluster) error {
		first := []string{cluster.Kubelet()}
		if !cluster.bare() {
			first = append(first, cluster.Name)
		}
		if err := s.startAll(ctx, first...); err != nil {
			return err
		}
		return s.startAll(ctx, cluster.ControllerManager())
	})
}

// each runs do for all the clusters at once.
func each(ctx context.Context, clusters []Cluster, do func(context.Context, Cluster) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, cluster := range clusters {
		group.Go(func() error {
			if err := do(ctx, cluster); err != nil {
				return fmt.Errorf("cluster %s: %w", cluster.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

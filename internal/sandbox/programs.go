package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"muster.dev/muster/internal/sandbox/tools"
)

// Muster's programs. The hub and the agent give their name to their ServiceAccount and their leader's Lease too.
const (
	PluginProgram = "kubectl-muster"
	HubProgram    = "muster-hub"
	AgentProgram  = "muster-agent"
)

func (c Cluster) programName() string {
	if c.Name == Hub {
		return HubProgram
	}
	return AgentProgram
}

// findPrograms looks for the hub and the agent beside the plugin and then on PATH, and installs the rest if need be.
func (s *Sandbox) findPrograms(ctx context.Context, plugin string, progress io.Writer) (err error) {
	s.Programs = map[string]string{PluginProgram: plugin}
	for _, name := range []string{HubProgram, AgentProgram} {
		path, err := exec.LookPath(filepath.Join(filepath.Dir(plugin), name))
		if err != nil {
			path, err = exec.LookPath(name)
		}
		if err != nil {
			return fmt.Errorf("%w %s: it is neither beside %s nor on PATH", tools.ErrMissing, name, plugin)
		}
		s.Programs[name] = path
	}
	needed := []tools.Tool{tools.APIServer, tools.Kubectl}
	if s.Options.Consul {
		needed = append(needed, tools.Consul)
	}
	if s.Options.ControllerManager {
		needed = append(needed, tools.ControllerManager)
	}
	for _, tool := range needed {
		s.Programs[tool.Name], err = tool.Find(ctx, progress)
		if tool == tools.ControllerManager && errors.Is(err, tools.ErrMissing) {
			fmt.Fprintln(progress, "Going without kube-controller-manager: there will be no garbage collection or namespace "+
				"deletion, built-in roles such as admin will be empty, and Deployments, DaemonSets and Jobs will get no pods")
			s.Options.ControllerManager = false
		} else if err != nil {
			return err
		}
	}
	// A shell that has sourced this folder's last env finds programs through links that are about to go.
	for name, path := range s.Programs {
		if filepath.Dir(path) == s.BinDir() {
			if s.Programs[name], err = os.Readlink(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// AddProgram adds a replica of the hub or of a spoke's agent. The first has the cluster's name.
func (c Cluster) AddProgram(name string) error {
	s := c.sandbox
	ports, err := s.FreePorts(2)
	if err != nil {
		return err
	}
	probes, metrics := Address(ports[0]), Address(ports[1])
	component := Component{
		Name: name, Cluster: c.Name, Probe: "http://" + probes + "/readyz", Metrics: "https://" + metrics + "/metrics",
		Env: []string{"POD_UID=" + name}, // like a restarted container, it takes its own Lease back without waiting
		Command: []string{
			s.Programs[c.programName()], "--kubeconfig=" + c.ProgramKubeconfig(), fmt.Sprint("--leader-elect=", s.Options.LeaderElection),
			"--health-probe-bind-address=" + probes, "--metrics-bind-address=" + metrics,
		},
	}
	if s.Options.LeaderElection {
		component.Lease = c.programName()
	}
	if c.Name != Hub {
		component.Command = append(component.Command,
			"--cluster-name="+c.Name, "--hub-kubeconfig="+c.HubKubeconfig(), "--work-namespace="+c.WorkNamespace())
		if s.Options.Heartbeat != 0 {
			component.Command = append(component.Command, "--heartbeat-interval="+s.Options.Heartbeat.String())
		}
	}
	return s.Add(component)
}

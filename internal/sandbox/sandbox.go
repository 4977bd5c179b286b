// Package sandbox runs a fleet on one machine: real API servers, and the real hub and agents under the RBAC that ships.
// Only the nodes are simulated. Everything listens on loopback, and all state is in one folder, so that any later
// process can open the sandbox to stop or start a part of it.
package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// Names of the components that a sandbox has one of. A spoke's agent has the spoke's name, and a cluster's other
// components are named by Cluster's methods.
const (
	Hub    = "hub"
	Consul = "consul"
	Etcd   = "etcd"
)

// Bounds on a sandbox's size.
const (
	MaxSpokes = 30
	MaxNodes  = 5000
)

// DefaultHeartbeat makes a stopped agent show as Offline within about 20 seconds.
const DefaultHeartbeat = 5 * time.Second

// Options describe a sandbox. The maps and lists hold names of components or clusters.
type Options struct {
	Spokes int
	// Nodes is the number of simulated nodes in each spoke.
	Nodes  int
	Consul bool
	// AddOn makes the spokes get their agent through the OCM add-on instead of joining.
	AddOn bool
	// ControllerManager gives each cluster a kube-controller-manager, if there is one to be had. Without it nothing
	// is garbage-collected, a namespace never finishes deleting, and workloads get no pods.
	ControllerManager bool
	// LeaderElection makes the hub and the agents hold a Lease, and exit when they lose it.
	LeaderElection bool
	// Heartbeat is how often agents report. Zero keeps the period that ships.
	Heartbeat time.Duration
	// Flags are added to components' command lines.
	Flags map[string][]string
	// Idle components are set up but not started.
	Idle []string
	// Bare clusters get nothing of Muster's: no CRD, RBAC, membership, hub or agent.
	Bare []string
}

func (o *Options) validate() error {
	if o.Spokes < 0 || o.Spokes > MaxSpokes {
		return fmt.Errorf("the number of spokes must be between 0 and %d, not %d", MaxSpokes, o.Spokes)
	}
	if o.Nodes < 0 || o.Nodes > MaxNodes {
		return fmt.Errorf("the number of nodes must be between 0 and %d, not %d", MaxNodes, o.Nodes)
	}
	return nil
}

// Sandbox is a fleet on this machine. Its exported fields are stored in its folder.
type Sandbox struct {
	Dir     string `json:"-"`
	Options Options
	// Programs maps the name of each program in use to its path.
	Programs map[string]string
	// Components are in the order in which they were added.
	Components []Component
	// Servers maps each cluster's name to its API server's URL.
	Servers                    map[string]string
	ConsulAddress, ConsulToken string
	// NextPort and PortLimit bound what is left of the sandbox's block of ports.
	NextPort, PortLimit int
}

// Open returns the sandbox in a folder, whether or not it is running.
func Open(dir string) (*Sandbox, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: dir}
	data, err := os.ReadFile(s.StatePath(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s", ErrNoSandbox, dir)
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, s); err != nil {
		return nil, fmt.Errorf("%s: %w", s.StatePath(recordFile), err)
	}
	return s, nil
}

// ErrNoSandbox is Open's answer for a folder that holds none.
var ErrNoSandbox = errors.New("there is no sandbox")

const recordFile = "sandbox.json"

func (s *Sandbox) save() error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	path := s.StatePath(recordFile)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Path names one of the files that are meant for users.
func (s *Sandbox) Path(name string) string { return filepath.Join(s.Dir, name) }

// StatePath names a file in the sandbox's private folder.
func (s *Sandbox) StatePath(elements ...string) string {
	return filepath.Join(s.Dir, "state", filepath.Join(elements...))
}

// Spokes returns spoke-1, spoke-2 and so on.
func (s *Sandbox) Spokes() []Cluster {
	spokes := make([]Cluster, s.Options.Spokes)
	for i := range spokes {
		spokes[i] = s.Cluster("spoke-" + strconv.Itoa(i+1))
	}
	return spokes
}

// Clusters returns the hub and then the spokes.
func (s *Sandbox) Clusters() []Cluster { return slices.Insert(s.Spokes(), 0, s.Cluster(Hub)) }

// Cluster returns the hub or a spoke by name.
func (s *Sandbox) Cluster(name string) Cluster { return Cluster{Name: name, sandbox: s} }

// A sandbox takes its ports from one block, whose first port its etcd holds for as long as it runs. The blocks lie
// below the range that the system gives to outgoing connections, so a stopped component finds its port free again.
const (
	firstPort, blockSize, blocks = 12000, 160, 125
)

func (s *Sandbox) claimPorts() (net.Listener, error) {
	for _, block := range rand.Perm(blocks) {
		port := firstPort + block*blockSize
		if claim, err := listen(port); err == nil {
			s.NextPort, s.PortLimit = port+1, port+blockSize
			return claim, nil
		}
	}
	return nil, errors.New("no block of loopback ports is free")
}

// FreePorts returns n loopback ports that stay the caller's for as long as the sandbox runs.
func (s *Sandbox) FreePorts(n int) (ports []int, err error) {
	for ; len(ports) < n; s.NextPort++ {
		if s.NextPort >= s.PortLimit {
			return nil, errors.New("the sandbox has used all its ports")
		}
		if listener, err := listen(s.NextPort); err == nil {
			ports = append(ports, s.NextPort)
			_ = listener.Close() // it was only a probe
		}
	}
	return ports, s.save()
}

const loopback = "127.0.0.1"

// Address returns a loopback port's host:port.
func Address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

func listen(port int) (net.Listener, error) { return net.Listen("tcp", Address(port)) }

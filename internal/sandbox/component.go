package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"muster.dev/muster/internal/sandbox/process"
)

// Component is one process of a sandbox.
type Component struct {
	Name    string
	Command []string
	// Env adds to the caller's environment.
	Env []string `json:",omitempty"`
	// Cluster is the cluster that it serves or runs on, if any.
	Cluster string `json:",omitempty"`
	// Probe is a URL that answers 200 once it is ready.
	Probe string `json:",omitempty"`
	// Metrics is the URL of its Prometheus metrics.
	Metrics string `json:",omitempty"`
	// Lease names the Lease, in Muster's namespace of Cluster, that it must hold.
	Lease string `json:",omitempty"`
}

const (
	startTimeout = 5 * time.Minute
	stopGrace    = 15 * time.Second
	pollInterval = 100 * time.Millisecond
)

// Add records components without starting them. Down stops them with the rest.
func (s *Sandbox) Add(components ...Component) error {
	for _, c := range components {
		if _, err := s.Component(c.Name); err == nil {
			return fmt.Errorf("the sandbox already has a component %q", c.Name)
		}
		c.Command = slices.Concat(c.Command, s.Options.Flags[c.Name])
		s.Components = append(s.Components, c)
	}
	return s.save()
}

// Self returns the command line of one of `kubectl muster sandbox`'s hidden commands.
func (s *Sandbox) Self(args ...string) []string {
	return append([]string{s.Programs[PluginProgram], "sandbox"}, args...)
}

// Component finds a component by name.
func (s *Sandbox) Component(name string) (Component, error) {
	var names []string
	for _, c := range s.Components {
		if c.Name == name {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return Component{}, fmt.Errorf("the sandbox has no component %q; it has %s", name, strings.Join(names, ", "))
}

// Pid returns a component's process id, and whether it is running.
func (s *Sandbox) Pid(name string) (int, bool) { return s.record(name).Pid() }

func (s *Sandbox) running(name string) bool {
	_, running := s.Pid(name)
	return running
}

func (s *Sandbox) record(name string) process.Record {
	return process.Record(s.StatePath(name + ".process"))
}

// Start runs a component unless it is running, and returns when it is ready. For an API server, that includes the
// cluster's other components.
func (s *Sandbox) Start(ctx context.Context, name string) error {
	c, err := s.Component(name)
	if err != nil {
		return err
	}
	if !s.running(Etcd) && name != Etcd {
		return fmt.Errorf("the sandbox in %s is down", s.Dir)
	}
	cluster := s.Cluster(c.Cluster)
	outage := name == cluster.APIServer() && !s.running(name)
	if err := s.ensure(ctx, c); err != nil || !outage {
		return err
	}
	return s.resume(ctx, cluster)
}

// resume follows an outage of the cluster's API server. It restarts the helpers, whose watches would otherwise back
// off for up to a minute, and brings back a hub or agent that lost its Lease and so exited.
func (s *Sandbox) resume(ctx context.Context, cluster Cluster) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range s.Components {
		helper := c.Name == cluster.Kubelet() || c.Name == cluster.ControllerManager()
		// Stopping a component removes its pid file, so one that has the file is meant to run.
		if _, err := os.Stat(s.Path(c.Name + ".pid")); err != nil || c.Cluster != cluster.Name || !helper && c.Lease == "" {
			continue
		}
		group.Go(func() error {
			if helper {
				if err := s.Kill(ctx, c.Name); err != nil {
					return err
				}
			}
			return s.ensure(ctx, c)
		})
	}
	return group.Wait()
}

// Stop ends a component gracefully, and returns when it is gone.
func (s *Sandbox) Stop(ctx context.Context, name string) error { return s.stop(ctx, name, stopGrace) }

// Kill ends a component with SIGKILL, and returns when it is gone.
func (s *Sandbox) Kill(ctx context.Context, name string) error { return s.stop(ctx, name, 0) }

func (s *Sandbox) stop(ctx context.Context, name string, grace time.Duration) error {
	if _, err := s.Component(name); err != nil {
		return err
	}
	if err := s.record(name).Stop(ctx, grace); err != nil {
		return fmt.Errorf("stopping %s: %w", name, err)
	}
	return os.RemoveAll(s.Path(name + ".pid"))
}

// Down ends every component. It leaves the logs, and nothing that could be started again.
func (s *Sandbox) Down(ctx context.Context) error {
	var errs []error
	for _, c := range slices.Backward(s.Components) {
		errs = append(errs, s.Kill(ctx, c.Name))
	}
	return errors.Join(errs...)
}

// startAll starts together the components that the sandbox has and that are not meant to be idle.
func (s *Sandbox) startAll(ctx context.Context, names ...string) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range s.Components {
		if slices.Contains(names, c.Name) && !slices.Contains(s.Options.Idle, c.Name) {
			group.Go(func() error { return s.ensure(ctx, c) })
		}
	}
	return group.Wait()
}

func (s *Sandbox) ensure(ctx context.Context, c Component) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	unlock, err := process.Lock(ctx, s.StatePath(c.Name+".lock"))
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.launch(ctx, c); err != nil {
		return fmt.Errorf("starting %s: %w%s", c.Name, err, s.logExcerpt(c.Name))
	}
	return nil
}

func (s *Sandbox) launch(ctx context.Context, c Component) error {
	ready, err := s.readiness(c)
	if err != nil {
		return err
	}
	// One that is running may be about to exit: killed a moment ago, or over a Lease that it has already lost.
	if s.running(c.Name) {
		if err := s.await(ctx, c, ready); !errors.Is(err, errExited) {
			return err
		}
	}
	// The last token died with its ServiceAccount if Muster has been installed anew.
	if cluster := s.Cluster(c.Cluster); c.Name == cluster.Name && s.running(cluster.APIServer()) {
		if err := cluster.IssueProgramKubeconfig(ctx); err != nil {
			return err
		}
	}
	if err := s.spawn(ctx, c); err != nil {
		return err
	}
	return s.await(ctx, c, ready)
}

func (s *Sandbox) spawn(ctx context.Context, c Component) error {
	log, err := s.OpenLog(c.Name)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.CommandContext(context.WithoutCancel(ctx), c.Command[0], c.Command[1:]...)
	command.Dir, command.Stdout, command.Stderr = s.StatePath(), log, log
	// A shell that has sourced a sandbox's env must not point this one's programs at that one's Consul.
	command.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CONSUL_") }), c.Env...)
	if err := s.record(c.Name).Start(ctx, command); err != nil {
		return err
	}
	return os.WriteFile(s.Path(c.Name+".pid"), []byte(strconv.Itoa(command.Process.Pid)+"\n"), 0o600)
}

// OpenLog opens a component's log for appending.
func (s *Sandbox) OpenLog(name string) (*os.File, error) {
	return os.OpenFile(s.Path(name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// Tail returns the last lines of a component's log, or nothing if it has none.
func (s *Sandbox) Tail(name string, lines int) string {
	log, err := os.ReadFile(s.Path(name + ".log"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err.Error()
	}
	all := bytes.Split(bytes.TrimSpace(log), []byte("\n"))
	return string(bytes.Join(all[max(0, len(all)-lines):], []byte("\n")))
}

func (s *Sandbox) logExcerpt(name string) string {
	tail := s.Tail(name, 10)
	if tail == "" {
		return ""
	}
	return fmt.Sprintf("\n%s ends with:\n%s", s.Path(name+".log"), tail)
}

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"muster.dev/muster/internal/sandbox/process"
	"muster.dev/muster/internal/sandbox/tools"
)

// markFile marks a folder as a sandbox's, and is locked while the sandbox comes up.
const markFile = ".muster-sandbox"

// claimFolder makes the folder ready for a new sandbox. It takes an empty one, or that of a sandbox that is down.
func (s *Sandbox) claimFolder(ctx context.Context) (unlock func(), err error) {
	if strings.ContainsRune(s.Dir, os.PathListSeparator) {
		return nil, fmt.Errorf("%s contains %q, so it could not be in PATH or KUBECONFIG", s.Dir, os.PathListSeparator)
	}
	entries, err := os.ReadDir(s.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == markFile }) {
		return nil, fmt.Errorf("%s is not empty (it holds %q) and is not a sandbox: name a new or empty folder", s.Dir, entries[0].Name())
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	if unlock, err = process.Lock(ctx, s.Path(markFile)); err != nil {
		return nil, err
	}
	if err = s.removePredecessor(); err == nil {
		err = os.MkdirAll(s.StatePath(), 0o700)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// removePredecessor removes the files of the folder's last sandbox, and none that a user has put beside them.
func (s *Sandbox) removePredecessor() error {
	old, err := Open(s.Dir)
	if errors.Is(err, ErrNoSandbox) {
		return nil
	} else if err != nil {
		return err
	}
	files := []string{old.Path("env")}
	for _, c := range old.Components {
		if old.running(c.Name) {
			return fmt.Errorf("a sandbox is already running in %s: stop it with `kubectl muster sandbox down --dir %s`", s.Dir, Quote(s.Dir))
		}
		files = append(files, old.Path(c.Name+".pid"), old.Path(c.Name+".log"))
	}
	for _, cluster := range old.Clusters() {
		files = append(files, cluster.Kubeconfig())
	}
	for _, file := range append(files, old.StatePath()) {
		if err := os.RemoveAll(file); err != nil {
			return err
		}
	}
	return nil
}

// Env returns the variables that point a shell at the sandbox, PATH aside.
func (s *Sandbox) Env() []string {
	env := []string{"KUBECONFIG=" + s.Cluster(Hub).Kubeconfig()}
	if s.Options.Consul {
		env = append(env, "CONSUL_HTTP_ADDR="+s.ConsulAddress, "CONSUL_HTTP_TOKEN="+s.ConsulToken)
	}
	return env
}

// BinDir holds links to the programs that a user of the sandbox needs, and no others that could shadow the user's own.
func (s *Sandbox) BinDir() string { return s.StatePath("bin") }

func (s *Sandbox) writeEnv() error {
	if err := os.MkdirAll(s.BinDir(), 0o700); err != nil {
		return err
	}
	for _, name := range []string{PluginProgram, HubProgram, AgentProgram, tools.Kubectl.Name, tools.Consul.Name} {
		if path, found := s.Programs[name]; found {
			if err := os.Symlink(path, filepath.Join(s.BinDir(), name)); err != nil {
				return err
			}
		}
	}
	lines := []string{"export PATH=" + Quote(s.BinDir()) + `:"$PATH"`}
	for _, variable := range s.Env() {
		name, value, _ := strings.Cut(variable, "=")
		lines = append(lines, "export "+name+"="+Quote(value))
	}
	return os.WriteFile(s.Path("env"), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// Quote makes text one word of a POSIX shell.
func Quote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

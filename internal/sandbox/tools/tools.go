// Package tools finds the third-party programs that the sandbox and the tests run, and installs those that are missing
// in the user's cache folder.
package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"muster.dev/muster/internal/sandbox/process"
)

// Tool is a program, and the conda-forge package that supplies it.
type Tool struct {
	Name, Package, Version string
}

const kubernetesVersion = "1.34.3"

// The programs that Muster is tested with.
var (
	APIServer         = Tool{"kube-apiserver", "kubernetes-server", kubernetesVersion}
	ControllerManager = Tool{"kube-controller-manager", "kubernetes-server", kubernetesVersion}
	Kubectl           = Tool{"kubectl", "kubernetes-client", kubernetesVersion}
	Consul            = Tool{"consul", "consul", "1.7.3"}
	Helm              = Tool{"helm", "kubernetes-helm", "4.2.0"}
)

// ErrMissing means that a program is not there and that nothing at hand can install it.
var ErrMissing = errors.New("missing program")

// Find returns the path of the program. It takes the first of: the folder that KUBEBUILDER_ASSETS names, the user's
// cache folder, a fresh install by micromamba, and then setup-envtest for Kubernetes or PATH for the rest.
func (t Tool) Find(ctx context.Context, progress io.Writer) (string, error) {
	// Kubernetes' programs must match in version, so they never come from two places.
	kubernetes := t.Version == kubernetesVersion
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		if path, err := t.in(assets); err == nil || kubernetes {
			return path, err
		}
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "muster")
	prefix := filepath.Join(cache, t.Package+"-"+t.Version)
	if installed(prefix) {
		return t.in(filepath.Join(prefix, "bin"))
	}
	if micromamba, err := exec.LookPath("micromamba"); err == nil {
		if err := t.install(ctx, micromamba, prefix, progress); err != nil {
			return "", fmt.Errorf("installing %s: %w", t.Name, err)
		}
		return t.in(filepath.Join(prefix, "bin"))
	}
	if kubernetes {
		return t.fromEnvtest(ctx, cache, progress)
	}
	path, err := exec.LookPath(t.Name)
	if err != nil {
		return "", fmt.Errorf("%w %s: put it on PATH, or install micromamba", ErrMissing, t.Name)
	}
	return path, nil
}

func (t Tool) in(dir string) (string, error) {
	path, err := filepath.Abs(filepath.Join(dir, t.Name))
	if err != nil {
		return "", err
	}
	if _, err := exec.LookPath(path); err != nil {
		return "", fmt.Errorf("%w %s: it is not in %s", ErrMissing, t.Name, dir)
	}
	return path, nil
}

// completeMark tells a finished install from an interrupted one.
const completeMark = ".complete"

func installed(prefix string) bool {
	_, err := os.Stat(filepath.Join(prefix, completeMark))
	return err == nil
}

func (t Tool) install(ctx context.Context, micromamba, prefix string, progress io.Writer) error {
	unlock, err := lockCache(ctx, filepath.Dir(prefix))
	if err != nil {
		return err
	}
	defer unlock()
	if installed(prefix) {
		return nil
	}
	fmt.Fprintf(progress, "Installing %s %s in %s\n", t.Package, t.Version, prefix)
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	if _, err := output(ctx, micromamba, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", t.Package+"="+t.Version); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(prefix, completeMark), nil, 0o600)
}

func (t Tool) fromEnvtest(ctx context.Context, cache string, progress io.Writer) (string, error) {
	setup, err := exec.LookPath("setup-envtest")
	if err != nil {
		return "", fmt.Errorf("%w %s: install micromamba or setup-envtest, or name its folder in KUBEBUILDER_ASSETS", ErrMissing, t.Name)
	}
	unlock, err := lockCache(ctx, cache)
	if err != nil {
		return "", err
	}
	defer unlock()
	fmt.Fprintf(progress, "Asking setup-envtest for %s\n", t.Name)
	anyPatch := t.Version[:strings.LastIndex(t.Version, ".")] + ".x"
	dir, err := output(ctx, setup, "use", anyPatch, "--bin-dir", filepath.Join(cache, "envtest"), "--print", "path")
	if err != nil {
		return "", err
	}
	return t.in(dir)
}

func lockCache(ctx context.Context, cache string) (unlock func(), err error) {
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return nil, err
	}
	return process.Lock(ctx, filepath.Join(cache, "install.lock"))
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", filepath.Base(program), err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}

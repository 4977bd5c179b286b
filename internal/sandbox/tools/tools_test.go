package tools

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
)

// machine gives the test an empty cache, and a PATH that holds only the given shell scripts.
func machine(t *testing.T, scripts map[string]string) (home string) {
	t.Helper()
	home = t.TempDir()
	for name, script := range scripts {
		text := "#!/bin/sh\nPATH=/usr/bin:/bin\n" + script
		NewWithT(t).Expect(os.WriteFile(filepath.Join(home, name), []byte(text), 0o700)).To(Succeed())
	}
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("KUBEBUILDER_ASSETS", "")
	t.Setenv("PATH", home)
	return home
}

// installKubectl is a micromamba, whose fifth argument is the prefix.
const installKubectl = `echo run >>"$HOME/runs"; mkdir -p "$5/bin"; cp "$0" "$5/bin/kubectl"`

func TestInstallsOnceForConcurrentCallers(t *testing.T) {
	g := NewWithT(t)
	home := machine(t, map[string]string{"micromamba": installKubectl})
	var callers errgroup.Group
	for range 8 {
		callers.Go(func() error {
			_, err := Kubectl.Find(t.Context(), io.Discard)
			return err
		})
	}
	g.Expect(callers.Wait()).To(Succeed())
	g.Expect(os.ReadFile(filepath.Join(home, "runs"))).To(BeEquivalentTo("run\n"))
}

func TestRepeatsAnInterruptedInstall(t *testing.T) {
	g := NewWithT(t)
	home := machine(t, map[string]string{
		"micromamba": installKubectl + `; [ -e "$HOME/failed" ] || { touch "$HOME/failed"; echo disk full >&2; exit 1; }`,
	})
	g.Expect(Kubectl.Find(t.Context(), io.Discard)).Error().To(MatchError(ContainSubstring("disk full")))
	g.Expect(Kubectl.Find(t.Context(), io.Discard)).To(BeAnExistingFile())
	g.Expect(os.ReadFile(filepath.Join(home, "runs"))).To(BeEquivalentTo("run\nrun\n"))
}

func TestAssetsOverrideMicromamba(t *testing.T) {
	g := NewWithT(t)
	home := machine(t, map[string]string{"micromamba": "exit 1", "kube-apiserver": ""})
	t.Setenv("KUBEBUILDER_ASSETS", home)
	g.Expect(APIServer.Find(t.Context(), io.Discard)).To(Equal(filepath.Join(home, "kube-apiserver")))
	g.Expect(ControllerManager.Find(t.Context(), io.Discard)).Error().To(MatchError(ErrMissing))
}

func TestFallsBackWithoutMicromamba(t *testing.T) {
	g := NewWithT(t)
	home := machine(t, map[string]string{"setup-envtest": `[ "$2" = 1.34.x ] && printf %s "$HOME"`, "kube-apiserver": "", "consul": ""})
	g.Expect(APIServer.Find(t.Context(), io.Discard)).To(Equal(filepath.Join(home, "kube-apiserver")))
	g.Expect(Consul.Find(t.Context(), io.Discard)).To(Equal(filepath.Join(home, "consul")))
	g.Expect(ControllerManager.Find(t.Context(), io.Discard)).Error().To(MatchError(ErrMissing))
	g.Expect(Helm.Find(t.Context(), io.Discard)).Error().To(MatchError(ErrMissing))
}

func TestSaysHowToGetAMissingProgram(t *testing.T) {
	machine(t, nil)
	NewWithT(t).Expect(APIServer.Find(t.Context(), io.Discard)).Error().
		To(MatchError(MatchRegexp("kube-apiserver.*micromamba.*setup-envtest.*KUBEBUILDER_ASSETS")))
}

package harness

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/onsi/ginkgo/v2"

	"muster.dev/muster/internal/sandbox/process"
	"muster.dev/muster/internal/sandbox/tools"
)

// Path names a file of the repository, such as Path("manifests/examples/module.yaml").
func Path(name string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "..", "..", name)
}

// Program returns the path of muster-hub, muster-agent or kubectl-muster, built from the current source.
func Program(name string) string {
	ginkgo.GinkgoHelper()
	bin, err := build()
	check(err)
	return filepath.Join(bin, name)
}

// Tool returns the path of a third-party program, such as tools.Helm, and installs it if need be.
func Tool(tool tools.Tool) string {
	ginkgo.GinkgoHelper()
	path, err := tool.Find(context.Background(), ginkgo.GinkgoWriter)
	check(err)
	return path
}

// build shares bin/ between suites, so that only the first to find a program stale links it.
var build = sync.OnceValues(func() (string, error) {
	if bin := os.Getenv("MUSTER_BIN"); bin != "" {
		return filepath.Abs(bin)
	}
	ctx, bin := context.Background(), Path("bin")
	if err := os.MkdirAll(bin, 0o750); err != nil {
		return "", err
	}
	unlock, err := process.Lock(ctx, filepath.Join(bin, ".lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	_, err = Output(exec.CommandContext(ctx, "make", "-C", Path("."), "build"))
	return bin, err
})

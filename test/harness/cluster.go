package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/internal/program"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/internal/sandbox/tools"
)

// Cluster is the hub or a spoke, and an uncached client with its administrator's rights.
type Cluster struct {
	client.WithWatch
	sandbox.Cluster
	// Config is the administrator's.
	Config  *rest.Config
	sandbox *sandbox.Sandbox
}

func newCluster(s *sandbox.Sandbox, cluster sandbox.Cluster) *Cluster {
	ginkgo.GinkgoHelper()
	admin, err := cluster.NewClient()
	check(err)
	return &Cluster{WithWatch: admin, Cluster: cluster, Config: load(cluster.Kubeconfig()), sandbox: s}
}

// ProgramConfig has the rights of the hub's or the agent's program on this, its own, cluster.
func (c *Cluster) ProgramConfig() *rest.Config {
	ginkgo.GinkgoHelper()
	return load(c.ProgramKubeconfig())
}

// HubConfig has the rights of this spoke's agent on the hub.
func (c *Cluster) HubConfig() *rest.Config {
	ginkgo.GinkgoHelper()
	return load(c.HubKubeconfig())
}

func load(kubeconfig string) *rest.Config {
	ginkgo.GinkgoHelper()
	config, err := program.LoadConfig(kubeconfig)
	check(err)
	return config
}

// Kubectl runs kubectl as the cluster's administrator; Kubectl("muster", ...) runs the plugin. It returns standard
// output and standard error together, and an error that repeats them.
func (c *Cluster) Kubectl(args ...string) (string, error) { return Output(c.Command(args...)) }

// ApplyYAML runs `kubectl apply` on the text.
func (c *Cluster) ApplyYAML(text string) (string, error) {
	command := c.Command("apply", "--filename=-")
	command.Stdin = strings.NewReader(text)
	return Output(command)
}

// Command returns the kubectl command that Kubectl would run.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), c.sandbox.Programs[tools.Kubectl.Name], args...)
	command.Env = append(append(os.Environ(), c.sandbox.Env()...), "KUBECONFIG="+c.Kubeconfig(), "KUBECACHEDIR="+c.Path("kubectl-cache"),
		"PATH="+c.sandbox.BinDir()+string(os.PathListSeparator)+os.Getenv("PATH"))
	return command
}

// Output runs any command in the way that Kubectl does.
func Output(command *exec.Cmd) (string, error) {
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(command.Args[1:], " "), err, output)
	}
	return string(output), err
}

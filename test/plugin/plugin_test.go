// The specs here use Muster as an operator does: the built programs, real agents, and kubectl.
package plugin_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"github.com/onsi/gomega/types"

	"muster.dev/muster/test/harness"
)

var fleet *harness.Fleet

func TestPlugin(t *testing.T) { harness.Run(t, "plugin") }

var _ = BeforeSuite(func() { fleet = harness.Start(harness.Options{Spokes: 2, Nodes: 2, Heartbeat: 2 * time.Second}) })

type result struct {
	Code int
	// Text has its lines joined, so that matching does not depend on where they wrap.
	Text string
	raw  string
}

func musterWith(stdin string, args ...string) result {
	command := fleet.Hub.Command(append([]string{"muster"}, args...)...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		Expect(err).NotTo(HaveOccurred())
	}
	GinkgoWriter.Printf("$ kubectl muster %s\n%s", strings.Join(args, " "), output)
	return result{Code: command.ProcessState.ExitCode(), Text: strings.Join(strings.Fields(string(output)), " "), raw: string(output)}
}

func muster(line string) result { return musterWith("", strings.Fields(line)...) }

func exit(code int, fragments ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Code", code)}
	for _, fragment := range fragments {
		matchers = append(matchers, HaveField("Text", ContainSubstring(fragment)))
	}
	return And(matchers...)
}

func example(name string, replacements ...string) string {
	text, err := os.ReadFile(harness.Path("manifests/examples/" + name + ".yaml"))
	Expect(err).NotTo(HaveOccurred())
	return strings.NewReplacer(replacements...).Replace(string(text))
}

func apply(text string) {
	GinkgoHelper()
	Expect(fleet.Hub.ApplyYAML(text)).Error().To(Succeed())
}

func kubectl(cluster *harness.Cluster, line string) (string, error) {
	return cluster.Kubectl(strings.Fields(line)...)
}

var _ = Describe("a module", Ordered, func() {
	It("is shown before it is applied", func() {
		asWindowsSavesIt := "\ufeff---\r\n" + strings.ReplaceAll(example("module"), "\n", "\r\n") + "---\r\n"
		Expect(musterWith(asWindowsSavesIt, "diff", "-f", "-")).To(exit(1, "2 gain, 0 change", "spoke-1, spoke-2 would gain it", "+ - numdummies=2"))
		Expect(musterWith(example("module", "regexp", "regex"), "diff", "-f", "-")).To(exit(2, "unknown field", "kernelMappings[0].regex"))
		Expect(musterWith(example("module", "kind: Managed", "kind: managed"), "diff", "-f", "-")).To(exit(2, `no kind "managedClusterModule"`))
		Expect(muster("status")).To(exit(0, "2 clusters, 0 objects"))
	})

	It("reaches every spoke, and its status comes back", func() {
		apply(example("module"))
		Expect(muster("rollout status mcm/nic-driver --timeout 2m")).To(exit(0, "2/2 ready"))
		Expect(kubectl(fleet.Hub, "get fleet")).To(MatchRegexp(`DESIRED +APPLIED +DEGRADED +READY +MESSAGE.*\n.*nic-driver +2 +2 +0 +2 `))
		for _, spoke := range fleet.Spokes {
			Expect(kubectl(spoke, "get module nic-driver -n drivers -o name")).To(ContainSubstring("nic-driver"))
		}
		Expect(muster("status")).To(exit(0, "OBJECT READY spoke-1 spoke-2", "nic-driver 2/2 Ready Ready"))
		Expect(muster("why mcm/nic-driver --cluster spoke-1 --node node-2 --spoke-kubeconfig " + fleet.Spokes[0].Kubeconfig())).To(
			exit(0, "2 targeted, 2 loaded", "node-2 (kernel 6.1.0-18-amd64)"))

		var status struct {
			Objects []struct{ Nodes map[string]int }
		}
		Expect(json.Unmarshal([]byte(muster("status mcm/nic-driver -o json").raw), &status)).To(Succeed())
		Expect(status.Objects).To(HaveExactElements(HaveField("Nodes", HaveKeyWithValue("loaded", 4))))
	})

	It("is compared with an edit, cluster by cluster", func() {
		diff := func(replacements ...string) result {
			return musterWith(example("module", replacements...), "diff", "-f", "-")
		}
		Expect(diff()).To(exit(0, "2 same"))
		Expect(diff("numdummies=2", "numdummies=3")).To(exit(1, "spoke-1, spoke-2 would change", "- - numdummies=2 + - numdummies=3"))
		Expect(diff("env: sandbox", "env: prod")).To(exit(1, "2 lose", "nic-driver - (removed)", "Namespace drivers (stays"))
		Expect(diff(`^6\.1`, `^7\.1`)).To(exit(1, "2 fail", "no mapping for kernel 6.1.0-18-amd64"))
	})

	It("is checked against kernels", func() {
		Expect(muster("kernels")).To(exit(0, "6.1.0-18-amd64 2 nic-driver mapped"))
		Expect(muster("preflight --kernel 6.1.0-99-amd64")).To(exit(0, "nic-driver:1.0-6.1.0-99-amd64"))
		Expect(muster("preflight --kernel 6.8.0 -l env=sandbox")).To(exit(1, "no mapping"))
		Expect(muster("preflight --kernel 6.8.0 -l env=typo")).To(exit(2, "no cluster matches"))
	})

	It("is explained where it is not selected, and removed from there", func() {
		Expect(kubectl(fleet.Hub, "label managedcluster spoke-2 env=prod --overwrite")).Error().To(Succeed())
		Expect(muster("why mcm/nic-driver --cluster spoke-2")).To(exit(1, "it needs env=sandbox, and the cluster has env=prod"))
		Eventually(kubectl).WithArguments(fleet.Spokes[1], "get modules -A -o name").Should(BeEmpty())
		Expect(kubectl(fleet.Hub, "label managedcluster spoke-2 env=sandbox --overwrite")).Error().To(Succeed())
		Eventually(muster).WithArguments("status").Should(exit(0, "2/2"))
	})

	It("is Offline where the agent stops, and loses nothing", func() {
		uid := "get module nic-driver -n drivers -o jsonpath={.metadata.uid}"
		before, err := kubectl(fleet.Spokes[1], uid)
		Expect(err).NotTo(HaveOccurred())
		watch := fleet.Hub.Command("muster", "status", "--watch")
		session, err := gexec.Start(watch, GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		defer session.Kill()
		Eventually(session).Should(gbytes.Say("2/2"))

		fleet.Stop("spoke-2")
		Eventually(session).Should(gbytes.Say(`1/2 +Ready +Offline`))
		Expect(muster("why mcm/nic-driver --cluster spoke-2")).To(exit(1, "no heartbeat", "last seen", "at revision"))
		fleet.Start("spoke-2")
		Eventually(session).Should(gbytes.Say("2/2"))
		Eventually(session.Interrupt()).Should(gexec.Exit(0))
		Expect(kubectl(fleet.Spokes[1], uid)).To(Equal(before))
	})

	It("is explained down to the node when it fails, and undone", func() {
		apply(example("module", "nic-driver:1.0", "broken:1.0"))
		Expect(muster("rollout status mcm/nic-driver --timeout 2m")).To(exit(1, "2 degraded"))
		Expect(muster("status")).To(exit(1, "Degraded ManagedClusterModule/nic-driver", "on spoke-1, spoke-2"))
		Expect(muster("why mcm/nic-driver --cluster spoke-1 --node node-1")).To(exit(1, "✓ work", "✗ node", "node-1"))
		Expect(muster("rollout history mcm/nic-driver")).To(exit(0, "2 (current)"))
		Expect(muster("rollout undo mcm/nic-driver")).To(exit(0))
		Expect(muster("rollout status mcm/nic-driver --timeout 2m")).To(exit(0))
	})

	It("leaves the spokes when it is deleted, but its namespace stays", func() {
		Expect(kubectl(fleet.Hub, "delete mcm nic-driver --timeout 2m")).Error().To(Succeed())
		for _, spoke := range fleet.Spokes {
			Expect(kubectl(spoke, "get modules -A -o name")).To(BeEmpty())
			Expect(kubectl(spoke, "get namespace drivers -o jsonpath={.status.phase}")).To(Equal("Active"))
		}
	})
})

var _ = It("lets a broken driver reach only its canary, and rolls that back", func() {
	Expect(kubectl(fleet.Hub, "label managedcluster spoke-2 ring=canary")).Error().To(Succeed())
	apply(example("rollout"))
	DeferCleanup(fleet.Hub.Kubectl, "delete", "mcm", "gpu-driver")
	Expect(muster("rollout status mcm/gpu-driver --timeout 2m")).To(exit(0))

	apply(example("rollout", "gpu-driver:1.0", "broken:1.0"))
	Expect(muster("rollout status mcm/gpu-driver --timeout 2m")).To(exit(1, "canary spoke-2 failed"))
	generationAndImage := "get module gpu-driver -n drivers -o jsonpath={.metadata.generation},{..containerImage}"
	Eventually(kubectl).WithArguments(fleet.Spokes[1], generationAndImage).Should(HavePrefix("3,registry.example/gpu-driver"))
	Expect(kubectl(fleet.Spokes[0], generationAndImage)).To(HavePrefix("1,registry.example/gpu-driver"))
	Expect(muster("why mcm/gpu-driver --cluster spoke-1")).To(exit(1, "RolledBack: canary spoke-2 failed"))
})

var _ = It("asks the registry whether a kernel's image exists", func() {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host := server.Listener.Addr().String()
	Expect(crane.Push(empty.Image, host+"/nic-driver:1.0-6.1.0-1")).To(Succeed())
	apply(example("module", "registry.example", host, "name: nic-driver", "name: local", "modprobe:", "registryTLS: {insecure: true}\n        modprobe:"))
	DeferCleanup(fleet.Hub.Kubectl, "delete", "mcm", "local")
	Expect(muster("preflight --check-images --kernel 6.1.0-1")).To(exit(0, "exists"))
	Expect(muster("preflight --check-images --kernel 6.1.0-2")).To(exit(1, "not in the registry"))
})

var _ = It("shows a Secret's change without its data, and its status to a viewer who may not read it", func() {
	source := func(password string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: muster-system, name: db}, stringData: {db.yaml:
			"{apiVersion: v1, kind: Secret, metadata: {namespace: default, name: db}, stringData: {password: %s}}"}}`, password)
	}
	apply(source("hunter2"))
	apply(`{apiVersion: hub.muster.dev/v1alpha1, kind: ManagedResource, metadata: {name: db}, spec: {clusterSelector: {}, secretRefs: [{name: db}]}}`)
	DeferCleanup(fleet.Hub.Kubectl, "delete", "managedresource", "db")
	Expect(muster("rollout status managedresource/db --timeout 2m")).To(exit(0))

	diff := musterWith(source("hunter3"), "diff", "-f", "-")
	Expect(diff).To(exit(1, "ManagedResource/db", "2 change", "Secret default/db"))
	Expect(diff.Text).NotTo(Or(ContainSubstring("hunter"), ContainSubstring("aHVudGVy")))

	Expect(kubectl(fleet.Hub, "create clusterrolebinding viewer --clusterrole muster-viewer --user viewer")).Error().To(Succeed())
	Eventually(muster).WithArguments("status --as viewer").Should(exit(0, "ManagedResource/db 2/2 Ready Ready"))
})

var _ = It("completes the names of clusters", func() {
	Expect(muster("__complete status --cluster spoke")).To(exit(0, "spoke-1 spoke-2"))
})

var _ = DescribeTable("a question that cannot be answered",
	func(line, message string) { Expect(muster(line)).To(exit(2, message)) },
	Entry(nil, "status nic-driver", "must be KIND/NAME"),
	Entry(nil, "status pods/x", "not a hub kind"),
	Entry(nil, "status mcm/none", "not found"),
	Entry(nil, "status --cluster none", `no ManagedCluster "none"`),
	Entry(nil, "status -o xml", "must be json, yaml or wide"),
	Entry(nil, "rollout staus mcm/nic-driver", `unknown command "staus"`),
	Entry(nil, "diff -f none.yaml", "no such file"),
)

package membership_test

import (
	"context"
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox/kubelet"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/membership/mainjob"
)

const image = "--image=registry.example/muster:test"

// joinSpoke runs the command, and then the agent that it installed.
func joinSpoke(ctx context.Context) {
	GinkgoHelper()
	Expect(muster("join", joined.Name, "--labels=env=sandbox,site=paris", "--spoke-kubeconfig="+joined.Kubeconfig(), image, "--wait=false")).
		To(And(ContainSubstring("installed its agent"), ContainSubstring("Give --hub-server")))
	mountHubKubeconfig(ctx, joined)
	fleet.Start(joined.Name)
}

func joiningSpecs() {
	DescribeTable("refuses, and registers nothing for", func(message string, args ...string) {
		Expect(errorOf(muster(append([]string{"join"}, args...)...))).To(MatchError(ContainSubstring(message)))
		Expect(hub.Kubectl("get", "managedclusters", "--output=name")).To(HaveSuffix("/spoke-1\n"))
		Expect(hub.Kubectl("get", "serviceaccounts", "--all-namespaces")).NotTo(ContainSubstring(wire.AgentName))
	},
		Entry("a name that is no namespace", "is not valid", "Edge.1", image),
		Entry("a system namespace", "reserved", "kube-system", image),
		Entry("another cluster's add-on namespace", `belongs to cluster "spoke-1"`, "muster-spoke-1", image),
		Entry("a cluster with a klusterlet", "has a klusterlet", "spoke-1", image),
		Entry("a bad label", "labels: Invalid value", "edge", "--labels=a b=c", image),
		Entry("a hub address without TLS", "https://", "edge", "--hub-server=hub.example", image),
		Entry("a hand-over that lasts too long", "valid for between", "edge", "--valid-for=1000h", image),
		Entry("no image", "--image", "edge"),
	)

	It("installs the agent, and shows the cluster as available once it reports", func(ctx SpecContext) {
		joinSpoke(ctx)
		Expect(read(ctx, joined, &appsv1.Deployment{ObjectMeta: named(wire.SystemNamespace, wire.AgentName)})()).
			To(HaveField("Spec.Template.Spec.Containers", ConsistOf(HaveField("Args", ContainElement("--cluster-name=spoke-2")))))
		Expect(muster("join", joined.Name, "--spoke-kubeconfig="+joined.Kubeconfig(), image)).To(ContainSubstring("spoke-2 is available"))
		Expect(hub.Kubectl("get", "managedclusters", "--selector=site=paris")).To(MatchRegexp(`spoke-2 +true +True +True`))
	})

	It("refuses a second name for that cluster, and a second cluster for that name", func() {
		Expect(errorOf(muster("join", "twin", "--spoke-kubeconfig="+joined.Kubeconfig(), image))).
			To(MatchError(ContainSubstring(`has joined as "spoke-2" already`)))
		Expect(errorOf(muster("join", joined.Name, "--spoke-kubeconfig="+hub.Kubeconfig(), image))).To(MatchError(ContainSubstring("is in use")))
	})

	It("prints manifests that apply", func() {
		manifests := must(hub.Command("muster", "join", joined.Name, image, "--hub-server=https://hub.example:6443").Output())
		Expect(string(manifests)).To(ContainSubstring("server: https://hub.example:6443"))
		apply := joined.Command("apply", "--server-side", "--force-conflicts", "--dry-run=server", "--filename=-")
		apply.Stdin = strings.NewReader(string(manifests))
		Expect(harness.Output(apply)).To(And(ContainSubstring("secret/muster-hub-kubeconfig"), ContainSubstring("deployment.apps/muster-agent")))
	})

	It("hears of kernels and of the site's hold", func(ctx SpecContext) {
		report := func() (report wire.Report, err error) {
			lease := must(read(ctx, hub, leaseIn(joined.Name))())
			return report, json.Unmarshal([]byte(lease.Annotations[wire.ReportAnnotation]), &report)
		}
		usual := wire.Kernel{Release: "6.1.0-18-amd64", Architecture: "amd64"}
		Expect(report()).To(And(HaveField("Kernels", ConsistOf(usual)), HaveField("Hold", "")))

		node := kubelet.NewNode("arm")
		node.Status.NodeInfo.KernelVersion, node.Status.NodeInfo.Architecture = "5.15.0-arm64", "arm64"
		hold := &corev1.ConfigMap{ObjectMeta: named(wire.SystemNamespace, wire.HoldName), Data: map[string]string{wire.HoldReasonKey: "stock-take"}}
		Expect(joined.Create(ctx, node)).To(Succeed())
		Expect(joined.Create(ctx, hold)).To(Succeed())
		Eventually(report).Should(And(
			HaveField("Kernels", HaveExactElements(wire.Kernel{Release: "5.15.0-arm64", Architecture: "arm64"}, usual)), HaveField("Hold", "stock-take")))

		Expect(joined.Delete(ctx, node)).To(Succeed())
		Expect(joined.Delete(ctx, hold)).To(Succeed())
		Eventually(report).Should(And(HaveField("Kernels", ConsistOf(usual)), HaveField("Hold", "")))
	})

	It("delivers the main job to it and through the add-on", func(ctx SpecContext) {
		mainjob.Apply(hub)
		mainjob.AwaitReady(hub, 2)
		for _, spoke := range fleet.Spokes {
			Expect(mainjob.Grants(ctx, spoke)).To(HaveLen(2))
			Expect(read(ctx, spoke, &corev1.Node{ObjectMeta: named("", "node-1")})()).
				To(And(HaveField("Labels", HaveKey(mainjob.LoadedLabel)), HaveField("Spec.Taints", Not(BeEmpty()))))
		}
	})

	It("writes nothing about members after a restart", func(ctx SpecContext) {
		Eventually(mainjob.Condition(ctx, hub, joined.Name, clusterv1.ManagedClusterConditionAvailable)).Should(HaveField("Status", BeEquivalentTo("True")))
		before := hub.Requests()
		fleet.Stop("hub")
		fleet.Start("hub")
		awaitHeartbeat(ctx, joined.Name)
		awaitHeartbeat(ctx, joined.Name)
		Expect(hub.Requests().Since(before).Where(func(request harness.Request) bool {
			// A heartbeat may be late on a loaded machine, which is news for a status. The sandbox requests a token.
			return request.Writes() && request.Subresource == "" && request.Resource != "leases" && request.Resource != "events"
		})).To(BeEmpty())
	})
}

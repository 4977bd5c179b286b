package install_test

import (
	"context"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/crds"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/manifests/charts"
	"muster.dev/muster/test/harness"
)

var _ = Describe("a running fleet", Ordered, func() {
	const driver = "nic-driver"
	var (
		work   *workv1.ManifestWork
		module *kmmv1.Module
	)
	deliver := func(ctx context.Context) {
		GinkgoHelper()
		kubectl(fleet.Hub, "apply", "--filename", harness.Path("manifests/examples/module.yaml"))
		Eventually(func() *kmmhubv1.ManagedClusterModule {
			return get(ctx, fleet.Hub, "", driver, &kmmhubv1.ManagedClusterModule{})
		}).
			Should(And(HaveField("Finalizers", ConsistOf(wire.Finalizer)), HaveField("Status.NumberApplied", BeEquivalentTo(1))))
	}
	expectUntouched := func(ctx context.Context) {
		GinkgoHelper()
		Consistently(func() *workv1.ManifestWork {
			return get(ctx, fleet.Hub, work.Namespace, work.Name, &workv1.ManifestWork{})
		}).
			Should(And(HaveField("UID", work.UID), HaveField("Generation", work.Generation)))
		Expect(get(ctx, fleet.Spokes[0], module.Namespace, driver, &kmmv1.Module{})).
			To(And(HaveField("UID", module.UID), HaveField("Generation", module.Generation)))
	}

	BeforeAll(func(ctx SpecContext) {
		deliver(ctx)
		work = get(ctx, fleet.Hub, "spoke-1", driver, &workv1.ManifestWork{})
		module = get(ctx, fleet.Spokes[0], "drivers", driver, &kmmv1.Module{})
	})

	It("serves metrics only to those who may read them", func(ctx SpecContext) {
		component, err := fleet.Sandbox.Component(sandbox.Hub)
		Expect(err).NotTo(HaveOccurred())
		scrape := func(token string) int {
			selfSigned, err := rest.HTTPClientFor(&rest.Config{BearerToken: token, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
			Expect(err).NotTo(HaveOccurred())
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, component.Metrics, nil)
			Expect(err).NotTo(HaveOccurred())
			response, err := selfSigned.Do(request)
			Expect(err).NotTo(HaveOccurred())
			Expect(response.Body.Close()).To(Succeed())
			return response.StatusCode
		}
		tokenOf := func(account string) string {
			kubectl(fleet.Hub, "create", "serviceaccount", account)
			return strings.TrimSpace(kubectl(fleet.Hub, "create", "token", account))
		}
		kubectl(fleet.Hub, "create", "clusterrolebinding", "scraper", "--clusterrole=muster-hub-metrics-reader", "--serviceaccount=default:scraper")
		Expect(scrape("")).To(Equal(http.StatusUnauthorized))
		Expect(scrape(tokenOf("other"))).To(Equal(http.StatusForbidden))
		Expect(scrape(tokenOf("scraper"))).To(Equal(http.StatusOK))
	})

	It("passes to a second hub, which is ready while it stands by", func(ctx SpecContext) {
		leader := func() string {
			lease := get(ctx, fleet.Hub, wire.SystemNamespace, charts.HubName, &coordinationv1.Lease{})
			return *lease.Spec.HolderIdentity
		}
		first := leader()
		Expect(fleet.Hub.AddProgram("hub-2")).To(Succeed())
		fleet.Start("hub-2")
		Expect(leader()).To(Equal(first))
		fleet.Stop(sandbox.Hub)
		Eventually(leader).ShouldNot(BeElementOf(first, ""))
		expectUntouched(ctx)

		fleet.Stop("hub-2")
		fleet.Start(sandbox.Hub)
	})

	It("is not uninstalled from under a hub that still runs", func() {
		Expect(refusal(fleet.Hub, "muster", "uninstall", "--timeout=3s")).To(ContainSubstring("holds the leader's Lease"))
	})

	It("outlasts an uninstall, which strands no finalizer, and the next install", func(ctx SpecContext) {
		fleet.Stop(sandbox.Hub)
		kubectl(fleet.Hub, "muster", "uninstall")
		Expect(kubectl(fleet.Hub, "get", "fleet,managedclusters", "--output=jsonpath={.items[*].metadata.finalizers}")).To(BeEmpty())
		Expect(refusal(fleet.Hub, "muster", "unjoin", "spoke-1")).To(ContainSubstring("nothing would revoke its grants"))
		expectUntouched(ctx)

		kubectl(fleet.Hub, "muster", "install")
		Expect(fleet.Hub.IssueProgramKubeconfig(ctx)).To(Succeed())
		fleet.Start(sandbox.Hub)
		deliver(ctx)
		expectUntouched(ctx)
	})

	It("outlasts the deletion of a CRD, and is adopted when its objects come back", func(ctx SpecContext) {
		kubectl(fleet.Hub, "delete", "crd", crds.ManagedClusterModules, "--timeout=1m")
		expectUntouched(ctx)

		kubectl(fleet.Hub, "muster", "install")
		deliver(ctx)
		expectUntouched(ctx)
	})
})

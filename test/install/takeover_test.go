package install_test

import (
	"encoding/json"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/crds"
	"muster.dev/muster/internal/install"
	"muster.dev/muster/manifests"
	"muster.dev/muster/manifests/charts"
)

// What a KMM-hub has, as far as a takeover looks. The CRD prunes Muster's fields, as KMM's does.
const kmmHubYAML = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: managedclustermodules.hub.kmm.sigs.x-k8s.io}
spec:
  group: hub.kmm.sigs.x-k8s.io
  scope: Cluster
  names: {kind: ManagedClusterModule, plural: managedclustermodules}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                selector: {type: object, additionalProperties: {type: string}}
                spokeNamespace: {type: string}
                moduleSpec: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kmm-controller
  labels: &labels {app.kubernetes.io/name: kmm-hub, control-plane: controller}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec: {containers: [{name: manager, image: registry.example/kmm-hub:1}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: kmm-webhook}
webhooks:
  - name: vmanagedclustermodule.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: default, name: kmm-webhook}}
---
apiVersion: v1
kind: Namespace
metadata: {name: edge}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata: {name: edge, labels: {env: edge}}
spec: {hubAcceptsClient: true}
`

const kmmModuleYAML = `
apiVersion: hub.kmm.sigs.x-k8s.io/v1beta1
kind: ManagedClusterModule
metadata: {name: %s}
spec:
  selector: {env: edge}
  spokeNamespace: drivers
  moduleSpec:
    selector: {gpu: "true"}
    moduleLoader:
      container:
        modprobe: {moduleName: dummy, dirName: /opt}
        kernelMappings: [{regexp: '^6\.', containerImage: 'registry.example/driver:${KERNEL_FULL_VERSION}'}]
`

const kmmWorkYAML = `
apiVersion: work.open-cluster-management.io/v1
kind: ManifestWork
metadata:
  name: %[1]s
  namespace: edge
  labels: {kmm.node.kubernetes.io/managedclustermodule.name: %[1]s}
  ownerReferences: [{apiVersion: hub.kmm.sigs.x-k8s.io/v1beta1, kind: ManagedClusterModule, name: %[1]s, uid: "%[2]s", controller: true}]
spec:
  workload:
    manifests:
      - apiVersion: kmm.sigs.x-k8s.io/v1beta1
        kind: Module
        metadata: {name: %[1]s, namespace: drivers}
        spec:
          selector: {gpu: "true"}
          moduleLoader:
            container:
              modprobe: {moduleName: dummy, dirName: /opt}
              kernelMappings: [{literal: 6.1.0, containerImage: "%[3]s"}]
`

var _ = Describe("taking over a KMM-hub", Ordered, func() {
	var (
		before = map[string]*workv1.ManifestWork{}
		lease  = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "kmm-hub.sigs.x-k8s.io"}}
	)
	work := func(ctx SpecContext, name string) *workv1.ManifestWork {
		return get(ctx, kmmHub, "edge", name, &workv1.ManifestWork{})
	}

	BeforeAll(func(ctx SpecContext) {
		for _, definition := range manifests.HubCRDs() {
			if definition.Name != crds.ManagedClusterModules {
				Expect(crds.Ensure(ctx, kmmHub.Config, []manifests.CRD{definition})).To(Succeed())
			}
		}
		applyYAML(kmmHub, kmmHubYAML)
		kubectl(kmmHub, "wait", "--for=condition=Established", "crd", crds.ManagedClusterModules)
		for name, image := range map[string]string{"tagged": "registry.example/driver:6.1.0", "pinned": "registry.example/driver@sha256:0123"} {
			Eventually(kmmHub.ApplyYAML).WithArguments(fmt.Sprintf(kmmModuleYAML, name)).Should(ContainSubstring("created"))
			uid := kubectl(kmmHub, "get", "managedclustermodule", name, "--output=jsonpath={.metadata.uid}")
			applyYAML(kmmHub, fmt.Sprintf(kmmWorkYAML, name, uid, image))
			before[name] = work(ctx, name)
		}
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("kmm"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())}
		Expect(kmmHub.Create(ctx, lease)).To(Succeed())
	})

	It("is what install and the hub ask for", func(ctx SpecContext) {
		Expect(refusal(kmmHub, "muster", "install")).To(ContainSubstring("install --take-over"))

		objects, err := charts.Hub{}.Objects()
		Expect(err).NotTo(HaveOccurred())
		Expect(install.Apply(ctx, kmmHub.Config, objects)).To(Succeed())
		hub := runHub(kmmHub)
		Eventually(hub).Should(gexec.Exit(1))
		Expect(hub.Err).To(gbytes.Say("install --take-over"))
	})

	It("names all of KMM-hub that still acts, and changes nothing", func(ctx SpecContext) {
		Expect(refusal(kmmHub, "muster", "install", "--take-over")).To(And(
			ContainSubstring("scale deployment kmm-controller"), ContainSubstring("holds Lease"), ContainSubstring("validatingwebhookconfiguration kmm-webhook")))
		Expect(getCRD(ctx, kmmHub, crds.ManagedClusterModules).Generation).To(BeEquivalentTo(1))
		Expect(work(ctx, "tagged")).To(Equal(before["tagged"]))
	})

	It("adopts the works as they are, and suspends the module that would be reloaded", func(ctx SpecContext) {
		kubectl(kmmHub, "scale", "deployment", "kmm-controller", "--replicas=0")
		kubectl(kmmHub, "delete", "validatingwebhookconfiguration", "kmm-webhook")
		lease.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(-2 * time.Hour)))
		Expect(kmmHub.Update(ctx, lease)).To(Succeed())
		uid := getCRD(ctx, kmmHub, crds.ManagedClusterModules).UID

		Expect(kubectl(kmmHub, "muster", "install", "--take-over")).To(ContainSubstring("Suspended pinned"))
		Expect(getCRD(ctx, kmmHub, crds.ManagedClusterModules).UID).To(Equal(uid))
		for name, original := range before {
			adopted := work(ctx, name)
			Expect(adopted.Spec).To(Equal(original.Spec))
			Expect(adopted.OwnerReferences).To(BeEmpty())
			Expect(adopted.Labels).To(Equal(map[string]string{
				wire.KMMWorkLabel: name, wire.KindLabel: "ManagedClusterModule", wire.NameLabel: name, wire.ClusterLabel: "edge",
			}))
			Expect(get(ctx, kmmHub, "", name, &kmmhubv1.ManagedClusterModule{}).Spec.Suspend).To(Equal(name == "pinned"))
		}
	})

	It("has the hub rewrite a work in place, unless its module is suspended", func(ctx SpecContext) {
		runHub(kmmHub)
		Eventually(work).WithArguments(ctx, "tagged").Should(HaveField("Generation", BeNumerically(">", 1)))
		rewritten := work(ctx, "tagged")
		Expect(rewritten.UID).To(Equal(before["tagged"].UID))
		// Only so does a klusterlet drop a field that it wrote before the takeover.
		Expect(rewritten.Spec.ManifestConfigs[0].UpdateStrategy.Type).To(Equal(workv1.UpdateStrategyTypeUpdate))
		var module kmmv1.Module
		Expect(json.Unmarshal(rewritten.Spec.Workload.Manifests[0].Raw, &module)).To(Succeed())
		Expect(module.Spec.ModuleLoader.Container.KernelMappings).To(ConsistOf(HaveField("Regexp", `^6\.`)))

		Eventually(kmmHub.Kubectl).WithArguments("get", "managedclustermodule", "pinned", "--output=jsonpath={.status.numberDesired}").Should(Equal("1"))
		Consistently(work).WithArguments(ctx, "pinned").Should(HaveField("Spec", before["pinned"].Spec))
	})
})

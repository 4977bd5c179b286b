package images_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/test/harness"
)

func (m module) request(kernel string) *images.Request {
	resolved := must(must(kmmv1.NewMapper(m.Spec.SpokeNamespace, m.Name, m.container())).Resolve(kernel))
	return images.NewRequest(m.Name, &m.Spec.ModuleSpec, resolved, images.ArchitectureOf(kernel))
}

// onlyA leaves cluster b without a mapping.
func (m module) onlyA() module {
	m.container().KernelMappings[0].Regexp = "amd64"
	return m
}

func writes(resource string) func(harness.Request) bool {
	return func(r harness.Request) bool { return r.Writes() && r.Resource == resource && r.Subresource == "" }
}

var _ = Describe("building", func() {
	It("starts 2 builds for 100 clusters on 2 kernels, and remembers them", func() {
		for i := range 100 {
			addCluster(fmt.Sprint("site-", i), "large", []string{kernelA, kernelB}[i%2])
		}
		m := newModule("fleet")
		m.Spec.Selector["group"] = "large"
		start := hub.Requests()
		m.create()
		Eventually(m.status).Should(haveProblem(hubv1.StateWaiting, "BuildPending", 100, "Job muster-system/muster-build-"))
		Expect(m.job(kernelB).Spec.Template.Spec.NodeSelector).To(HaveKeyWithValue(corev1.LabelArchStable, "arm64"))

		By("not holding one kernel up for the other")
		builtA := m.build(kernelA)
		Eventually(m.works).Should(HaveLen(50))
		Expect(m.shipped("site-0", kernelA)()).To(Equal(builtA))
		Expect(m.repository() + "@" + digestOf(m.image(kernelA))).To(Equal(builtA))

		By("picking up a running build after a crash")
		fleet.Kill("hub")
		builtB := m.build(kernelB)
		fleet.Start("hub")
		Eventually(m.status).Should(HaveField("NumberProgressing", int32(100)))
		Eventually(m.works).Should(HaveLen(100))
		Expect(m.shipped("site-1", kernelB)()).To(Equal(builtB))
		Eventually(m.jobs).Should(BeEmpty())
		Expect(hub.Requests().Since(start).Where(func(r harness.Request) bool { return r.Resource == "jobs" && r.Verb == "POST" }).Total()).To(Equal(2))

		By("restarting without a write or a look-up")
		fleet.Stop("hub")
		start, lookUps := hub.Requests(), registryRequests.Load()
		fleet.Start("hub")
		sentinel := newModule("sentinel")
		sentinel.container().Build = nil
		Eventually(sentinel.create().works).Should(HaveLen(2))
		Consistently(m.status).Should(HaveField("NumberProgressing", int32(100)))
		Expect(hub.Requests().Since(start).Where(writes("manifestworks")).Total()).To(Equal(2), "the sentinel's")
		Expect(registryRequests.Load()).To(Equal(lookUps))

		By("answering a program that only reads")
		records := must(images.ReadRecords(ctx, hub))
		Expect(records.Reference(m.request(kernelA))).To(Equal(builtA))
		Expect(records.Reference(m.request(kernelC))).Error().To(HaveField("State", hubv1.StateWaiting))

		By("pinning the same digests after the records are lost")
		start = hub.Requests()
		Expect(hub.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(wire.SystemNamespace), client.MatchingLabels{wire.NameLabel: m.Name})).To(Succeed())
		for kernel, built := range map[string]string{kernelA: builtA, kernelB: builtB} {
			Eventually(func() (string, error) { return must(images.ReadRecords(ctx, hub)).Reference(m.request(kernel)) }).Should(Equal(built))
		}
		Eventually(m.status).Should(HaveField("NumberProgressing", int32(100)))
		Expect(hub.Requests().Since(start).Where(writes("manifestworks")).Total()).To(BeZero())
		Expect(m.jobs()).To(BeEmpty())
	})

	It("keeps the tag of an image that exists, until the trigger changes", func() {
		m := newModule("existing").onlyA()
		m.Spec.ModuleSpec.ImageRebuildTriggerGeneration = new(7)
		push(m.image(kernelA), "amd64", "opt/nic.ko", []byte("KMM's"))
		m.create()
		Eventually(m.shipped("a", kernelA)).Should(Equal(m.image(kernelA)))
		Expect(m.jobs()).To(BeEmpty())

		previous := m.image(kernelA)
		for _, trigger := range []int{8, 9} {
			m.edit(func() { m.Spec.ModuleSpec.ImageRebuildTriggerGeneration = &trigger })
			Eventually(m.status).Should(haveProblem(hubv1.StateWaiting, "BuildPending", 1))
			Expect(m.shipped("a", kernelA)()).To(Equal(previous), "the last good work")
			previous = m.build(kernelA)
			Eventually(m.shipped("a", kernelA)).Should(Equal(previous))
			Expect(previous).To(HaveSuffix(digestOf(m.image(kernelA))))
			Eventually(m.status).Should(HaveField("NumberWaiting", BeZero()))
		}
	})

	It("leaves alone a tag that serves another architecture", func() {
		m := newModule("foreign").onlyA()
		theirs := push(m.image(kernelA), "arm64", "opt/nic.ko", []byte("theirs"))
		Eventually(m.shipped("a", kernelA)).Should(Equal(m.create().build(kernelA)))
		Expect(digestOf(m.image(kernelA))).To(Equal(theirs))
	})

	It("builds once for two modules that name one image", func() {
		first, second := newModule("first").onlyA(), newModule("second").onlyA()
		second.container().KernelMappings = first.container().KernelMappings
		job := first.create().job(kernelA)
		Eventually(second.create().status).Should(haveProblem(hubv1.StateWaiting, "BuildPending", 1, job.Name))
		built := first.build(kernelA)
		Eventually(first.shipped("a", kernelA)).Should(Equal(built))
		Eventually(second.shipped("a", kernelA)).Should(Equal(built))
		Expect(second.jobs()).To(BeEmpty())
	})

	It("limits concurrent builds, and builds for upcoming kernels without waiting for them", func() {
		m := newModule("limited")
		m.create()
		Eventually(m.jobs).Should(HaveLen(maxBuilds))
		m.edit(func() { m.Spec.UpcomingKernels = []string{kernelC} })
		Consistently(m.jobs).Should(HaveLen(maxBuilds))

		Eventually(m.shipped("a", kernelA)).Should(Equal(m.build(kernelA)))
		Eventually(m.shipped("a", kernelC)).Should(Equal(m.build(kernelC)))
	})

	It("builds for other nodes while every running Job has none", func() {
		stuck, other := newModule("stuck").onlyA(), newModule("passing").onlyA()
		stuck.container().Build.Selector = map[string]string{"pool": "typo"}
		stuck.create().job(kernelA)
		stuck.edit(func() { stuck.Spec.UpcomingKernels = []string{kernelC, "6.1.0-21-amd64"} })
		Eventually(stuck.jobs).Should(HaveLen(maxBuilds))
		Eventually(other.create().status).Should(haveProblem(hubv1.StateWaiting, "BuildQueued", 1))
		for _, job := range stuck.jobs() {
			addPod(&job, corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/3 nodes are available"}}})
		}
		Eventually(other.shipped("a", kernelA)).Should(Equal(other.build(kernelA)))
		Eventually(stuck.status).Should(haveProblem(hubv1.StateWaiting, "BuildUnschedulable", 1, "0/3 nodes are available"))
		Consistently(stuck.jobs).Should(HaveLen(maxBuilds), "its own third build still waits")
	})

	It("reports a failed build, and builds again when anything that it read changes", func() {
		putDockerfile("failing", "FROM scratch")
		putSecret("licence", "key", []byte("hunter2\n"))
		m := newModule("failing").onlyA()
		m.container().Build = &kmmv1.Build{DockerfileConfigMap: corev1.LocalObjectReference{Name: "failing"}, Secrets: []corev1.LocalObjectReference{{Name: "licence"}}}
		job := m.create().job(kernelA)
		fail(job, "activating with hunter2\nnic.c:7: error: \x1b[31mno such member\nmake: *** Error 2\n")
		failure := haveProblem(hubv1.StateDegraded, "BuildFailed", 1, job.Name, "with [redacted] | nic.c:7: error:", "Error 2")
		Eventually(m.status).Should(failure)
		Expect(must(images.ReadRecords(ctx, hub)).Reference(m.request(kernelA))).Error().To(MatchError(ContainSubstring("Error 2")))
		Eventually(hub.Kubectl).WithArguments("get", "events", "-A").Should(And(ContainSubstring(job.Name), Not(ContainSubstring("hunter2"))))
		fleet.Stop("hub")
		fleet.Start("hub")
		Consistently(m.status).Should(failure)
		Expect(m.jobs()).To(ConsistOf(HaveField("UID", job.UID)))

		By("showing none of its output to a module that shares the image and not the Secret")
		sharing := newModule("sharing").onlyA()
		sharing.container().KernelMappings = m.container().KernelMappings
		Eventually(sharing.create().status).Should(haveProblem(hubv1.StateDegraded, "BuildFailed", 1, job.Name, "for another module"))
		sharing.delete()

		for _, change := range []func(){
			func() { putDockerfile("failing", "FROM scratch AS fixed") },
			func() { putSecret("licence", "key", []byte("renewed")) },
			func() { m.edit(func() { m.container().Build.BuildArgs = []kmmv1.BuildArg{{Name: "FIX", Value: "1"}} }) },
		} {
			change()
			job = m.job(kernelA)
			fail(job, string(job.UID))
			Eventually(m.status).Should(haveProblem(hubv1.StateDegraded, "BuildFailed", 1, string(job.UID)))
		}
		Expect(hub.Kubectl("delete", "job", "-n", job.Namespace, job.Name)).Error().NotTo(HaveOccurred())
		Eventually(m.shipped("a", kernelA)).Should(Equal(m.build(kernelA)))
		Expect(fleet.Log("hub")).NotTo(ContainSubstring("hunter2"))
	})

	It("names a missing input and bad credentials, and starts no build until they are right", func() {
		m := newModule("locked").onlyA()
		m.Spec.ModuleSpec.ImageRepoSecret.Name, m.container().Build.DockerfileConfigMap.Name = "locked", "locked"
		Eventually(m.create().status).Should(haveProblem(hubv1.StateDegraded, "ImageInputInvalid", 1, "imageRepoSecret: muster-system/locked does not exist"))
		putSecret("locked", corev1.DockerConfigJsonKey, dockerConfig("wrong-horse"))
		Eventually(m.status).Should(haveProblem(hubv1.StateDegraded, "RegistryUnauthorized", 1, "refused the credentials in imageRepoSecret"))
		putSecret("locked", corev1.DockerConfigJsonKey, dockerConfig(password))
		Eventually(m.status).Should(haveProblem(hubv1.StateDegraded, "ImageInputInvalid", 1, "build.dockerfileConfigMap"))
		Expect(m.jobs()).To(BeEmpty())
		putDockerfile("locked", "FROM scratch")
		Eventually(m.shipped("a", kernelA)).Should(Equal(m.build(kernelA)))
		Eventually(images.ReadRecords).WithArguments(ctx, hub).ShouldNot(ContainElement(And(HaveKey("reason"), HaveKeyWithValue("image", m.image(kernelA)))))
	})

	It("takes neither an error nor silence for absence, and serves others meanwhile", func() {
		slow, other := newModule("slow").onlyA(), newModule("other").onlyA()
		push(slow.image(kernelA), "amd64", "opt/nic.ko", nil)
		push(other.image(kernelA), "amd64", "opt/nic.ko", nil)
		silence, answer := context.WithCancel(ctx)
		defer answer()
		faults.Store(slow.Name, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			<-silence.Done()
			http.Error(w, "storage is full", http.StatusInsufficientStorage)
		}))
		Eventually(slow.create().status).Should(haveProblem(hubv1.StateWaiting, "ImagePending", 1))
		Eventually(other.create().shipped("a", kernelA)).Should(Equal(other.image(kernelA)))

		answer()
		Eventually(slow.status).Should(haveProblem(hubv1.StateDegraded, "RegistryError", 1, "storage is full"))
		faults.Delete(slow.Name)
		Eventually(slow.shipped("a", kernelA)).Should(Equal(slow.image(kernelA)))
		Expect(slow.jobs()).To(BeEmpty())
	})

	It("cancels a build that nothing asks for any more", func() {
		DeferCleanup(fleet.Start, "hub")
		m, clock := newModule("abandoned").onlyA(), clocktesting.NewFakeClock(time.Now())
		var service *images.Service
		fleet.RunManager(hub, func(ctx context.Context, config *rest.Config, options manager.Options) (manager.Manager, error) {
			options.Cache.DefaultNamespaces = map[string]cache.Config{wire.SystemNamespace: {}}
			mgr := must(manager.New(config, options))
			service = must(images.NewService(ctx, mgr, clock, images.DefaultOptions()))
			return mgr, nil
		})
		m.create()
		jobsLater := func(asking bool) func() int {
			return func() int {
				if asking {
					Expect(service.Reference(m.request(kernelA))).Error().To(HaveOccurred())
				}
				clock.Step(30 * time.Second)
				return len(m.jobs())
			}
		}
		Eventually(jobsLater(true)).Should(Equal(1))
		Consistently(jobsLater(true)).Should(Equal(1))
		Eventually(jobsLater(false)).Should(BeZero())
	})

	It("builds and pushes with the Job's own command line and the real buildah, and delivers the image", func() {
		needs("buildah", "gcc")
		if os.Geteuid() != 0 || runtime.GOARCH != "amd64" {
			Skip("the Job's container runs as root on amd64")
		}
		m := newModule("real")
		compiler := filepath.Join(GinkgoT().TempDir(), "compiler")
		run("gcc", "-static", "-o", compiler, "testdata/compiler.c")
		push(registry+"/toolchain:1", "amd64", "compiler", must(os.ReadFile(compiler)))
		putSecret("vendor", "token", []byte("from a secret"))
		putDockerfile("real", "FROM "+registry+`/toolchain:1 AS build
RUN ["/compiler", "/nic.ko", "compiled", "/run/secrets/vendor/token"]
FROM scratch
ARG KERNEL_FULL_VERSION
ARG FLAGS
LABEL flags="$FLAGS"
COPY --from=build /nic.ko /opt/lib/modules/${KERNEL_FULL_VERSION}/nic.ko
`)
		m.Spec.Selector = map[string]string{"env": "sandbox"}
		const flags = `-O2, $(HOME) 'a b'; $$`
		m.container().Build = &kmmv1.Build{
			DockerfileConfigMap: corev1.LocalObjectReference{Name: "real"}, BaseImageRegistryTLS: kmmv1.TLS{Insecure: true},
			Secrets: []corev1.LocalObjectReference{{Name: "vendor"}}, BuildArgs: []kmmv1.BuildArg{{Name: "FLAGS", Value: flags}},
		}
		runCommandLines(m.create().job(kernelA))

		Eventually(m.status).Should(HaveField("NumberReady", int32(1)))
		built := m.repository() + "@" + digestOf(m.image(kernelA))
		Expect(fleet.Spokes[0].Kubectl("get", "module", "-n", "drivers", m.Name, "-o", "yaml")).To(ContainSubstring(built))
		Expect(fileIn(built, "/opt/lib/modules/"+kernelA+"/nic.ko")).To(BeEquivalentTo("compiled\nfrom a secret"))
		Expect(must(pull(built).ConfigFile()).Config.Labels).To(HaveKeyWithValue("flags", flags))
	})
})

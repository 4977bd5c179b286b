package images_test

import (
	"bytes"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
)

var _ = Describe("signing", Ordered, func() {
	var (
		dir      string
		unsigned []byte
	)
	at := func(name string) string { return filepath.Join(dir, name) }
	read := func(name string) []byte { return must(os.ReadFile(at(name))) }
	signing := func(name string, files ...string) module {
		m := newModule(name).onlyA()
		m.container().Sign = &kmmv1.Sign{
			KeySecret: corev1.LocalObjectReference{Name: "key"}, CertSecret: corev1.LocalObjectReference{Name: "cert"}, FilesToSign: files,
		}
		return m
	}

	BeforeAll(func() {
		needs("gcc", "modinfo", "openssl")
		dir = GinkgoT().TempDir()
		run("gcc", "-c", "-o", at("nic.ko"), "testdata/nic.c")
		unsigned = read("nic.ko")
		run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=Site Secure Boot key", "-keyout", at("key.pem"), "-out", at("cert.pem"))
		run("openssl", "x509", "-in", at("cert.pem"), "-outform", "DER", "-out", at("cert.der"))
		putSecret("key", "key", read("key.pem"))
		putSecret("cert", "cert", read("cert.der"))
	})

	It("signs a module in an existing image so that modinfo and openssl agree", func() {
		m := signing("signed", "/opt/lib/modules/${KERNEL_FULL_VERSION}/*.ko")
		source, file := registry+"/vendor:"+kernelA, "/opt/lib/modules/"+kernelA+"/nic.ko"
		push(source, "amd64", file[1:], unsigned)
		m.container().Build = nil
		m.container().Sign.UnsignedImage, m.container().Sign.UnsignedImageRegistryTLS.Insecure = source, true
		Eventually(m.create().shipped("a", kernelA)).Should(HavePrefix(m.repository() + "@"))
		Expect(m.jobs()).To(BeEmpty())

		shipped := m.shipped("a", kernelA)()
		Expect(shipped).To(HaveSuffix(digestOf(m.image(kernelA))))
		Expect(pull(shipped).Layers()).To(HaveLen(2))
		signed := fileIn(shipped, file)
		Expect(os.WriteFile(at("signed.ko"), signed, 0o600)).To(Succeed())
		Expect(run("modinfo", at("signed.ko"))).To(And(MatchRegexp(`signer:\s+Site Secure Boot key`), MatchRegexp(`sig_hashalgo:\s+sha256`)))

		const descriptorAndMagic = 12 + 28
		signature := bytes.TrimPrefix(signed[:len(signed)-descriptorAndMagic], unsigned)
		Expect(os.WriteFile(at("signature"), signature, 0o600)).To(Succeed())
		Expect(run("openssl", "cms", "-verify", "-binary", "-inform", "DER", "-in", at("signature"), "-content", at("nic.ko"),
			"-certfile", at("cert.pem"), "-CAfile", at("cert.pem"), "-out", at("verified"))).To(ContainSubstring("Verification successful"))

		By("writing the very bytes that OpenSSL does with the options of the kernel's sign-file")
		run("openssl", "cms", "-sign", "-binary", "-nocerts", "-noattr", "-md", "sha256", "-outform", "DER",
			"-signer", at("cert.pem"), "-inkey", at("key.pem"), "-in", at("nic.ko"), "-out", at("reference"))
		Expect(signature).To(Equal(read("reference")))
	})

	It("signs what it built, and never publishes it unsigned", func() {
		m := signing("both", "/opt/typo.ko")
		job := m.create().job(kernelA)
		Expect(job.Spec.Template.Spec.Volumes).NotTo(ContainElement(HaveField("Secret", And(Not(BeNil()), HaveField("SecretName", "key")))))
		succeed(job, unsigned)
		Eventually(m.status).Should(haveProblem(hubv1.StateDegraded, "SignFailed", 1, "has no file /opt/typo.ko"))
		Expect(digestOf(m.image(kernelA))).To(BeEmpty())

		By("needing no second build once the typo is fixed")
		m.edit(func() { m.container().Sign.FilesToSign = []string{"/opt/nic.ko"} })
		Eventually(m.shipped("a", kernelA)).Should(HavePrefix(m.repository() + "@"))
		Expect(fileIn(m.image(kernelA), "/opt/nic.ko")).To(HaveSuffix("~Module signature appended~\n"))
	})

	It("refuses a bad key before it builds, and shows no key anywhere", func() {
		putSecret("half", "key", read("key.pem")[:900])
		m := signing("bad-key", "/opt/nic.ko")
		m.container().Sign.KeySecret.Name = "half"
		Eventually(m.create().status).Should(haveProblem(hubv1.StateDegraded, "ImageInputInvalid", 1, "sign.keySecret"))
		Expect(m.jobs()).To(BeEmpty())

		visible := fleet.Log("hub") + must(hub.Kubectl("get", "mcm,manifestworks,events,configmaps,jobs", "-A", "-o", "json"))
		Expect(visible).NotTo(ContainSubstring(string(bytes.Split(read("key.pem"), []byte("\n"))[3])))
	})
})

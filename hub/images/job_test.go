package images

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
)

func requestFor(module, kernel, architecture string, build *kmmv1.Build) *Request {
	container := &kmmv1.LoaderContainer{Build: build, KernelMappings: []kmmv1.KernelMapping{{Regexp: ".", ContainerImage: "registry.example/nic:${KERNEL_VERSION}"}}}
	return NewRequest(module, &kmmv1.ModuleSpec{}, must(must(kmmv1.NewMapper("drivers", module, container)).Resolve(kernel)), architecture)
}

// A release that changed these would take every image that it had built for someone else's.
func TestStoredNamesDoNotChange(t *testing.T) {
	r := requestFor("nic", "6.1.0", "arm64", &kmmv1.Build{})
	NewWithT(t).Expect([]string{r.ownTag(), r.resultRecord()}).To(Equal([]string{"muster-284f50e4108f45515e6d", "muster-image-c78ab232cea45521f00b"}))
}

func TestTheJobCarriesTheBuildSection(t *testing.T) {
	g := NewWithT(t)
	r := requestFor("nic", "6.1.21-v8+rpt", "arm64", &kmmv1.Build{
		BuildArgs:            []kmmv1.BuildArg{{Name: "FLAGS", Value: "$(HOME) 'a b'"}, {Name: "KERNEL_VERSION", Value: "other"}},
		Secrets:              []corev1.LocalObjectReference{{Name: "a.b"}, {Name: "a.b"}},
		BaseImageRegistryTLS: kmmv1.TLS{Insecure: true},
		Selector:             map[string]string{"pool": "build"},
	})
	pod := jobSpec(r, "registry.example/nic:own", new(DefaultOptions())).Template.Spec
	g.Expect(pod.NodeSelector).To(Equal(map[string]string{"pool": "build", corev1.LabelArchStable: "arm64", corev1.LabelOSStable: "linux"}))
	g.Expect(pod.InitContainers[0].Args).To(ContainElements(
		"--build-arg=FLAGS=$$(HOME) 'a b'", "--build-arg=KERNEL_VERSION=6.1.21-v8+rpt", "--build-arg=KERNEL_XYZ=6.1.21",
		"--build-arg=MOD_NAMESPACE=drivers", "--platform=linux/arm64", "--tls-verify=false", "--volume=/muster/secrets/a.b:/run/secrets/a.b:ro"))
	g.Expect(pod.Volumes).To(HaveLen(4), "the secret once")
	g.Expect(pod.Containers[0].Args).To(ContainElements("--tls-verify=true", "docker://registry.example/nic:own"))
}

func TestLastLinesHoldNoSecret(t *testing.T) {
	secrets := []*corev1.Secret{{Data: map[string][]byte{"config": []byte(dockerConfig), "key": []byte("abcd\r\nabcdef\n1\n")}}}
	output := strings.Repeat("cc -c nic.c\n", 100) + "login hunter2 aHViOmh1bnRlcjI=\nkey abcdef\nError 1\n"
	NewWithT(t).Expect(lastLines(redact(output, secrets))).To(And(
		HavePrefix("..."), HaveSuffix("cc -c nic.c | login [redacted] [redacted] | key [redacted] | Error 1"), HaveLen(603)))
}

func FuzzRedact(f *testing.F) {
	f.Add("login ", "hunter2\r\nhunter22", " failed")
	f.Add("", dockerConfig, "\n")
	f.Fuzz(func(t *testing.T, before, secret, after string) {
		const planted = "\x00hunter2\x00" // the mark that replaces a secret cannot complete it
		if strings.Contains(before+secret+after, "\x00") {
			return
		}
		secrets := []*corev1.Secret{{Data: map[string][]byte{"a": []byte(secret), "b": []byte("first\n " + planted + "\r\n")}}}
		NewWithT(t).Expect(redact(before+secret+planted+after, secrets)).NotTo(ContainSubstring(planted))
	})
}

func TestAWantLastsWhileItIsAskedFor(t *testing.T) {
	g := NewWithT(t)
	clock := clocktesting.NewFakePassiveClock(time.Now())
	w := &wants{clock: clock, byKey: map[string]*want{}}
	after := func(passed time.Duration) [2][]*Request {
		clock.SetTime(clock.Now().Add(passed))
		doubted, dropped := w.callRoll()
		return [2][]*Request{doubted, dropped}
	}
	old, replacement := requestFor("nic", "6.1.0", "", nil), requestFor("nic", "6.2.0", "", nil)
	w.ask(old, answer{})
	g.Expect(after(askWithin)).To(BeZero())
	g.Expect(after(doubtAfter)).To(Equal([2][]*Request{{old}, nil}))
	w.ask(old, answer{})
	g.Expect(after(askWithin)).To(BeZero())

	w.ask(replacement, answer{})
	g.Expect(after(0)).To(Equal([2][]*Request{{old}, nil}), "a new request casts doubt at once")
	g.Expect(after(askWithin)).To(Equal([2][]*Request{nil, {old}}))
}

package membership_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/credential"
)

func storedToken(ctx context.Context) (string, error) {
	secret, err := read(ctx, joined, &corev1.Secret{ObjectMeta: named(wire.SystemNamespace, wire.HubCredentialSecret)})()
	return string(secret.Data["token"]), err
}

func listWorksWith(ctx context.Context, token string) func() error {
	config := rest.AnonymousClientConfig(hub.Config)
	config.BearerToken = token
	agent := clientFor(config)
	return func() error { return agent.List(ctx, &workv1.ManifestWorkList{}, client.InNamespace(joined.Name)) }
}

func credentialSpecs() {
	It("has traded the hand-over for a token of its own", func(ctx SpecContext) {
		token := must(storedToken(ctx))
		Expect(token).NotTo(Equal(joined.HubConfig().BearerToken))
		Expect(listWorksWith(ctx, token)()).To(Succeed())
		Expect(fleet.Log(joined.Name)).To(And(
			ContainSubstring(`"Renewed the hub credential"`), ContainSubstring(time.Now().UTC().AddDate(0, 0, 90).Format("expires=2006")),
			Not(ContainSubstring(token))))
	})

	It("renews it a day later, with the rights that ship", func(ctx SpecContext) {
		before, clock := must(storedToken(ctx)), clocktesting.NewFakeClock(time.Now())
		keeper := must(credential.New(credential.Options{Hub: joined.HubConfig(), Spoke: joined.ProgramConfig(), Clock: clock}))
		running, stop := context.WithCancel(ctx)
		defer stop()
		go func() { _ = keeper.Start(running) }()
		Eventually(clock.HasWaiters).Should(BeTrue())
		Expect(storedToken(ctx)).To(Equal(before))

		clock.Step(24 * time.Hour)
		Eventually(storedToken).WithContext(ctx).ShouldNot(Equal(before))
		Expect(listWorksWith(ctx, must(storedToken(ctx)))()).To(Succeed())
	})

	It("suspends an agent while its cluster is not accepted", func(ctx SpecContext) {
		list := listWorksWith(ctx, must(storedToken(ctx)))
		accept := func(value string) {
			Expect(hub.Kubectl("patch", "managedcluster", joined.Name, "--type=merge", `--patch={"spec":{"hubAcceptsClient":`+value+`}}`)).
				Error().NotTo(HaveOccurred())
		}
		accept("false")
		Eventually(list).Should(MatchError(apierrors.IsForbidden, "IsForbidden"))
		accept("true")
		Eventually(list).Should(Succeed())
	})

	It("revokes every token with the ServiceAccount, and takes a new hand-over without a restart", func(ctx SpecContext) {
		pid, old := pidOf(joined.Name), must(storedToken(ctx))
		Expect(hub.Delete(ctx, &corev1.ServiceAccount{ObjectMeta: named(joined.Name, wire.AgentName)})).To(Succeed())
		Eventually(listWorksWith(ctx, old)).Should(MatchError(apierrors.IsUnauthorized, "IsUnauthorized"))

		joinSpoke(ctx)
		Eventually(storedToken).WithContext(ctx).ShouldNot(Equal(old))
		awaitHeartbeat(ctx, joined.Name)
		Expect(pidOf(joined.Name)).To(Equal(pid))
	})
}

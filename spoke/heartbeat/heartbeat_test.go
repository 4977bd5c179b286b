package heartbeat

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"muster.dev/muster/api/wire"
)

func TestBeats(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	var down atomic.Bool
	hub := fake.NewClientset(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "edge", Name: wire.AgentName}})
	hub.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return down.Load(), nil, errors.New("down") })
	spoke, clock, firstPass := clientfake.NewFakeClient(), clocktesting.NewFakeClock(time.Now()), make(chan struct{})
	h := &heartbeat{
		Options: Options{ClusterName: "edge", Interval: DefaultInterval, Clock: clock, After: firstPass},
		spoke:   spoke, leases: hub.CoordinationV1().Leases("edge"), changed: make(chan struct{}),
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go h.run(ctx)
	// expect waits until the requests since its last call are those given, and the heartbeat sleeps.
	expect := func(why string, verbs ...string) {
		t.Helper()
		g.Eventually(func() (sent []string) {
			for _, action := range hub.Actions() {
				sent = append(sent, action.GetVerb())
			}
			return sent
		}).Should(Equal(verbs), why)
		g.Eventually(clock.HasWaiters).Should(BeTrue())
		hub.ClearActions()
	}
	const longestPause = DefaultInterval + DefaultInterval/5

	g.Consistently(hub.Actions).Should(BeEmpty(), "before the applier's first pass")
	close(firstPass)
	expect("the first beat", "get", "update")
	clock.Step(longestPause)
	expect("a routine beat", "update")

	h.changed <- struct{}{}
	h.changed <- struct{}{}
	expect("an event that changes no report")
	g.Expect(spoke.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: wire.HoldName}})).To(Succeed())
	select {
	case h.changed <- struct{}{}:
	case <-ctx.Done():
	}
	expect("news, with no time passing", "update")

	down.Store(true)
	clock.Step(longestPause)
	expect("a failed beat", "update")
	down.Store(false)
	clock.Step(2 * firstRetry)
	expect("a prompt retry", "get", "update")
}

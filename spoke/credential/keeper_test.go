package credential

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"muster.dev/muster/api/wire"
)

const day = 24 * time.Hour

func mint(account string, issued time.Time, life time.Duration) string {
	claims := fmt.Appendf(nil, `{"iat":%d,"exp":%d,"kubernetes.io":{"namespace":"edge","serviceaccount":{"name":"muster-agent","uid":%q}}}`,
		issued.Unix(), issued.Add(life).Unix(), account)
	return "header." + base64.RawURLEncoding.EncodeToString(claims) + ".signature"
}

// world is a hub whose tokens expire by a clock that the test moves, and a spoke that outlives its agents.
type world struct {
	*WithT
	t      *testing.T
	clock  *clocktesting.FakeClock
	spoke  *fake.Clientset
	server *httptest.Server

	mu sync.Mutex
	// longest caps the life of the hub's tokens.
	longest    time.Duration
	kubeconfig *rest.Config
	issued     int
}

func newWorld(t *testing.T) *world {
	w := &world{WithT: NewWithT(t), t: t, clock: clocktesting.NewFakeClock(time.Unix(1e9, 0)), spoke: fake.NewClientset(), longest: lifetime}
	w.SetDefaultEventuallyTimeout(time.Minute)
	w.serve()
	w.handOver()
	return w
}

func (w *world) serve() {
	w.server = httptest.NewTLSServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		response.Header().Set("Content-Type", "application/json")
		token, err := parseToken(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
		switch {
		case err != nil || w.clock.Now().After(token.expires):
			response.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(request.URL.Path, "/namespaces/edge/serviceaccounts/muster-agent/token"):
			w.issued++
			fmt.Fprintf(response, `{"status":{"token":%q}}`, mint(token.accountUID, w.clock.Now(), w.longest))
		default:
			_ = json.NewEncoder(response).Encode(&corev1.Namespace{})
		}
	}))
	w.t.Cleanup(w.server.Close)
}

func (w *world) handOver() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.kubeconfig = &rest.Config{Host: w.server.URL, BearerToken: mint("uid", w.clock.Now(), time.Hour)}
	w.kubeconfig.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.server.Certificate().Raw})
}

func (w *world) load() (*rest.Config, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kubeconfig == nil {
		return nil, errors.New("the file is being rewritten")
	}
	return w.kubeconfig, nil
}

func (w *world) tokensIssued() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.issued
}

// start returns a keeper that has done what was due.
func (w *world) start() (keeper *Keeper, stop func()) {
	config, err := w.load()
	w.Expect(err).NotTo(HaveOccurred())
	keeper, err = New(Options{Hub: config, Reload: w.load, Spoke: &rest.Config{}, Clock: w.clock})
	w.Expect(err).NotTo(HaveOccurred())
	keeper.secrets = w.spoke.CoreV1().Secrets(wire.SystemNamespace)
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = keeper.Start(ctx) })
	w.Eventually(w.clock.HasWaiters).Should(BeTrue())
	return keeper, func() { cancel(); running.Wait() }
}

func (w *world) reach(keeper *Keeper) error {
	_, err := keeper.hub.Namespaces().Get(w.t.Context(), "edge", metav1.GetOptions{})
	return err
}

func TestComesBackAfterAnOutage(t *testing.T) {
	for outage, survives := range map[time.Duration]bool{2 * time.Hour: true, 89 * day: true, 91 * day: false} {
		t.Run(outage.String(), func(t *testing.T) {
			w := newWorld(t)
			_, stop := w.start()
			stop()
			w.clock.Step(outage)
			keeper, stop := w.start()
			defer stop()
			w.Expect(w.reach(keeper) == nil).To(Equal(survives))

			w.handOver()
			w.clock.Step(rereadAfter)
			w.Expect(w.reach(keeper)).To(Succeed(), "after a new hand-over")
		})
	}
}

func TestRenewsEarlyAndNoMoreOften(t *testing.T) {
	for longest, period := range map[time.Duration]time.Duration{lifetime: day, day: 8 * time.Hour} {
		t.Run(longest.String(), func(t *testing.T) {
			w := newWorld(t)
			w.longest = longest
			_, stop := w.start()
			stop()
			keeper, stop := w.start()
			defer stop()
			w.Expect(w.tokensIssued()).To(Equal(1), "a restart renews nothing")
			for renewals := 1; renewals < 5; renewals++ {
				w.clock.Step(period)
				w.Eventually(w.clock.HasWaiters).WithPolling(time.Millisecond).Should(BeTrue())
				w.Expect(w.tokensIssued()).To(Equal(1 + renewals))
			}
			w.Expect(w.reach(keeper)).To(Succeed())
		})
	}
}

func TestALateHandOverSpoilsNothing(t *testing.T) {
	w := newWorld(t)
	_, stop := w.start()
	stop()
	w.clock.Step(time.Minute)
	w.handOver()
	w.clock.Step(2 * time.Hour)
	keeper, stop := w.start()
	defer stop()
	w.Expect(w.reach(keeper)).To(Succeed())
}

func TestFollowsTheKubeconfig(t *testing.T) {
	w := newWorld(t)
	keeper, stop := w.start()
	defer stop()

	w.mu.Lock()
	w.kubeconfig = nil
	w.mu.Unlock()
	w.clock.Step(rereadAfter)
	w.Expect(w.reach(keeper)).To(Succeed(), "with the last good one")

	w.server.Close()
	w.serve()
	w.handOver()
	w.clock.Step(rereadAfter)
	w.Expect(w.reach(keeper)).To(Succeed(), "at the hub's new address")
}

func FuzzParseToken(f *testing.F) {
	f.Add(mint("uid", time.Unix(1e9, 0), time.Hour))
	f.Add("a.e30.c")
	f.Fuzz(func(t *testing.T, raw string) {
		if token, err := parseToken(raw); err == nil && (token.raw != raw || token.namespace == "") {
			t.Errorf("parsed %q as %+v", raw, token)
		}
	})
}

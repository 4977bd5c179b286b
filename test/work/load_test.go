package work_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/spoke"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// interceptCreates runs an agent that shows each create of one of the spec's ConfigMaps to a function, whose
// response, if it gives one, stands in for the server's.
func interceptCreates(workers int, intercept func(*http.Request) *http.Response) {
	runAgent(func(o *spoke.Options) {
		o.Work.Workers, o.Target = workers, cluster.ProgramConfig()
		suffix := "/namespaces/" + ns + "/configmaps"
		o.Target.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(request *http.Request) (*http.Response, error) {
				if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, suffix) {
					if response := intercept(request); response != nil {
						return response, nil
					}
				}
				return next.RoundTrip(request)
			})
		})
	})
}

var _ = Describe("under load", func() {
	It("has ten writes of a work in flight at most, and applies other works while those hang", func() {
		var hanging atomic.Int32
		released := make(chan struct{})
		release := sync.OnceFunc(func() { close(released) })
		interceptCreates(2, func(*http.Request) *http.Response {
			hanging.Add(1)
			<-released
			return nil
		})
		DeferCleanup(release)
		var objects []*unstructured.Unstructured
		for i := range 25 {
			objects = append(objects, configMap(fmt.Sprint("a", i), ""))
		}
		stuck := newWork("stuck", objects...).create()
		Eventually(hanging.Load).Should(BeEquivalentTo(10))
		newWork("other", object(`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}}`)).create().settled()
		Expect(hanging.Load()).To(BeEquivalentTo(10))
		release()
		stuck.applied()
	})

	It("applies other works beside one that nests as deep as the hub will store, also after a restart", func() {
		const levels = 10_000 - 5 // those of the work and of the manifest itself
		deep := newWork("deep")
		deep.Spec.Workload.Manifests = []workv1.Manifest{{RawExtension: runtime.RawExtension{Raw: fmt.Appendf(nil,
			`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"deep","namespace":%q},"data":%s}`, ns, strings.Repeat("[", levels)+strings.Repeat("]", levels))}}}
		deep.create()
		DeferCleanup(func() { deep.delete().gone() })
		awaitPass()
		fleet.Stop(agent)
		fleet.Start(agent)
		newWork("other", configMap("a", "")).create().applied()
		deep.shows("Applied=False")
	})

	It("waits as long as a 429 says", func() {
		tries := make(chan time.Time, 100)
		interceptCreates(10, func(*http.Request) *http.Response {
			if tries <- time.Now(); len(tries) > 1 {
				return nil
			}
			busy := httptest.NewRecorder()
			busy.Header().Set("Retry-After", "1")
			busy.WriteHeader(http.StatusTooManyRequests)
			return busy.Result()
		})
		newWork("w", configMap("a", "")).create().applied()
		Expect(tries).To(HaveLen(2))
		refused := <-tries
		Expect((<-tries).Sub(refused)).To(BeNumerically(">=", time.Second))
	})
})

package delivery_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterhub "muster.dev/muster/hub"
)

var _ = Describe("while the API server is busy", Ordered, func() {
	const clusters = 300
	workers := musterhub.DefaultOptions().Workers
	var everywhere *scene
	BeforeAll(func() { everywhere = newScene(clusters) })

	It("an object on its way to the whole fleet holds up neither the status nor the works of another", func() {
		running, urgent := newScene(1).converged(), newScene(1)
		var waiting atomic.Int32
		permits := make(chan struct{})
		interceptCreates(func(*http.Request) *http.Response {
			waiting.Add(1)
			<-permits
			return nil
		})
		permitAll := sync.OnceFunc(func() { close(permits) })
		defer permitAll()
		large := everywhere.another("large").create()
		Eventually(waiting.Load).Should(BeEquivalentTo(workers))

		running.report("v1", metav1.ConditionFalse, "it broke", running.Clusters...)
		Eventually(running.counts).Should(HaveField("NumberDegraded", BeEquivalentTo(1)))
		Expect(waiting.Load()).To(BeEquivalentTo(workers), "writes at once")

		Eventually(urgent.create().counts).Should(HaveField("NumberProgressing", BeEquivalentTo(1)))
		for range 2 * workers {
			permits <- struct{}{}
		}
		Eventually(urgent.works).Should(HaveLen(1))
		permitAll()
		large.succeed("v1", large.Clusters...)
		Eventually(large.counts).Should(HaveField("NumberReady", BeEquivalentTo(clusters)), "the watch has caught up")
	})

	It("the hub writes only so far ahead of its watch", func() {
		catchUp := holdEvents("manifestworks")
		s := everywhere.another("unseen").create()
		written := func() int { return len(s.works()) }
		Eventually(written).Should(BeNumerically(">", 200))
		Consistently(written, time.Second).Should(BeNumerically("<=", 256))
		catchUp()
		Eventually(s.works).Should(HaveLen(clusters))
	})

	It("a write is not repeated while the watch has yet to show it", func() {
		s := newScene(1)
		var creates atomic.Int32
		interceptCreates(func(request *http.Request) *http.Response {
			if strings.Contains(request.URL.Path, s.Clusters[0]) {
				creates.Add(1)
			}
			return nil
		})
		catchUp := holdEvents("manifestworks")
		Eventually(s.create().works).Should(HaveLen(1))
		s.ship("v2", nil)
		Eventually(s.status).Should(HaveField("ObservedGeneration", BeEquivalentTo(2)))
		catchUp()
		Eventually(s.versions).Should(ConsistOf("v2"))
		Expect(creates.Load()).To(BeEquivalentTo(1))
	})

	It("a create that conflicts, as under a contended quota, is tried again", func() {
		s := newScene(1)
		var refused atomic.Bool
		interceptCreates(func(request *http.Request) *http.Response {
			if !strings.Contains(request.URL.Path, s.Clusters[0]) || refused.Swap(true) {
				return nil
			}
			return &http.Response{StatusCode: http.StatusConflict, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(
				strings.NewReader(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Conflict", "code": 409}`))}
		})
		s.converged()
		Expect(refused.Load()).To(BeTrue())
	})

	It("a write that is answered with 429 is repeated when the server says, and is no failure", func() {
		var retryAt sync.Map
		var early atomic.Bool
		interceptCreates(func(request *http.Request) *http.Response {
			at, again := retryAt.LoadOrStore(request.URL.Path, time.Now().Add(time.Second))
			if again {
				early.CompareAndSwap(false, time.Now().Before(at.(time.Time)))
				return nil
			}
			return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}}, Body: http.NoBody}
		})
		newScene(3).converged()
		Expect(early.Load()).To(BeFalse(), "a write came before its time")
	})
})

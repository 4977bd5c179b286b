package delivery_test

import (
	"io"
	"net/http"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
)

// clusterEvents holds back, while it is locked, what the hub's watch of ManagedClusters brings.
var clusterEvents sync.RWMutex

type laggingTransport struct{ http.RoundTripper }

func (t laggingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil && strings.HasSuffix(request.URL.Path, "/managedclusters") && request.URL.Query().Has("watch") {
		response.Body = laggingBody{response.Body}
	}
	return response, err
}

type laggingBody struct{ io.ReadCloser }

func (b laggingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	clusterEvents.RLock()
	defer clusterEvents.RUnlock()
	return n, err
}

var _ = It("does not put back a work that a restore took, on the word of a cache that has not caught up", func() {
	s := newScene(1).converged()
	clusterEvents.Lock()
	catchUp := sync.OnceFunc(clusterEvents.Unlock)
	defer catchUp()
	s.unlabel(s.Clusters...)
	Expect(hub.Delete(ctx, s.works()[s.Clusters[0]])).To(Succeed())
	Eventually(s.status).Should(haveProblem(hubv1.StateDegraded, "WriteFailed", 1, "caches are behind"))
	catchUp()
	Eventually(s.counts).Should(Equal(hubv1.Counts{}))
	Expect(s.works()).To(BeEmpty())
})

package delivery_test

import (
	"io"
	"net/http"
	"path"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
)

var (
	// events holds back, while a resource's lock is taken, what the hub's watch of it brings.
	events = map[string]*sync.RWMutex{"managedclusters": {}, "manifestworks": {}}
	// beforeCreate sees each request that creates a work, and may answer in the server's place.
	beforeCreate atomic.Pointer[func(*http.Request) *http.Response]
)

// link is between the hub and its API server.
type link struct{ http.RoundTripper }

func (l link) RoundTrip(request *http.Request) (*http.Response, error) {
	resource := path.Base(request.URL.Path)
	if intercept := beforeCreate.Load(); intercept != nil && request.Method == http.MethodPost && resource == "manifestworks" {
		if response := (*intercept)(request); response != nil {
			return response, nil
		}
	}
	response, err := l.RoundTripper.RoundTrip(request)
	if lock := events[resource]; err == nil && lock != nil && request.URL.Query().Has("watch") {
		response.Body = heldBody{response.Body, lock}
	}
	return response, err
}

type heldBody struct {
	io.ReadCloser
	lock *sync.RWMutex
}

func (b heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.lock.RLock()
	defer b.lock.RUnlock()
	return n, err
}

func holdEvents(resource string) (release func()) {
	events[resource].Lock()
	release = sync.OnceFunc(events[resource].Unlock)
	DeferCleanup(release)
	return release
}

func interceptCreates(intercept func(*http.Request) *http.Response) {
	beforeCreate.Store(&intercept)
	DeferCleanup(func() { beforeCreate.Store(nil) })
}

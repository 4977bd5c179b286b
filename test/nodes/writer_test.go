package nodes_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/spoke/nodes"
	"muster.dev/muster/spoke/nodestate"
	"muster.dev/muster/test/harness"
)

// writer is the site's node writer, under the agent's RBAC. The test plays its clock and its module loader, and
// sees its requests.
type writer struct {
	*harness.InProcess

	clock *testingclock.FakeClock
	// plans counts the times that the writer asked about a node.
	plans, nodeWrites, otherWrites atomic.Int32
	// beforeNodeWrite runs once, between the writer's read and its write.
	beforeNodeWrite atomic.Pointer[func()]
	// broken makes writes to nodes fail before they reach the server.
	broken atomic.Bool

	mu       sync.Mutex
	loadedOn map[string]string
	changed  func(string)
}

const (
	driver      = "driver"
	driverLabel = "kmm.node.kubernetes.io/drivers.driver.ready"
	// wantsDriver is the label that the driver's Module selects.
	wantsDriver = "example.com/network"
)

func runWriter() *writer {
	GinkgoHelper()
	w := &writer{clock: testingclock.NewFakeClock(time.Now()), loadedOn: map[string]string{}}
	w.InProcess = fleet.RunManager(site, func(ctx context.Context, config *rest.Config, options manager.Options) (manager.Manager, error) {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return spy{w, next} })
		options.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Node{}: {Transform: nodes.Trim}}
		mgr, err := manager.New(config, options)
		if err != nil {
			return nil, err
		}
		return mgr, nodes.Add(ctx, mgr, nodes.Options{Clock: w.clock, Modules: w})
	})
	return w
}

func (w *writer) OnNode(node *corev1.Node) (nodestate.Node, bool) {
	w.plans.Add(1)
	w.mu.Lock()
	defer w.mu.Unlock()
	module := nodestate.Module{Namespace: "drivers", Name: driver, Waiting: "its worker"}
	_, module.Targeted = node.Labels[wantsDriver]
	module.Loaded = w.loadedOn[node.Name] == node.Status.NodeInfo.BootID
	state := nodestate.Node{Modules: []nodestate.Module{module}}
	if module.Loaded {
		state.Labels = map[string]string{driverLabel: ""}
	}
	return state, true
}

func (w *writer) Subscribe(changed func(string)) { w.changed = changed }

func (w *writer) load(node, bootID string) {
	w.mu.Lock()
	w.loadedOn[node] = bootID
	w.mu.Unlock()
	w.changed(node)
}

type spy struct {
	*writer

	next http.RoundTripper
}

func (s spy) RoundTrip(request *http.Request) (*http.Response, error) {
	switch {
	case request.Method == http.MethodGet:
	case strings.HasPrefix(request.URL.Path, "/api/v1/nodes/"):
		s.nodeWrites.Add(1)
		if hook := s.beforeNodeWrite.Swap(nil); hook != nil {
			(*hook)()
		}
		if s.broken.Load() {
			return nil, errors.New("the network is down")
		}
	default:
		s.otherWrites.Add(1)
	}
	return s.next.RoundTrip(request)
}

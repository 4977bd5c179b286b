package chaos_test

import (
	"context"
	"net"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"

	"muster.dev/muster/test/harness"
)

type linkState int

const (
	linkUp linkState = iota
	// linkCut closes every connection, new ones included.
	linkCut
	// linkStalled keeps connections open and holds their bytes, so that a request may arrive long after it was sent.
	linkStalled
)

// link is a TCP proxy on loopback between one agent and the hub's API server.
type link struct {
	target string

	mu      sync.Mutex
	changed sync.Cond
	state   linkState
	open    map[net.Conn]bool
}

// interpose points an agent that has not started yet at a new link.
func interpose(spoke *harness.Cluster) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	l := &link{open: map[net.Conn]bool{}}
	l.changed.L = &l.mu
	DeferCleanup(l.set, linkCut)
	DeferCleanup(listener.Close)

	kubeconfig, err := clientcmd.LoadFromFile(spoke.HubKubeconfig())
	Expect(err).NotTo(HaveOccurred())
	for _, hub := range kubeconfig.Clusters {
		l.target, hub.Server = strings.TrimPrefix(hub.Server, "https://"), "https://"+listener.Addr().String()
	}
	Expect(clientcmd.WriteToFile(*kubeconfig, spoke.HubKubeconfig())).To(Succeed())

	go func() {
		for {
			agent, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(agent)
		}
	}()
	return l
}

func (l *link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	l.changed.Broadcast()
	if state == linkCut {
		for connection := range l.open {
			_ = connection.Close()
		}
	}
}

func (l *link) serve(agent net.Conn) {
	defer agent.Close()
	l.mu.Lock()
	l.open[agent] = true
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.open, agent)
	}()

	hub, err := new(net.Dialer).DialContext(context.Background(), "tcp", l.target)
	if err != nil {
		return
	}
	go l.forward(agent, hub)
	l.forward(hub, agent)
}

func (l *link) forward(to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !l.passable() || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// passable waits out a stall.
func (l *link) passable() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.state == linkStalled {
		l.changed.Wait()
	}
	return l.state == linkUp
}

package images

import (
	"sync"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAStalledRegistryLeavesATurnForOthers(t *testing.T) {
	g := NewWithT(t)
	turns, started, resume := newTurns(2), make(chan string, 10), make(chan struct{})
	var copying sync.WaitGroup
	start := func(registry string) {
		copying.Go(func() {
			defer turns.take(registry, registry)()
			started <- registry
			<-resume
		})
	}
	for range 3 {
		start("stalled")
	}
	g.Eventually(started).Should(Receive(Equal("stalled")))
	g.Consistently(started).ShouldNot(Receive())
	start("other")
	g.Eventually(started).Should(Receive(Equal("other")))
	start("third")
	g.Consistently(started).ShouldNot(Receive())
	close(resume)
	copying.Wait()
	g.Expect(started).To(HaveLen(3))
}

package delivery_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
)

var _ = DescribeTable("after a restore, no work is written on the word of a cache that has not caught up", func(before, restore func(*scene)) {
	s := newScene(1)
	before(s)
	catchUp := holdEvents("managedclusters")
	s.unlabel(s.Clusters...)
	restore(s)
	Eventually(s.status).Should(haveProblem(hubv1.StateDegraded, "WriteFailed", 1, "caches are behind"))
	catchUp()
	Eventually(s.counts).Should(Equal(hubv1.Counts{}))
	Expect(s.works()).To(BeEmpty())
},
	Entry("when the hub sees the work vanish", func(s *scene) { s.converged() }, func(s *scene) {
		Expect(hub.Delete(ctx, s.works()[s.Clusters[0]])).To(Succeed())
	}),
	Entry("when it first meets an object that was delivered before", func(*scene) { drain() }, func(s *scene) {
		s.module.Finalizers = []string{wire.Finalizer}
		s.create()
	}),
)

package bench

import (
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"github.com/prometheus/procfs"

	"muster.dev/muster/test/harness"
)

// Process reads what a component costs from /proc, so it needs Linux.
type Process struct {
	pid   int
	spent time.Duration
}

// Watch starts to measure a running component.
func Watch(fleet *harness.Fleet, component string) *Process {
	ginkgo.GinkgoHelper()
	pid, running := fleet.Sandbox.Pid(component)
	gomega.Expect(running).To(gomega.BeTrue(), "%s is not running", component)
	p := &Process{pid: pid}
	p.spent = p.CPU()
	return p
}

// CPU is the processor time used since Watch. It comes from the scheduler, which counts nanoseconds where stat counts
// hundredths of a second.
func (p *Process) CPU() time.Duration {
	ginkgo.GinkgoHelper()
	threads, err := procfs.AllThreads(p.pid)
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	var total time.Duration
	for _, thread := range threads {
		stat, err := thread.Schedstat()
		gomega.Expect(err).NotTo(gomega.HaveOccurred())
		total += time.Duration(stat.RunningNanoseconds)
	}
	return total - p.spent
}

// PeakMemory is the most that the process has had resident since it started, in bytes. Restart it for a fresh peak.
func (p *Process) PeakMemory() uint64 { return p.status().VmHWM }

// OwnMemory is what is resident now, less the pages of the executable, which the kernel shares and can drop.
func (p *Process) OwnMemory() uint64 { return p.status().RssAnon }

func (p *Process) status() procfs.ProcStatus {
	ginkgo.GinkgoHelper()
	process, err := procfs.NewProc(p.pid)
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	status, err := process.NewStatus()
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	return status
}

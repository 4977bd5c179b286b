// Package bench measures Muster beside the API server's floor and its peers, in one run. It asserts no speed.
//
// A benchmark is a Ginkgo spec in a _test.go file with the build tag bench:
//
//	It("one object to 1,000 works", func() {
//		fleet := harness.Start(harness.Options{})
//		bench.Compare(
//			bench.Contender{Name: "Muster", Run: func() bench.Sample {
//				hub, before := bench.Watch(fleet, "hub"), fleet.Hub.Requests()
//				elapsed := bench.Time(func() { ... })
//				return bench.Sample{bench.Seconds("time", elapsed), bench.Seconds("CPU", hub.CPU()),
//					bench.Bytes("peak memory", hub.PeakMemory()), bench.Count("requests", fleet.Hub.Requests().Since(before).Total())}
//			}},
//			bench.Contender{Name: "floor", Run: ...},
//			bench.Contender{Name: "OCM, tuned", Needs: bench.OCM, Run: ... bench.OCM.Program("work") ...},
//		)
//	})
//
// A peer runs as a component of the sandbox (Sandbox.Add), on loopback ports (Sandbox.FreePorts).
package bench

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
)

// Peer is the environment variable that names a folder of another project's programs.
type Peer string

// The peers.
const (
	OCM Peer = "OCM_BIN"
	KMM Peer = "KMM_BIN"
)

// Program returns the path of one of the peer's programs.
func (p Peer) Program(name string) string { return filepath.Join(os.Getenv(string(p)), name) }

// Contender is one way to do a benchmark's job.
type Contender struct {
	Name string
	// Needs, if set, leaves the contender out unless the peer's programs are at hand.
	Needs Peer
	// Run does the job once, and leaves the sandbox as it found it.
	Run func() Sample
}

// Compare runs the contenders in turn, BENCH_RUNS times (3 by default), so that a noisy minute costs them all alike.
// It prints their medians under the spec's name, with the ratio of the first contender's to each other's.
func Compare(contenders ...Contender) {
	ginkgo.GinkgoHelper()
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("BENCH_RUNS"), "3"))
	gomega.Expect(runs, err).To(gomega.BeNumerically(">", 0), "BENCH_RUNS")

	rows := make([]row, len(contenders))
	for range runs {
		for i, contender := range contenders {
			rows[i].name = contender.Name
			if contender.Needs != "" && os.Getenv(string(contender.Needs)) == "" {
				rows[i].note = fmt.Sprintf("not run: %s is not set", contender.Needs)
				continue
			}
			rows[i].samples = append(rows[i].samples, contender.Run())
		}
	}
	fmt.Printf("\n%s (medians of %d)\n%s\n", ginkgo.CurrentSpecReport().FullText(), runs, table(rows))
}

// Time returns how long the job takes.
func Time(job func()) time.Duration {
	began := time.Now()
	job()
	return time.Since(began)
}

package bench

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestTableShowsMediansAndRatios(t *testing.T) {
	timed := func(milliseconds int, more ...Figure) Sample {
		return append(Sample{Seconds("time", time.Duration(milliseconds)*time.Millisecond)}, more...)
	}
	text := table([]row{
		{name: "Muster", samples: []Sample{timed(9000, Count("requests", 5)), timed(1000), timed(1200, Bytes("memory", 3<<20))}},
		{name: "floor", samples: []Sample{timed(700, Count("requests", 0)), timed(900)}},
		{name: "peer", note: "not run"},
	})
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	NewWithT(t).Expect(lines).To(Equal([]string{
		"time Muster 1.20 s",
		"time floor 800.0 ms Muster: 1.5x this",
		"requests Muster 5",
		"requests floor 0",
		"memory Muster 3 MiB",
		"peer: not run",
	}))
}

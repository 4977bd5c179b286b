package resource

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"muster.dev/muster/hub/fleet"
)

// repeated joins the texts that a format gives for 0, 1, 2 and so on.
func repeated(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func memory() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func TestRefusalsTakeBoundedMemory(t *testing.T) {
	long := "a: &a " + strings.Repeat("x", 10_000) + ", b: [" + strings.Repeat("*a,", 45) + "]"
	for name, test := range map[string]struct {
		spec, stored, want string
		mebibytes          uint64
	}{
		"too many bytes":   {"", repeated(70, configMap("name: a%d", long)), "the bundle is larger than 16 MiB", 50},
		"too many objects": {"", repeated(2*MaxObjects, configMap("name: a%d", "")), "more than 10000 objects", 200},
		"text that JSON must escape": {"",
			configMap("name: a", "a: &a "+strings.Repeat("<", 10_000)+", b: ["+strings.Repeat("*a,", 3000)+"]"), "bytes of text", 5},
		"labels on countless claims": {"injectLabels: {" + repeated(64, "k%d: v,") + "}",
			manifest("apps/v1", "StatefulSet", "name: a", "spec: {volumeClaimTemplates: ["+strings.Repeat("{},", 50_000)+"]}"), "would fill a work", 30},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			before := memory().TotalAlloc
			g.Expect(compileWith("app", test.spec, test.stored)).Error().To(MatchError(ContainSubstring(test.want)))
			g.Expect((memory().TotalAlloc-before)>>20).To(BeNumerically("<=", 2*test.mebibytes), "MiB allocated in all, with room for the race detector")
		})
	}
}

func TestALabelThatDiffersEverywhereKeepsFewRenderings(t *testing.T) {
	g := NewWithT(t)
	renderer, err := compileWith("app", "substituteVariables: true", configMap("name: 'a${CLUSTER_LABEL:id}'", "a: "+strings.Repeat("x", 400_000)))
	g.Expect(err).NotTo(HaveOccurred())
	before := memory().HeapAlloc
	for i := range 120 {
		g.Expect(renderer(&fleet.Cluster{Labels: map[string]string{"id": fmt.Sprint(i)}})).NotTo(BeNil())
	}
	g.Expect(memory().HeapAlloc).To(BeNumerically("<", before+2*MaxBytes))
	runtime.KeepAlive(renderer)
}

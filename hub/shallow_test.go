package hub

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
)

func FuzzShallowJSON(f *testing.F) {
	f.Add(`{"a\\": ["]\"[", {}]}`)
	f.Fuzz(func(t *testing.T, value string) {
		if !json.Valid([]byte(value)) || len(value) >= keptDepth {
			return
		}
		nest := func(depth int, inner string) string {
			return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
		}
		list := "[" + value + "," + nest(10_000, value) + "," + value + "]"
		read, err := io.ReadAll(&shallowJSON{ReadCloser: io.NopCloser(iotest.OneByteReader(strings.NewReader(list)))})
		g := NewWithT(t)
		g.Expect(err).NotTo(HaveOccurred())
		blank := strings.Repeat(" ", len(nest(10_001-keptDepth, value)))
		g.Expect(string(read)).To(Equal("[" + value + "," + nest(keptDepth-1, blank) + "," + value + "]"))
	})
}

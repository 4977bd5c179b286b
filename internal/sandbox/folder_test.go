package sandbox

import (
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"
)

func TestQuoteSurvivesAShell(t *testing.T) {
	for _, text := range []string{"", "/plain/path", "a b", "it's", `a"$HOME"b`, "a`true`b", "a\nb", "a*b", `a\b`, "~", "a;b", "é"} {
		output, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+Quote(text)).Output()
		NewWithT(t).Expect(string(output), err).To(Equal("[" + text + "]"))
	}
}

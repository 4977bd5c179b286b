package wire

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzMessage(f *testing.F) {
	for _, seed := range []string{"", "a\r\n\tb", "\x1b[2J\u202e", "\xff", strings.Repeat("é", MaxMessageBytes)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := Message(text)
		if len(got) > MaxMessageBytes || !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("unsafe: %q", got)
		}
		if again := Message(got); again != got {
			t.Fatalf("%q became %q on its second trip", got, again)
		}
	})
}

package wire

import (
	"strings"
	"unicode"
)

// MaxMessageBytes bounds every message that travels from a spoke to the hub or into a status.
const MaxMessageBytes = 1024

// Message makes text safe to store and to print: one line, no control characters, at most MaxMessageBytes.
func Message(text string) string {
	const ellipsis = "..."
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || !unicode.IsPrint(r)
	})
	line := strings.Join(words, " ")
	if len(line) <= MaxMessageBytes {
		return line
	}
	return strings.ToValidUTF8(line[:MaxMessageBytes-len(ellipsis)], "") + ellipsis
}

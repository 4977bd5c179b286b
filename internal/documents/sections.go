package documents

import (
	"bytes"
	"iter"
)

const marker = "---"

// section is the text from one line that starts with the marker to the next. Each has a parser of its own, as in
// kubectl: one parser would hold on to the anchors and comments of every document before.
type section struct {
	text []byte
	// linesBefore counts the lines of the sections before it.
	linesBefore int
}

func sections(text []byte) iter.Seq[section] {
	return func(yield func(section) bool) {
		var start, end, linesBefore, lines int
		afterDirective := false
		for line := range bytes.Lines(text) {
			if end > start && startsWithMarker(line) && !afterDirective {
				if !yield(section{text[start:end], linesBefore}) {
					return
				}
				start, linesBefore = end, lines
			}
			end, lines, afterDirective = end+len(line), lines+1, line[0] == '%'
		}
		yield(section{text[start:], linesBefore})
	}
}

func startsWithMarker(line []byte) bool {
	rest, found := bytes.CutPrefix(line, []byte(marker))
	return found && (len(rest) == 0 || bytes.ContainsAny(rest[:1], " \t\r\n"))
}

// body is the section without its marker.
func (s section) body() []byte {
	if startsWithMarker(s.text) {
		return s.text[len(marker):]
	}
	return s.text
}

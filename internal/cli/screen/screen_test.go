package screen

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAPipeGetsPlainWrappedText(t *testing.T) {
	var out strings.Builder
	s := New(&out)
	s.Width = 32
	s.Paragraph(Text{Colour: Red, Text: "Bad  "}, "a spoke's words\x1b[2J stay\nwords, however many there are")
	s.Table(Table{Row("NAME", "NOTE"), Row("é", ""), Row("spoke-1", "the last column wraps between its words")})
	g := NewWithT(t)
	g.Expect(s.Flush()).To(Succeed())
	g.Expect(out.String()).To(Equal(`Bad  a spoke's words [2J stay
     words, however many there
     are
NAME     NOTE
é
spoke-1  the last column wraps
         between its words
`))
}

func TestAPipeGetsOnlyViewsThatDiffer(t *testing.T) {
	var out strings.Builder
	g, s := NewWithT(t), New(&out)
	for _, view := range []string{"one", "one", "two"} {
		s.Printf("%s", view)
		g.Expect(s.Refresh()).To(Succeed())
	}
	g.Expect(out.String()).To(Equal("one\ntwo\n"))
}

func TestATerminalGetsViewsThatItCanErase(t *testing.T) {
	const eraseBelow = "\x1b[K\x1b[C\x1b[J\r"
	var out strings.Builder
	g, s := NewWithT(t), &Screen{out: &out, Terminal: true, colour: true, Width: 30, height: 5}
	draw := func(lines ...string) string {
		out.Reset()
		for _, line := range lines {
			s.Line(Text{Text: line})
		}
		g.Expect(s.Refresh()).To(Succeed())
		return out.String()
	}
	s.Line(Text{Colour: Red, Text: strings.Repeat("x", 30)})
	draw(strings.Repeat("x", 31))
	g.Expect(draw("a", "b", "c", "d", "e")).To(Equal("\x1b[3F"+eraseBelow+"a\nb\nc\n... and 2 more lines\n"), "a full line takes one row, and a longer one two")

	out.Reset()
	g.Expect(s.Flush()).To(Succeed())
	g.Expect(out.String()).To(Equal("\x1b[4F"+eraseBelow+"a\nb\nc\nd\ne\n"), "in the end, the whole view")
}

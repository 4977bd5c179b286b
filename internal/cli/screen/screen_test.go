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

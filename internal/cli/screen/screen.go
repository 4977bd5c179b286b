// Package screen prints for people: within the terminal's width, in colour only on a terminal, and with
// nothing from a cluster that could act as an escape sequence.
package screen

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Colour is an ANSI SGR code.
type Colour string

// The colours.
const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Cyan   Colour = "36"
)

// Text is a run of text in one colour.
type Text struct {
	Colour Colour
	Text   string
}

// Screen collects output, so that a view which refreshes can be drawn in one write.
type Screen struct {
	// Width is the terminal's, or 80 when the output is not one.
	Width    int
	Terminal bool

	out    io.Writer
	colour bool
	// height is the terminal's, or 0 if it is unknown.
	height int
	buffer strings.Builder
	// view is the last that was refreshed, and shown as much of it as there was room for.
	view, shown string
}

// New returns a screen that draws on out.
func New(out io.Writer) *Screen {
	s := &Screen{out: out, Width: 80}
	if file, ok := out.(*os.File); ok {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil {
			s.Terminal, s.colour, s.height = true, os.Getenv("NO_COLOR") == "", height
			if width > 0 {
				s.Width = max(width, 40)
			}
		}
	}
	return s
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// Line prints runs of text as one line.
func (s *Screen) Line(runs ...Text) {
	for _, run := range runs {
		if text := printable(run.Text); s.colour && run.Colour != Plain {
			fmt.Fprintf(&s.buffer, "\x1b[%sm%s\x1b[0m", run.Colour, text)
		} else {
			s.buffer.WriteString(text)
		}
	}
	s.buffer.WriteByte('\n')
}

// Paragraph prints a label, and beside it text that is wrapped at the screen's width.
func (s *Screen) Paragraph(label Text, text string) {
	indent := utf8.RuneCountInString(label.Text)
	for _, line := range wrap(text, s.Width-indent) {
		s.Line(label, Text{Text: line})
		label = Text{Text: strings.Repeat(" ", indent)}
	}
}

// wrap breaks only between words, so that an image or a command can be copied whole.
func wrap(text string, width int) []string {
	lines := []string{""}
	for word := range strings.FieldsSeq(printable(text)) {
		switch line := &lines[len(lines)-1]; {
		case *line == "":
			*line = word
		case utf8.RuneCountInString(*line+" "+word) <= width:
			*line += " " + word
		default:
			lines = append(lines, word)
		}
	}
	return lines
}

// Printf prints a paragraph without a label.
func (s *Screen) Printf(format string, args ...any) {
	s.Paragraph(Text{}, fmt.Sprintf(format, args...))
}

// Table is rows of cells under a header.
type Table [][]Text

// Row makes uncoloured cells.
func Row(cells ...string) []Text {
	row := make([]Text, len(cells))
	for i, cell := range cells {
		row[i].Text = cell
	}
	return row
}

const gutter = 2

func (t Table) widths() []int {
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell.Text))
		}
	}
	return widths
}

// Width is how many columns the table needs.
func (t Table) Width() int {
	width := -gutter
	for _, column := range t.widths() {
		width += column + gutter
	}
	return width
}

// Table aligns the columns, and wraps the last if there is fair room for it.
func (s *Screen) Table(t Table) {
	widths := t.widths()
	last := len(widths) - 1
	indent := t.Width() - widths[last]
	for _, row := range t {
		var runs []Text
		for i, cell := range row[:last] {
			runs = append(runs, cell, Text{Text: strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell.Text)+gutter)})
		}
		lines := []string{row[last].Text}
		if room := s.Width - indent; room >= 20 {
			lines = wrap(row[last].Text, room)
		}
		if lines[0] == "" && last > 0 {
			runs = runs[:len(runs)-1]
		}
		for _, line := range lines {
			s.Line(append(runs, Text{row[last].Colour, line})...)
			runs = Row(strings.Repeat(" ", indent))
		}
	}
}

// Flush writes what was printed, after the whole of a last view that the terminal had no room for.
func (s *Screen) Flush() error {
	text := s.buffer.String()
	s.buffer.Reset()
	if s.shown != s.view {
		text, s.shown = s.erase()+s.view+text, s.view
	}
	_, err := io.WriteString(s.out, text)
	return err
}

// Refresh is Flush for a view that replaces the last. In a pipe it appends, and only what has changed.
func (s *Screen) Refresh() error {
	view, before := s.buffer.String(), ""
	s.buffer.Reset()
	if view == s.view {
		return nil
	}
	shown := view
	if s.Terminal {
		before, shown = s.erase(), s.fit(view)
	} else if strings.Count(s.view, "\n") > 1 {
		before = "\n"
	}
	s.view, s.shown = view, shown
	_, err := io.WriteString(s.out, before+shown)
	return err
}

func (s *Screen) erase() string {
	if s.shown == "" {
		return ""
	}
	// From the second column: tmux takes an erasure from the corner for a clear, and keeps the view in its history.
	return fmt.Sprintf("\x1b[%dF\x1b[K\x1b[C\x1b[J\r", s.rows(s.shown))
}

// fit cuts a view to the terminal's height: what scrolls off the top is the most pressing, and cannot be erased.
func (s *Screen) fit(view string) string {
	if s.height == 0 || s.rows(view) < s.height {
		return view
	}
	lines, kept := slices.Collect(strings.Lines(view)), 0
	for room := s.height - 2; s.rows(lines[kept]) <= room; kept++ { // less the note and the cursor
		room -= s.rows(lines[kept])
	}
	return fmt.Sprintf("%s... and %d more lines\n", strings.Join(lines[:kept], ""), len(lines)-kept)
}

var colourCodes = regexp.MustCompile("\x1b\\[[0-9]+m")

// rows counts those that the text takes on the terminal, which folds long lines.
func (s *Screen) rows(text string) (rows int) {
	for line := range strings.Lines(colourCodes.ReplaceAllString(text, "")) {
		rows += 1 + max(utf8.RuneCountInString(strings.TrimSuffix(line, "\n"))-1, 0)/s.Width
	}
	return rows
}

// Write passes on bytes that are meant for a program.
func (s *Screen) Write(data []byte) (int, error) { return s.buffer.Write(data) }

// Counted puts a number before a noun, in the plural if need be.
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

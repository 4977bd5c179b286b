package bench

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Sample is what one run measured. Contenders need not all measure the same things.
type Sample []Figure

// Figure is one measurement, of which less is better.
type Figure struct {
	name   string
	value  float64
	format func(float64) string
}

// Seconds is a figure of wall or CPU time.
func Seconds(name string, d time.Duration) Figure {
	return Figure{name, d.Seconds(), func(seconds float64) string {
		if seconds < 1 {
			return fmt.Sprintf("%.1f ms", seconds*1000)
		}
		return fmt.Sprintf("%.2f s", seconds)
	}}
}

// Bytes is a figure of memory.
func Bytes(name string, n uint64) Figure {
	return Figure{name, float64(n), func(n float64) string { return fmt.Sprintf("%.0f MiB", n/(1<<20)) }}
}

// Count is a figure without a unit.
func Count(name string, n int) Figure {
	return Figure{name, float64(n), func(n float64) string { return fmt.Sprintf("%.0f", n) }}
}

type row struct {
	name, note string
	samples    []Sample
}

func (r row) median(name string) (figure Figure, measured bool) {
	var values []float64
	for _, f := range slices.Concat(r.samples...) {
		if f.name == name {
			figure, values = f, append(values, f.value)
		}
	}
	if len(values) == 0 {
		return figure, false
	}
	slices.Sort(values)
	figure.value = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	return figure, true
}

// table has a line for each figure of each contender, so that it stays narrow however many there are.
func table(rows []row) string {
	var names []string
	for _, r := range rows {
		for _, figure := range slices.Concat(r.samples...) {
			if !slices.Contains(names, figure.name) {
				names = append(names, figure.name)
			}
		}
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, name := range names {
		subject, hasSubject := rows[0].median(name)
		for i, r := range rows {
			figure, measured := r.median(name)
			if !measured {
				continue
			}
			fmt.Fprintf(columns, "  %s\t%s\t%s\t", name, r.name, figure.format(figure.value))
			if i > 0 && hasSubject && figure.value > 0 {
				fmt.Fprintf(columns, "%s: %.3gx this", rows[0].name, subject.value/figure.value)
			}
			fmt.Fprintln(columns)
		}
	}
	_ = columns.Flush() // a Builder cannot fail
	for _, r := range rows {
		if r.note != "" {
			fmt.Fprintf(&text, "  %s: %s\n", r.name, r.note)
		}
	}
	return text.String()
}

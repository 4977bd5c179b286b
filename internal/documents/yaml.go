package documents

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// yamlValues returns a function that gives each document's value in turn, and then io.EOF. A section has several
// documents only if its lines end in something other than a line feed, or it has a directive.
func (r *Reader) yamlValues(s section) func() (any, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(s.text))
	converter := converter{reader: r, values: countValues(s.text), linesBefore: s.linesBefore}
	if hasTagDirective(s.text) {
		return func() (any, error) { return nil, errors.New("the directive %TAG is not supported") }
	}
	return func() (any, error) {
		return parseWithin(converter.values, func() (any, error) {
			var document yaml.Node
			switch err := decoder.Decode(&document); {
			case errors.Is(err, io.EOF):
				return nil, err
			case err != nil && strings.HasPrefix(err.Error(), "yaml: unknown anchor"):
				// This is the one error of the parser that quotes its input.
				return nil, errors.New("an alias has no anchor; quote a value that starts with *")
			case err != nil:
				return nil, s.explain(strings.TrimPrefix(err.Error(), "yaml: "))
			}
			return converter.value(document.Content[0], 0)
		})
	}
}

// hasTagDirective finds what kubectl does not read either. The parser would copy its text into each value that
// refers to it, without bound.
func hasTagDirective(text []byte) bool {
	for {
		before, after, found := bytes.Cut(text, []byte("%TAG"))
		if !found {
			return false
		}
		last, _ := utf8.DecodeLastRune(before)
		startsLine := len(before) == 0 || strings.ContainsRune("\n\r\u0085\u2028\u2029\ufeff", last)
		if startsLine && len(after) > 0 && (after[0] == ' ' || after[0] == '\t') {
			return true
		}
		text = text[len(before)+1:]
	}
}

// explain adds to a syntax error the causes that pasting leaves and an editor hides. The parser often notices them
// a line late, and gives no number for the first line.
func (s section) explain(problem string) error {
	noticed := 1
	if _, err := fmt.Sscanf(problem, "line %d:", &noticed); err == nil || s.linesBefore > 0 {
		problem = fmt.Sprintf("line %d: %s", s.linesBefore+noticed, strings.TrimPrefix(problem, fmt.Sprintf("line %d: ", noticed)))
	}
	number := 0
	for line := range bytes.Lines(s.text) {
		switch number++; {
		case number < noticed-1 || number > noticed+1:
		case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
			return fmt.Errorf("%s; line %d is indented with a tab", problem, s.linesBefore+number)
		case bytes.ContainsRune(line, '\u00a0'):
			return fmt.Errorf("%s; line %d has a no-break space", problem, s.linesBefore+number)
		case bytes.HasPrefix(line, []byte("```")):
			return fmt.Errorf("%s; line %d is a Markdown fence", problem, s.linesBefore+number)
		}
	}
	return errors.New(problem)
}

// converter turns one document into the values of JSON, as kubectl does. The library's own conversion would quote
// the text in its errors, and does not bound the bytes that aliases expand to.
type converter struct {
	reader      *Reader
	values      int
	linesBefore int
	// aliases counts those that are being expanded.
	aliases int
}

// repeat counts what the text has once, and the value again.
func (c *converter) repeat(bytes, values int) error {
	if c.values += values; c.values > MaxDocumentValues {
		return fmt.Errorf("aliases and merges expand to more than %d values", MaxDocumentValues)
	}
	return c.reader.spend(bytes, values)
}

func (c *converter) value(node *yaml.Node, depth int) (any, error) {
	if depth > MaxDepth {
		return nil, c.atLine(node, errTooDeep)
	}
	if c.aliases > 0 {
		const leastEncoded = len(`"",`)
		if err := c.repeat(len(node.Value)+leastEncoded, 1); err != nil {
			return nil, err
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		c.aliases++
		defer func() { c.aliases-- }()
		return c.value(node.Alias, depth)
	case yaml.MappingNode:
		return c.mapping(node, depth)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = c.value(item, depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	default:
		return c.scalar(node)
	}
}

func (c *converter) mapping(node *yaml.Node, depth int) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	for i := 0; i < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		key, err := c.value(keyNode, depth+1)
		if err != nil {
			return nil, err
		}
		value, err := c.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		switch key.(type) {
		case nil, map[string]any, []any:
			return nil, c.atLine(keyNode, errors.New("a key is not text; is this a template that was not rendered?"))
		}
		// Charts repeat labels, and the last one counts. A second kind would silently replace a whole object.
		if depth == 0 && key == "kind" && fields["kind"] != nil {
			return nil, c.atLine(keyNode, errors.New("kind is given twice; put --- between objects"))
		}
		if keyNode.Tag != "!!merge" {
			fields[fmt.Sprint(key)] = value
		} else if err := c.merge(fields, value); err != nil {
			return nil, c.atLine(keyNode, err)
		}
	}
	return fields, nil
}

func (c *converter) merge(fields map[string]any, value any) error {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	for i := len(sources) - 1; i >= 0; i-- {
		source, ok := sources[i].(map[string]any)
		if !ok {
			return errors.New("<< needs a mapping or a list of mappings")
		}
		if err := c.repeat(0, len(source)); err != nil {
			return err
		}
		maps.Copy(fields, source)
	}
	return nil
}

func (c *converter) scalar(node *yaml.Node) (any, error) {
	if node.Style == 0 || node.Tag == "!!bool" {
		// Kubernetes reads YAML 1.1.
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	if node.Tag == "!!null" && node.Style == 0 {
		return nil, nil
	}
	if node.Tag == "!!str" || node.Tag == "!!timestamp" {
		return node.Value, nil
	}
	var value any
	if node.Decode(&value) != nil {
		return nil, c.atLine(node, errors.New("a value does not fit its tag"))
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, c.atLine(node, errors.New("a number is not finite"))
		}
	}
	return value, nil
}

func (c *converter) atLine(node *yaml.Node, err error) error {
	return fmt.Errorf("line %d: %w", c.linesBefore+node.Line, err)
}

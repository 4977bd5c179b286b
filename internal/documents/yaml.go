package documents

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlValues returns a function that gives each document's value in turn, and then io.EOF.
func (r *Reader) yamlValues(text []byte) func() (any, error) {
	input := &meteredReader{text: bytes.NewReader(text)}
	decoder := yaml.NewDecoder(input)
	return func() (any, error) {
		input.delimiters = 0
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil, err
		case input.delimiters > MaxDelimiters:
			return nil, errTooDense
		case err != nil && strings.HasPrefix(err.Error(), "yaml: unknown anchor"):
			// This is the one error of the parser that quotes its input.
			return nil, errors.New("an alias has no anchor; quote a value that starts with *")
		case err != nil:
			return nil, explain(text, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		converter := converter{reader: r, values: input.delimiters}
		return converter.value(document.Content[0], 0)
	}
}

// explain adds to a syntax error the causes that pasting leaves and an editor hides. The parser often notices them
// a line late, and gives no number for the first line.
func explain(text []byte, problem string) error {
	noticed := 1
	_, _ = fmt.Sscanf(problem, "line %d:", &noticed)
	number := 0
	for line := range bytes.Lines(text) {
		switch number++; {
		case number < noticed-1 || number > noticed+1:
		case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
			return fmt.Errorf("%s; line %d is indented with a tab", problem, number)
		case bytes.ContainsRune(line, '\u00a0'):
			return fmt.Errorf("%s; line %d has a no-break space", problem, number)
		case bytes.HasPrefix(line, []byte("```")):
			return fmt.Errorf("%s; line %d is a Markdown fence", problem, number)
		}
	}
	return errors.New(problem)
}

// meteredReader stops the parser in a document that has too many values.
type meteredReader struct {
	text       io.Reader
	delimiters int
}

func (m *meteredReader) Read(buffer []byte) (int, error) {
	n, err := m.text.Read(buffer)
	if m.delimiters += countDelimiters(buffer[:n]); m.delimiters > MaxDelimiters {
		return 0, errTooDense
	}
	return n, err
}

// converter turns one document into the values of JSON, as kubectl does. The library's own conversion would quote
// the text in its errors, and does not bound the bytes that aliases expand to.
type converter struct {
	reader *Reader
	values int
	// aliases counts those that are being expanded.
	aliases int
}

func (c *converter) value(node *yaml.Node, depth int) (any, error) {
	if depth > MaxDepth {
		return nil, atLine(node, errTooDeep)
	}
	if c.aliases > 0 {
		const leastEncoded = len(`"",`)
		if c.values++; c.values > MaxDelimiters {
			return nil, fmt.Errorf("aliases expand to more than %d values", MaxDelimiters)
		}
		if err := c.reader.spend(len(node.Value) + leastEncoded); err != nil {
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
		return scalar(node)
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
			return nil, atLine(keyNode, errors.New("a key is not text; is this a template that was not rendered?"))
		}
		// Charts repeat labels, and the last one counts. A second kind would silently replace a whole object.
		if depth == 0 && key == "kind" && fields["kind"] != nil {
			return nil, atLine(keyNode, errors.New("kind is given twice; put --- between objects"))
		}
		if keyNode.Tag != "!!merge" {
			fields[fmt.Sprint(key)] = value
		} else if !merge(fields, value) {
			return nil, atLine(keyNode, errors.New("<< needs a mapping or a list of mappings"))
		}
	}
	return fields, nil
}

func merge(fields map[string]any, value any) bool {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	for i := len(sources) - 1; i >= 0; i-- {
		source, ok := sources[i].(map[string]any)
		if !ok {
			return false
		}
		maps.Copy(fields, source)
	}
	return true
}

func scalar(node *yaml.Node) (any, error) {
	if node.Style == 0 || node.Tag == "!!bool" {
		// Kubernetes reads YAML 1.1.
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	if node.Tag == "!!str" || node.Tag == "!!timestamp" {
		return node.Value, nil
	}
	var value any
	if node.Decode(&value) != nil {
		return nil, atLine(node, errors.New("a value does not fit its tag"))
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, atLine(node, errors.New("a number is not finite"))
		}
	}
	return value, nil
}

func atLine(node *yaml.Node, err error) error { return fmt.Errorf("line %d: %w", node.Line, err) }

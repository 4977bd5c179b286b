package documents

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// jsonValues returns a function that gives each value of a series in turn, and then io.EOF. It returns nil if the
// text is something else. YAML cannot read such a series, nor every escape in it.
func jsonValues(text []byte) func() (any, error) {
	if trimmed := bytes.TrimSpace(text); !bytes.HasPrefix(trimmed, []byte("{")) && !bytes.HasPrefix(trimmed, []byte("[")) {
		return nil
	}
	start, ends := 0, []int{len(text)}
	if !json.Valid(text) {
		if ends = endsInSeries(text); ends == nil {
			return nil
		}
	}
	return func() (any, error) {
		if len(ends) == 0 {
			return nil, io.EOF
		}
		document := text[start:ends[0]]
		start, ends = ends[0], ends[1:]
		return parseWithin(countValues(document), func() (value any, _ error) {
			if utiljson.Unmarshal(document, &value) != nil {
				return nil, errors.New("a number is out of range") // all that can be wrong with valid JSON
			}
			if nestsDeeper(value, MaxDepth) {
				return nil, errTooDeep
			}
			return value, nil
		})
	}
}

// endsInSeries returns nil unless the text is JSON objects or arrays in a row.
func endsInSeries(text []byte) (ends []int) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	var document json.RawMessage
	for {
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return ends
		} else if err != nil || document[0] != '{' && document[0] != '[' {
			return nil
		}
		ends = append(ends, int(decoder.InputOffset()))
	}
}

func nestsDeeper(value any, limit int) bool {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if nestsDeeper(item, limit-1) {
				return true
			}
		}
	case map[string]any:
		for _, field := range value {
			if nestsDeeper(field, limit-1) {
				return true
			}
		}
	}
	return limit < 0
}

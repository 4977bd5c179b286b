package documents

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// isJSON reports whether the text is a series of JSON values. YAML cannot read such a series, nor every escape in it.
func isJSON(text []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(text))
	var value json.RawMessage
	for {
		if err := decoder.Decode(&value); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// jsonValues returns a function that gives each document's value in turn, and then io.EOF.
func jsonValues(text []byte) func() (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	return func() (any, error) {
		var document json.RawMessage
		if err := decoder.Decode(&document); err != nil {
			return nil, err
		}
		if countDelimiters(document) > MaxDelimiters {
			return nil, errTooDense
		}
		var value any
		if utiljson.Unmarshal(document, &value) != nil {
			return nil, errors.New("a number is out of range") // all that can be wrong with valid JSON
		}
		if nestsDeeper(value, MaxDepth) {
			return nil, errTooDeep
		}
		return value, nil
	}
}

func nestsDeeper(value any, limit int) bool {
	children, _ := value.([]any)
	if fields, ok := value.(map[string]any); ok {
		children = slices.Collect(maps.Values(fields))
	}
	return limit < 0 || slices.ContainsFunc(children, func(child any) bool { return nestsDeeper(child, limit-1) })
}

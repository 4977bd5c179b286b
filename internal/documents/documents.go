// Package documents reads Kubernetes objects from multi-document YAML or JSON, as tools print it and as people
// save it. The text may come from a Secret, so no error quotes any of it.
package documents

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The limits of what is read.
const (
	// MaxBytes bounds all the text that one Reader takes, after gzip and YAML's aliases are expanded.
	MaxBytes = 32 << 20
	// MaxDepth bounds how deeply values nest.
	MaxDepth = 200
	// MaxDelimiters bounds the characters , : - ? [ { in one document. Nearly every value needs one, so this
	// bounds the parser's memory before it is spent. A value that an alias repeats counts as one more.
	MaxDelimiters = 1_000_000
)

var (
	errTooLarge = fmt.Errorf("the manifests are larger than %d MiB once expanded", MaxBytes>>20)
	errTooDeep  = fmt.Errorf("values nest more than %d deep", MaxDepth)
	errTooDense = fmt.Errorf("more than %d values; split it into several documents", MaxDelimiters)
)

// Document is one object, which has an apiVersion and a kind.
type Document struct {
	Object *unstructured.Unstructured
	// Position says where it stands in its text, as in "document 3, items[2]".
	Position string
}

// Reader reads any number of texts under one limit of size. The zero value is ready for use.
type Reader struct {
	spent int
}

// Read yields the objects of one text in order, and stops after an error. It skips empty documents and flattens
// Lists. The text is UTF-8, or UTF-16 with a byte order mark, and may be compressed with gzip.
func (r *Reader) Read(input io.Reader) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		text, err := r.text(input)
		if err != nil {
			yield(Document{}, err)
			return
		}
		next := r.yamlValues(text)
		if isJSON(text) {
			next = jsonValues(text)
		}
		for number := 1; ; number++ {
			value, err := next()
			if errors.Is(err, io.EOF) {
				return
			}
			position := fmt.Sprintf("document %d", number)
			if err != nil {
				yield(Document{}, fmt.Errorf("%s: %w", position, err))
				return
			}
			if !flatten(value, position, yield) {
				return
			}
		}
	}
}

func (r *Reader) spend(bytes int) error {
	if r.spent += bytes; r.spent > MaxBytes {
		return errTooLarge
	}
	return nil
}

func (r *Reader) text(input io.Reader) ([]byte, error) {
	room := int64(MaxBytes-r.spent) + 1
	data, err := io.ReadAll(io.LimitReader(input, room))
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = io.ReadAll(io.LimitReader(unzipped, room))
		}
		if err != nil {
			return nil, fmt.Errorf("decompressing: %w", err)
		}
	}
	if err := r.spend(len(data)); err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("not text in UTF-8, or in UTF-16 with a byte order mark")
	}
	// Files that were joined with cat each keep their mark.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

// flatten yields the objects in a document's value, and reports whether to go on.
func flatten(value any, position string, yield func(Document, error) bool) bool {
	fail := func(problem string) bool {
		yield(Document{}, fmt.Errorf("%s: %s", position, problem))
		return false
	}
	var items []any
	switch value := value.(type) {
	case nil:
	case []any:
		items = value
	case map[string]any:
		object := &unstructured.Unstructured{Object: value}
		switch {
		case len(value) == 0:
		case object.GetKind() == "":
			return fail("kind is missing")
		case object.GetAPIVersion() == "":
			return fail("apiVersion is missing")
		case !isList(object):
			return yield(Document{Object: object, Position: position}, nil)
		default:
			var ok bool
			if items, ok = value["items"].([]any); !ok && value["items"] != nil {
				return fail("items is not a list")
			}
			inheritType(items, object)
		}
	default:
		return fail("not a Kubernetes object")
	}
	for i, item := range items {
		if !flatten(item, fmt.Sprintf("%s, items[%d]", position, i), yield) {
			return false
		}
	}
	return true
}

// isList tells a list from a custom resource such as an AccessList, which has a name.
func isList(object *unstructured.Unstructured) bool {
	_, hasItems := object.Object["items"]
	return object.GetKind() == "List" || strings.HasSuffix(object.GetKind(), "List") && hasItems && object.GetName() == ""
}

// inheritType fills in what the API server leaves out of the items of a typed list.
func inheritType(items []any, list *unstructured.Unstructured) {
	kind := strings.TrimSuffix(list.GetKind(), "List")
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok && kind != "" && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = list.GetAPIVersion(), kind
		}
	}
}

func countDelimiters(text []byte) int {
	count := 0
	for _, delimiter := range []byte(",:-?[{") {
		count += bytes.Count(text, []byte{delimiter})
	}
	return count
}

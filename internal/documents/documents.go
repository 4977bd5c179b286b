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

// Document is one object, which has an apiVersion and a kind.
type Document struct {
	Object *unstructured.Unstructured
	// Position says where it stands in its text, as in "document 3, items[2]".
	Position string
}

// Reader reads any number of texts under one limit of size. The zero value is ready for use.
type Reader struct {
	bytes, values, sections int
}

// Bytes is the size of the text that has been read so far, once expanded.
func (r *Reader) Bytes() int { return r.bytes }

// Read yields the objects of one text in order, and stops after an error. It skips empty documents and flattens
// Lists. The text is UTF-8, or UTF-16 with a byte order mark, and may be compressed with gzip.
func (r *Reader) Read(input io.Reader) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		text, err := r.text(input)
		if err != nil {
			yield(Document{}, err)
			return
		}
		number := 0
		for section := range sections(text) {
			if r.sections++; r.sections > MaxSections {
				yield(Document{}, errTooSplit)
				return
			}
			next := jsonValues(section.body())
			if next == nil {
				next = r.yamlValues(section)
			}
			for value, err := next(); !errors.Is(err, io.EOF); value, err = next() {
				number++
				if err != nil {
					yield(Document{}, fmt.Errorf("%s: %w", position{number}, err))
					return
				}
				if !flatten(value, position{number}, yield) {
					return
				}
			}
		}
	}
}

func (r *Reader) text(input io.Reader) ([]byte, error) {
	room := int64(MaxBytes-r.bytes) + 1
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
	if err := r.spend(len(data), countValues(data)); err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("not text in UTF-8, or in UTF-16 with a byte order mark")
	}
	// Files that were joined with cat each keep their mark.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

// position is a document's number, and then an index in each list on the way to a value.
type position []int

func (p position) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "document %d", p[0])
	for _, index := range p[1:] {
		fmt.Fprintf(&text, ", items[%d]", index)
	}
	return text.String()
}

// flatten yields the objects in a document's value, and reports whether to go on.
func flatten(value any, at position, yield func(Document, error) bool) bool {
	fail := func(problem string) bool {
		yield(Document{}, fmt.Errorf("%s: %s", at, problem))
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
			return yield(Document{Object: object, Position: at.String()}, nil)
		default:
			listed, found := value["items"]
			if !found { // a misspelt field must not pass for an empty list
				return fail("items is missing")
			}
			var ok bool
			if items, ok = listed.([]any); !ok && listed != nil {
				return fail("items is not a list")
			}
			inheritType(items, object)
		}
	default:
		return fail("not a Kubernetes object")
	}
	if len(items) > 0 {
		at = append(at, 0)
	}
	for i, item := range items {
		if at[len(at)-1] = i; !flatten(item, at, yield) {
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

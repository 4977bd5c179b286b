package documents

import (
	"bytes"
	"fmt"
	"sync"
)

// The limits of what is read. Values are counted before they are parsed, as the characters , : - ? [ { #, since
// nearly every value or comment needs one. Each that an alias repeats or a merge copies counts again.
const (
	// MaxBytes bounds all the text that one Reader takes, after gzip and YAML's aliases are expanded.
	MaxBytes = 32 << 20
	// MaxValues bounds the values in all that text, and so the time that it takes.
	MaxValues = 3_000_000
	// MaxSections bounds the lines of --- in it, since each costs a parser though it be empty.
	MaxSections = 100_000
	// MaxDocumentValues bounds the values of one document, and so the parser's memory.
	MaxDocumentValues = 1_000_000
	// MaxDepth bounds how deeply values nest.
	MaxDepth = 200
)

var (
	errTooLarge = fmt.Errorf("the manifests are larger than %d MiB once expanded", MaxBytes>>20)
	errTooMany  = fmt.Errorf("the manifests have more than %d values in all", MaxValues)
	errTooSplit = fmt.Errorf("the manifests have more than %d documents", MaxSections)
	errTooDense = fmt.Errorf("more than %d values; split it into several documents", MaxDocumentValues)
	errTooDeep  = fmt.Errorf("values nest more than %d deep", MaxDepth)
)

func (r *Reader) spend(bytes, values int) error {
	r.bytes, r.values = r.bytes+bytes, r.values+values
	switch {
	case r.bytes > MaxBytes:
		return errTooLarge
	case r.values > MaxValues:
		return errTooMany
	}
	return nil
}

func countValues(text []byte) int {
	count := 0
	for _, mark := range []byte(",:-?[{#") {
		count += bytes.Count(text, []byte{mark})
	}
	return count
}

// denseValues is the count from which a document takes tens of megabytes to parse.
const denseValues = MaxDocumentValues / 10

var denseTurn sync.Mutex

// parseWithin runs the parser of a document with that many values. Dense documents take turns, so that several
// Readers at once need little more memory than one, and the others do not wait for them.
func parseWithin(values int, parse func() (any, error)) (any, error) {
	if values > MaxDocumentValues {
		return nil, errTooDense
	}
	if values > denseValues {
		denseTurn.Lock()
		defer denseTurn.Unlock()
	}
	return parse()
}

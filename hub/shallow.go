package hub

import (
	"io"
	"net/http"
	"strings"
)

// keptDepth is far beyond what any valid hub object nests to, so one that is cut there is still refused.
const keptDepth = 1000

// shallow empties what nests deeper than keptDepth in hub objects as they are read. The API server stores an object
// that is as deep as a JSON decoder goes, and the list or watch event around it would then fail for all of its kind.
type shallow struct{ http.RoundTripper }

func (s shallow) WrappedRoundTripper() http.RoundTripper { return s.RoundTripper }

func (s shallow) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.RoundTripper.RoundTrip(request)
	if err == nil && strings.Contains(request.URL.Path, "/apis/hub.") && strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		response.Body = &shallowJSON{ReadCloser: response.Body}
	}
	return response, err
}

type shallowJSON struct {
	io.ReadCloser
	depth             int
	inString, escaped bool
}

func (j *shallowJSON) Read(buffer []byte) (int, error) {
	n, err := j.ReadCloser.Read(buffer)
	for i, c := range buffer[:n] {
		before := j.depth
		switch {
		case j.escaped:
			j.escaped = false
		case j.inString:
			j.inString, j.escaped = c != '"', c == '\\'
		case c == '"':
			j.inString = true
		case c == '[' || c == '{':
			j.depth++
		case c == ']' || c == '}':
			j.depth--
		}
		if min(before, j.depth) >= keptDepth {
			buffer[i] = ' '
		}
	}
	return n, err
}

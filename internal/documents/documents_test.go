package documents

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

const (
	header = "apiVersion: v1\nkind: ConfigMap\n"
	first  = header + "metadata: {name: a}\ndata:\n  script: |\n    one\n    ---\n    twö\n"
	second = header + "metadata: {name: b}\n"
	clean  = first + "---\n" + second

	firstJSON  = `{"apiVersion":"v1","data":{"script":"one\n---\ntwö\n"},"kind":"ConfigMap","metadata":{"name":"a"}}`
	secondJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
)

func read(reader *Reader, text string) ([]string, error) {
	var objects []string
	for document, err := range reader.Read(strings.NewReader(text)) {
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(document.Object.DeepCopy().Object)
		if err != nil {
			panic(err)
		}
		objects = append(objects, string(encoded))
	}
	return objects, nil
}

func zipped(text string) string {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return buffer.String()
}

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func forms() map[string]string {
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string]string{
		"clean":                  clean,
		"CRLF":                   crlf,
		"BOM":                    "\ufeff" + clean,
		"BOM in each part":       "\ufeff" + first + "\ufeff---\n" + second,
		"UTF-16 from PowerShell": utf16(unicode.LittleEndian, crlf),
		"UTF-16, big-endian":     utf16(unicode.BigEndian, clean),
		"gzip":                   zipped(clean),
		"gzip of UTF-16":         zipped(utf16(unicode.LittleEndian, crlf)),
		"empty documents":        "---\n# Source: a\n---\n---\nnull\n---\n{}\n--- # b\n" + clean + "...\n---\n",
		"a directive":            "%YAML 1.1\n---\n" + first + "...\n%YAML 1.1\n---\n" + second,
		"old Mac line ends":      strings.ReplaceAll(clean, "\n", "\r"),
		"JSON with a comment":    firstJSON + " # a\n--- " + secondJSON,
		"no last newline":        strings.TrimSpace(clean),
		"JSON in a row":          firstJSON + secondJSON,
		"JSON with BOM and tabs": "\ufeff\t" + firstJSON + "\r\n\t" + secondJSON,
		"JSON between dashes":    firstJSON + "\n---\n" + secondJSON,
		"JSON array":             "[" + firstJSON + "," + secondJSON + "]",
		"List":                   `{"apiVersion":"v1","kind":"List","items":[` + firstJSON + "," + secondJSON + "]}",
		"nested and empty Lists": "apiVersion: v1\nkind: List\nitems:\n- " + firstJSON + "\n- {apiVersion: v1, kind: List, items: null}\n---\n" + second,
		"typed list":             first + "---\napiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: b}}]",
		"repeated key":           first + "---\n" + header + "metadata: {name: x, name: b}",
	}
}

func TestEveryFormReadsAlike(t *testing.T) {
	for name, text := range forms() {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(read(&Reader{}, text)).To(Equal([]string{firstJSON, secondJSON}))
		})
	}
}

func TestValuesMeanWhatTheyDoToKubectl(t *testing.T) {
	for _, value := range []string{
		"yes", `"yes"`, "off", "N", "!!str on", "0755", "0o17", "0x1F", "1_000", "1e3", "1.50", "9007199254740993", "1:30", "~", "",
		"2024-01-02", "2024-01-02T03:04:05Z", "!!binary aGk=", "!custom text", "=", "<<", "{1: a, on: b, 1.5: c}", "|-\n  yes",
		"[&a {x: 1, z: 1}, &b {x: 2, w: 2}, {<<: [*a, *b], z: 3}, *a]", "{'<<': 1}",
	} {
		t.Run(value, func(t *testing.T) {
			g := NewWithT(t)
			text := header + "value: " + value
			want, err := yaml.YAMLToJSON([]byte(text))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(read(&Reader{}, text)).To(Equal([]string{string(want)}))
		})
	}
}

func TestAKindThatEndsInListIsAnObject(t *testing.T) {
	const object = `{"apiVersion":"example.com/v1","items":["a"],"kind":"AccessList","metadata":{"name":"a"}}`
	NewWithT(t).Expect(read(&Reader{}, object)).To(Equal([]string{object}))
}

func TestErrorsSayWhereAndQuoteNothing(t *testing.T) {
	for text, want := range map[string]string{
		header + "a:\n\tb: hunter2":                      "document 1: line 4: found character that cannot start any token; line 4 is indented with a tab",
		"a:\u00a0hunter2\n" + header:                     "document 1: line 2: mapping values are not allowed in this context; line 1 has a no-break space",
		"```yaml\n" + header:                             "document 1: found character that cannot start any token; line 1 is a Markdown fence",
		"hunter2":                                        "document 1: not a Kubernetes object",
		"password: hunter2":                              "document 1: kind is missing",
		second + "---\nkind: hunter2":                    "document 2: apiVersion is missing",
		second + "---\na: hunter2: b":                    "document 2: line 5: mapping values are not allowed in this context",
		header + "a: *hunter2":                           "document 1: an alias has no anchor; quote a value that starts with *",
		header + "a: !!int hunter2":                      "document 1: line 3: a value does not fit its tag",
		header + "a: {{ hunter2 }}":                      "document 1: line 3: a key is not text; is this a template that was not rendered?",
		header + "<<: hunter2":                           "document 1: line 3: << needs a mapping or a list of mappings",
		second + "---\n" + header + "a:\n\tb: 1":         "document 2: line 8: found character that cannot start any token; line 8 is indented with a tab",
		second + "---\n" + header + "a: .nan":            "document 2: line 7: a number is not finite",
		second + "--- `hunter2":                          "document 2: line 4: found character that cannot start any token",
		second + "a: &a 1\n---\nb: *a":                   "document 2: an alias has no anchor; quote a value that starts with *",
		"{apiVersion: v1, kind: List, Items: [hunter2]}": "document 1: items is missing",
		"[[{}], [{}, [1]]]":                              "document 1, items[1], items[1], items[0]: not a Kubernetes object",
		header + "a: .inf":                               "document 1: line 3: a number is not finite",
		header + "a: &hunter2 [*hunter2]":                "document 1: line 3: values nest more than 200 deep",
		header + "a: hunter2\xe9":                        "not text in UTF-8, or in UTF-16 with a byte order mark",
		second + second:                                  "document 1: line 5: kind is given twice; put --- between objects",
		`{"a": 2e999}`:                                   "document 1: a number is out of range",
		"{apiVersion: v1, kind: List, items: hunter2}":   "document 1: items is not a list",
		"[" + secondJSON + `, "hunter2"]`:                "document 1, items[1]: not a Kubernetes object",
		zipped(clean)[:40]:                               "decompressing: unexpected EOF",
	} {
		t.Run(want, func(t *testing.T) {
			NewWithT(t).Expect(read(&Reader{}, text)).Error().To(MatchError(want))
		})
	}
}

func TestLimitsBoundMemory(t *testing.T) {
	laughs := header + "l0: &l0 [a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("l%d: &l%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 9))
	}
	megabyte := strings.Repeat("QUJD", 1<<18)
	tags := "%TAG ! " + megabyte + "\n---\n[" + strings.Repeat("!a a,", 1e3) + "]"
	nulls := "[&a [" + strings.Repeat("~,", 1e3) + "]," + strings.Repeat("*a,", 900) + "]\n---\n"
	var keys strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&keys, "k%d,", i)
	}
	for name, test := range map[string]struct {
		text, want string
		mebibytes  uint64
	}{
		"aliases of aliases":     {laughs, "expand to more than", 40},
		"aliases of a long text": {header + "a: &a " + megabyte + "\nb: [" + strings.Repeat("*a,", 1e4) + "]", "larger than 32 MiB", 30},
		"aliases of binary":      {header + "a: &a !!binary " + megabyte + "\nb: [" + strings.Repeat("*a,", 1e4) + "]", "larger than 32 MiB", 100},
		"aliases in each part":   {strings.Repeat(nulls, 100), "values in all", 80},
		"merges of merges":       {strings.Repeat("{<<: ", 150) + "{" + keys.String() + strings.Repeat("}", 151), "expand to more than", 200},
		"a long tag":             {tags, "%TAG is not supported", 10},
		"a long tag after a CR":  {"#\r" + tags, "%TAG is not supported", 10},
		"comments":               {"a:\n" + strings.Repeat("#\n\n", 2e6), "more than 1000000 values", 40},
		"empty documents":        {strings.Repeat("--- {}\n", 5e5), "more than 100000 documents", 60},
		"dashes":                 {strings.Repeat("---\n", 2e6), "values in all", 30},
		"gzip":                   {strings.Repeat(zipped(megabyte), 1000), "larger than 32 MiB", 100},
		"dense YAML":             {"[" + strings.Repeat("a,", 2e6) + "]", "more than 1000000 values", 30},
		"dense JSON":             {"[" + strings.Repeat("{},", 1e6) + "{}]", "more than 1000000 values", 30},
		"many items, deep down":  {strings.Repeat("[", 190) + strings.Repeat("null,", 1e5) + "1" + strings.Repeat("]", 190), "not a Kubernetes object", 20},
		"deep YAML":              {header + "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "more than 200 deep", 1},
		"deep JSON":              {strings.Repeat("[", 300) + strings.Repeat("]", 300), "more than 200 deep", 1},
		"bottomless":             {strings.Repeat("[", 1e5), "exceeded max depth", 20},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			g.Expect(read(&Reader{}, test.text)).Error().To(MatchError(ContainSubstring(test.want)))
			runtime.ReadMemStats(&after)
			g.Expect((after.TotalAlloc-before.TotalAlloc)>>20).To(BeNumerically("<=", 2*test.mebibytes), "MiB allocated in all, with room for the race detector")
		})
	}
}

func TestOnlyDenseDocumentsTakeTurns(t *testing.T) {
	g := NewWithT(t)
	for values, waits := range map[int]bool{denseValues: false, denseValues + 1: true} {
		g.Expect(parseWithin(values, func() (any, error) {
			if !denseTurn.TryLock() {
				return true, nil
			}
			denseTurn.Unlock()
			return false, nil
		})).To(Equal(waits))
	}
}

func TestTheLimitOfSizeSpansTexts(t *testing.T) {
	g := NewWithT(t)
	half := fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","a":"%s"}`, strings.Repeat("x", MaxBytes/2))
	reader := &Reader{}
	g.Expect(read(reader, half)).To(HaveLen(1))
	g.Expect(read(reader, half)).Error().To(MatchError(errTooLarge))
}

func FuzzRead(f *testing.F) {
	for _, text := range forms() {
		f.Add(text)
	}
	f.Add(header + "a: &a {b: !!int 1, hunter2: *hunter2}\n<<: *a")
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		objects, err := read(&Reader{}, text)
		if err != nil {
			g.Expect(err.Error()).NotTo(ContainSubstring("hunter"))
			return
		}
		g.Expect(read(&Reader{}, strings.Join(objects, "\n"))).To(HaveLen(len(objects)))
		g.Expect(read(&Reader{}, strings.Join(objects, "\n---\n"))).To(HaveLen(len(objects)))
	})
}

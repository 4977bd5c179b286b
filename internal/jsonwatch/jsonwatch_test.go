package jsonwatch

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	workv1 "open-cluster-management.io/api/work/v1"
)

const watched = `{"type":"ADDED","object":{"metadata":{"name":"w"},"spec":{"workload":{"manifests":[{"kind":"Pod"}]}}}}
{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}
`

func decodeEvents(text string) (objects []runtime.Object, kinds []watch.EventType, err error) {
	decoder := eventDecoder[workv1.ManifestWork, *workv1.ManifestWork]{stream: json.NewDecoder(strings.NewReader(text))}
	for {
		kind, object, err := decoder.Decode()
		if err != nil {
			return objects, kinds, err
		}
		objects, kinds = append(objects, object), append(kinds, kind)
	}
}

func TestWatchEventsAreWorksOrErrors(t *testing.T) {
	g := NewWithT(t)
	objects, kinds, err := decodeEvents(watched)
	g.Expect(err).To(MatchError(io.EOF))
	g.Expect(kinds).To(Equal([]watch.EventType{watch.Added, watch.Error}))
	g.Expect(objects[0]).To(HaveField("Spec.Workload.Manifests", ConsistOf(HaveField("Raw", BeEquivalentTo(`{"kind":"Pod"}`)))))
	g.Expect(apierrors.FromObject(objects[1])).To(MatchError(apierrors.IsResourceExpired, "IsResourceExpired"))

	for cut := range strings.Index(watched, "\n") {
		objects, _, _ = decodeEvents(watched[:cut])
		g.Expect(objects).To(BeEmpty(), "a stream cut after %d bytes", cut)
	}
}

func FuzzWatchEvents(f *testing.F) {
	f.Add(watched)
	f.Fuzz(func(t *testing.T, text string) {
		objects, _, _ := decodeEvents(text)
		NewWithT(t).Expect(objects).NotTo(ContainElement(BeNil()))
	})
}

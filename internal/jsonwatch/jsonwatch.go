// Package jsonwatch follows a resource whose objects all have one Go type. Each write to a work comes back whole by
// the watch, and client-go, which has to find out the type first, scans every event five times as often.
package jsonwatch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// pointerTo is the pointer type by which a T is an API object.
type pointerTo[T any] interface {
	*T
	runtime.Object
}

// New lists and watches the objects that narrow selects.
func New[T any, P pointerTo[T]](client rest.Interface, resource, namespace string, narrow func(*metav1.ListOptions)) *cache.ListWatch {
	source := cache.NewFilteredListWatchFromClient(client, resource, namespace, narrow)
	source.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		narrow(&options)
		options.Watch = true
		body, err := client.Get().Namespace(namespace).Resource(resource).VersionedParams(&options, metav1.ParameterCodec).Stream(ctx)
		if err != nil {
			return nil, err
		}
		reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
		return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), eventDecoder[T, P]{body, json.NewDecoder(body)}, reporter), nil
	}
	return source
}

type eventDecoder[T any, P pointerTo[T]] struct {
	body   io.Closer
	stream *json.Decoder
}

// Decode implements watch.Decoder. The API server sends an event's type before its object.
func (d eventDecoder[T, P]) Decode() (kind watch.EventType, object runtime.Object, err error) {
	if err := d.expect(json.Delim('{'), "type"); err != nil {
		return "", nil, err
	}
	if err := d.stream.Decode(&kind); err != nil {
		return "", nil, err
	}
	if err := d.expect("object"); err != nil {
		return "", nil, err
	}
	if object = P(new(T)); kind == watch.Error {
		object = &metav1.Status{}
	}
	if err := d.stream.Decode(object); err != nil {
		return "", nil, err
	}
	return kind, object, d.expect(json.Delim('}'))
}

func (d eventDecoder[T, P]) expect(tokens ...json.Token) error {
	for _, want := range tokens {
		if got, err := d.stream.Token(); err != nil {
			return err
		} else if got != want {
			return fmt.Errorf("a watch event lacks its %v", want)
		}
	}
	return nil
}

// Close implements watch.Decoder.
func (d eventDecoder[T, P]) Close() { _ = d.body.Close() }

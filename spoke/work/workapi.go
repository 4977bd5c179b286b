package work

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/spoke/work/target"
)

// newWorkClient returns a client for OCM's work API, on the hub or on the spoke.
func newWorkClient(config *rest.Config, httpClient *http.Client) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(workv1.Install(scheme), metav1.AddMetaToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath = "/apis"
	config.ContentConfig = rest.ContentConfig{
		GroupVersion: new(schema.GroupVersion(workv1.GroupVersion)), ContentType: runtime.ContentTypeJSON,
		NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	return rest.RESTClientForConfigAndClient(config, httpClient)
}

// statusUpdate is the body of an update of the status alone. The server would drop a spec, but only after parsing
// it, and for a patch it would have to encode and parse the whole object.
func statusUpdate(kind string, object metav1.ObjectMeta, status any) map[string]any {
	return map[string]any{"apiVersion": workv1.GroupVersion.String(), "kind": kind, "metadata": object, "status": status}
}

// mergeIfUnchanged is a merge patch of one field of metadata, which fails with a conflict if the object has changed.
func mergeIfUnchanged(object metav1.Object, field string, value any) map[string]any {
	return map[string]any{"metadata": map[string]any{"resourceVersion": object.GetResourceVersion(), field: value}}
}

// submit sends a write and returns the metadata of the reply. The caller knows the rest, having just sent it.
func submit(ctx context.Context, request *rest.Request, content any) (metav1.ObjectMeta, error) {
	var reply metav1.PartialObjectMetadata
	body, err := json.Marshal(content)
	if err != nil {
		return reply.ObjectMeta, err
	}
	ctx, cancel := target.Quiet(ctx)
	defer cancel()
	// The content comes from the API's own types, so a search for unknown fields would be a second parse for nothing.
	err = request.Param("fieldManager", markManager).Param("fieldValidation", metav1.FieldValidationIgnore).
		SetHeader("Accept", target.AcceptMetadata).Body(body).Do(ctx).Into(&reply)
	return reply.ObjectMeta, err
}

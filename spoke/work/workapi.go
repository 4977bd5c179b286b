package work

import (
	"context"
	"encoding/json"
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
	if err := workv1.Install(scheme); err != nil {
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

// step is one step of a JSON patch.
type step struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// setIfUnchanged is a JSON patch that sets one value, and fails with a conflict if the object has changed.
func setIfUnchanged(object metav1.Object, path string, value any) []step {
	return []step{{"replace", "/metadata/resourceVersion", object.GetResourceVersion()}, {"add", path, value}}
}

// mergeIfUnchanged is a merge patch of one field of metadata, which costs the server less than a JSON patch.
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
	result := request.Param("fieldManager", markManager).SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Body(body).Do(ctx)
	if err := result.Error(); err != nil {
		return reply.ObjectMeta, err
	}
	raw, _ := result.Raw()
	err = json.Unmarshal(raw, &reply)
	return reply.ObjectMeta, err
}

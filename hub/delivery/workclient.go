package delivery

import (
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/internal/jsonwatch"
)

// The hub writes works, and clears a status that is about an earlier cluster of the same name.
// +kubebuilder:rbac:groups=work.open-cluster-management.io,resources=manifestworks,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups=work.open-cluster-management.io,resources=manifestworks/status,verbs=patch

// workStatus is a ManifestWork as the hub reads it. Without a field for the spec, the decoder skips it.
type workStatus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Status spokeStatus `json:"status"`
}

// spokeStatus always decodes. The CRD admits times and numbers that Go's types do not, and one spoke that wrote
// such a thing would fail the list of the whole fleet's works.
type spokeStatus struct {
	workv1.ManifestWorkStatus
	unreadable error
}

func (s *spokeStatus) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &s.ManifestWorkStatus); err != nil {
		*s = spokeStatus{unreadable: err}
	}
	return nil
}

func (w *workStatus) DeepCopyObject() runtime.Object {
	clone := &workStatus{TypeMeta: w.TypeMeta, Status: spokeStatus{*w.Status.DeepCopy(), w.Status.unreadable}}
	w.DeepCopyInto(&clone.ObjectMeta)
	return clone
}

type workStatusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []workStatus `json:"items"`
}

func (l *workStatusList) DeepCopyObject() runtime.Object {
	list := &workStatusList{TypeMeta: l.TypeMeta, Items: make([]workStatus, len(l.Items))}
	l.DeepCopyInto(&list.ListMeta)
	for i := range l.Items {
		list.Items[i] = *l.Items[i].DeepCopyObject().(*workStatus)
	}
	return list
}

// workSpec is a ManifestWork as the hub writes it, with a spec that was encoded once for the whole fleet.
type workSpec struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec json.RawMessage `json:"spec"`
}

// workClient never decodes the answer to a write: the watch brings the same object.
type workClient struct{ rest rest.Interface }

const (
	workResource = "manifestworks"
	shortAnswer  = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
)

var workAPI = schema.GroupVersion(workv1.GroupVersion)

func newWorkClient(config *rest.Config, httpClient *http.Client) (workClient, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(workAPI.WithKind("ManifestWork"), &workStatus{})
	scheme.AddKnownTypeWithName(workAPI.WithKind("ManifestWorkList"), &workStatusList{})
	metav1.AddToGroupVersion(scheme, workAPI)

	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.ContentType = "/apis", &workAPI, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientForConfigAndClient(config, httpClient)
	return workClient{client}, err
}

func (c workClient) listWatch(selector string) *toolscache.ListWatch {
	return jsonwatch.New[workStatus](c.rest, workResource, metav1.NamespaceAll, func(options *metav1.ListOptions) {
		options.LabelSelector = selector
	})
}

func (c workClient) list(ctx context.Context, selector string) ([]workStatus, error) {
	list := &workStatusList{}
	err := c.rest.Get().Resource(workResource).Param("labelSelector", selector).Do(ctx).Into(list)
	return list.Items, err
}

func (c workClient) get(ctx context.Context, namespace, name string) (*workStatus, error) {
	work := &workStatus{}
	return work, c.rest.Get().Namespace(namespace).Resource(workResource).Name(name).Do(ctx).Into(work)
}

// put creates a work, or replaces the version of it that work names.
func (c workClient) put(ctx context.Context, work *workSpec) error {
	work.TypeMeta = metav1.TypeMeta{APIVersion: workAPI.String(), Kind: "ManifestWork"}
	request := c.rest.Post()
	if work.ResourceVersion != "" {
		request = c.rest.Put().Name(work.Name)
	}
	// Checking for duplicate fields would make the server parse each work a second time.
	return send(ctx, request.Namespace(work.Namespace).Param("fieldValidation", metav1.FieldValidationIgnore), work)
}

func (c workClient) patch(ctx context.Context, work *Work, patch map[string]any, subresource ...string) error {
	return send(ctx, c.rest.Patch(types.MergePatchType).Namespace(work.Namespace).Name(work.Name).SubResource(subresource...), patch)
}

func (c workClient) delete(ctx context.Context, work *Work) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &work.UID}}
	return send(ctx, c.rest.Delete().Namespace(work.Namespace).Name(work.Name), options)
}

func send(ctx context.Context, request *rest.Request, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return request.Resource(workResource).SetHeader("Accept", shortAnswer).Body(encoded).Do(ctx).Error()
}

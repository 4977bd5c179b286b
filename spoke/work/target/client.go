// Package target talks to the cluster that works are applied to, about objects of any kind. It asks for
// metadata alone, as protobuf, wherever that will do.
package target

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/transport"
	workv1 "open-cluster-management.io/api/work/v1"
)

// RequestTimeout outlasts one admission webhook, which may take 30 s to fail.
const RequestTimeout = 35 * time.Second

// AcceptMetadata is the Accept header that asks for an object's metadata alone.
const AcceptMetadata = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1," +
	"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

// ID names an object whatever its API version.
type ID = workv1.ResourceIdentifier

// Ref addresses an object.
type Ref struct {
	ID
	Version string
}

// GVR is the resource that holds the object.
func (r Ref) GVR() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Resource}
}

// Reply is an object as the server returned it.
type Reply struct {
	metav1.PartialObjectMetadata
	// Body is the whole object, if the client was asked for it.
	Body map[string]any
}

// Client is a value: its With methods return changed copies.
type Client struct {
	rest     rest.Interface
	metadata metadata.Interface
	user     string
	body     bool
}

// NewClient returns a client that acts as the agent, and asks for metadata.
func NewClient(config *rest.Config, httpClient *http.Client) (Client, error) {
	config = metadata.ConfigFor(config)
	config.GroupVersion = &schema.GroupVersion{}
	config.WarningHandlerWithContext = rest.NoWarnings{} // a warning may quote a Secret
	restClient, err := rest.RESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return Client{}, err
	}
	metadataClient, err := metadata.NewForConfigAndClient(config, httpClient)
	return Client{rest: restClient, metadata: metadataClient}, err
}

// WithUser acts as another user, or as the agent if the name is empty.
func (c Client) WithUser(name string) Client { c.user = name; return c }

// WithBody says whether replies hold the whole object.
func (c Client) WithBody(body bool) Client { c.body = body; return c }

// Get reads an object.
func (c Client) Get(ctx context.Context, ref Ref) (*Reply, error) {
	return c.do(ctx, c.request(http.MethodGet, ref).Name(ref.Name), "", nil)
}

// Create creates an object.
func (c Client) Create(ctx context.Context, ref Ref, object any, options metav1.CreateOptions) (*Reply, error) {
	return c.do(ctx, withOptions(c.request(http.MethodPost, ref), &options), runtime.ContentTypeJSON, object)
}

// Patch changes an object, or with types.ApplyPatchType applies it.
func (c Client) Patch(ctx context.Context, ref Ref, kind types.PatchType, patch any, options metav1.PatchOptions) (*Reply, error) {
	return c.do(ctx, withOptions(c.request(http.MethodPatch, ref).Name(ref.Name), &options), string(kind), patch)
}

// Delete deletes an object if it is still exactly the one that the caller judged.
func (c Client) Delete(ctx context.Context, ref Ref, uid types.UID, version string) error {
	background := metav1.DeletePropagationBackground
	options := metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		PropagationPolicy: &background, Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version},
	}
	request := c.request(http.MethodDelete, ref).Name(ref.Name).SetHeader("Accept", runtime.ContentTypeJSON)
	return send(ctx, request, runtime.ContentTypeJSON, options).Error()
}

// Selection picks objects of one resource. Its zero fields pick everything.
type Selection struct {
	Resource                  schema.GroupVersionResource
	Namespace, Labels, Fields string
}

// Narrow makes list options pick the selection's labels and fields.
func (s Selection) Narrow(options *metav1.ListOptions) {
	options.LabelSelector, options.FieldSelector = s.Labels, s.Fields
}

// Metadata lists and watches a selection as the agent.
func (c Client) Metadata(selection Selection) *cache.ListWatch {
	objects := c.metadata.Resource(selection.Resource).Namespace(selection.Namespace)
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			selection.Narrow(&options)
			return objects.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			selection.Narrow(&options)
			return objects.Watch(ctx, options)
		},
	}
}

func (c Client) request(verb string, ref Ref) *rest.Request {
	root := "/apis"
	if ref.Group == "" {
		root = "/api"
	}
	request := c.rest.Verb(verb).AbsPath(root, ref.Group, ref.Version).
		NamespaceIfScoped(ref.Namespace, ref.Namespace != "").Resource(ref.Resource)
	if c.user != "" {
		request.SetHeader(transport.ImpersonateUserHeader, c.user)
	}
	if c.body {
		return request.SetHeader("Accept", runtime.ContentTypeJSON)
	}
	return request.SetHeader("Accept", AcceptMetadata)
}

func withOptions(request *rest.Request, options runtime.Object) *rest.Request {
	return request.SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (c Client) do(ctx context.Context, request *rest.Request, contentType string, content any) (*Reply, error) {
	result, reply := send(ctx, request, contentType, content), &Reply{}
	if err := result.Error(); err != nil {
		return nil, err
	}
	if !c.body {
		return reply, result.Into(&reply.PartialObjectMetadata)
	}
	raw, _ := result.Raw()
	if err := utiljson.Unmarshal(raw, &reply.PartialObjectMetadata); err != nil {
		return nil, err
	}
	return reply, utiljson.Unmarshal(raw, &reply.Body)
}

func send(ctx context.Context, request *rest.Request, contentType string, content any) rest.Result {
	if content != nil {
		encoded, _ := json.Marshal(content) // callers pass only what came from JSON or from API types
		request.SetHeader("Content-Type", contentType).Body(encoded)
	}
	ctx, cancel := Quiet(ctx)
	defer cancel()
	return request.Do(ctx)
}

// Quiet returns the context for one request. It takes the logger away, because at high verbosity the
// Kubernetes client logs bodies, and so Secrets.
func Quiet(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(logr.NewContext(ctx, logr.Discard()), RequestTimeout)
}

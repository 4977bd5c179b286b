package target

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// ErrNotServed says that the server answered, and has no such kind.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// missFor is how long an answer stands for a kind that it lacks: long enough for the manifests of one pass.
const missFor = 40 * time.Millisecond

// Resource is a kind as the server serves it.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// Catalog finds resources. Unlike a RESTMapper it reads only the API versions that are used, and can forget
// one whose CRD has changed.
type Catalog struct {
	discovery *discovery.DiscoveryClient

	mu    sync.Mutex
	pages map[schema.GroupVersion]*page
}

// page has a lock of its own, so that a hanging aggregated server holds up only its own kinds.
type page struct {
	sync.Mutex
	resources []Resource
	err       error
	read      time.Time
}

// NewCatalog returns an empty catalog.
func NewCatalog(client *discovery.DiscoveryClient) *Catalog {
	return &Catalog{discovery: client, pages: map[schema.GroupVersion]*page{}}
}

// ForKind finds the resource of a kind.
func (c *Catalog) ForKind(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	return c.find(ctx, kind.GroupVersion(), func(r Resource) bool { return r.Kind == kind.Kind })
}

// ForResource finds a resource at the version given or, if that is no longer served, at any other.
func (c *Catalog) ForResource(ctx context.Context, resource schema.GroupVersionResource) (Resource, error) {
	named := func(r Resource) bool { return r.Resource == resource.Resource }
	found, err := c.find(ctx, resource.GroupVersion(), named)
	if !errors.Is(err, ErrNotServed) {
		return found, err
	}
	groups, err := c.discovery.ServerGroupsWithContext(ctx)
	if err != nil {
		return Resource{}, err
	}
	for _, group := range groups.Groups {
		if group.Name != resource.Group {
			continue
		}
		for _, version := range group.Versions {
			found, err := c.find(ctx, schema.GroupVersion{Group: group.Name, Version: version.Version}, named)
			if !errors.Is(err, ErrNotServed) {
				return found, err
			}
		}
	}
	return Resource{}, ErrNotServed
}

// Forget drops what is known of an API version.
func (c *Catalog) Forget(version schema.GroupVersion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pages, version)
}

func (c *Catalog) find(ctx context.Context, version schema.GroupVersion, matches func(Resource) bool) (Resource, error) {
	c.mu.Lock()
	p := c.pages[version]
	if p == nil {
		p = &page{}
		c.pages[version] = p
	}
	c.mu.Unlock()

	p.Lock()
	defer p.Unlock()
	for fresh := time.Since(p.read) < missFor; ; fresh = true {
		for _, resource := range p.resources {
			if matches(resource) {
				return resource, nil
			}
		}
		if fresh {
			return Resource{}, p.err
		}
		c.read(ctx, version, p)
	}
}

func (c *Catalog) read(ctx context.Context, version schema.GroupVersion, p *page) {
	list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, version.String())
	p.read, p.err = time.Now(), ErrNotServed
	if err != nil {
		if !apierrors.IsNotFound(err) {
			p.err = fmt.Errorf("discovering %s: %w", version, err)
		}
		return
	}
	p.resources = nil
	for _, resource := range list.APIResources {
		if !strings.Contains(resource.Name, "/") {
			p.resources = append(p.resources, Resource{version.WithResource(resource.Name), resource.Kind, resource.Namespaced})
		}
	}
}

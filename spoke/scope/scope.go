// Package scope gives a controller a cache of its own, since the others need other objects of the same types.
package scope

import (
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// New adds to a manager a view of its cluster whose client reads its own writes. It shares all but the cache.
func New(mgr manager.Manager, objects map[client.Object]cache.ByObject) (cluster.Cluster, error) {
	view, err := cluster.New(mgr.GetConfig(), func(o *cluster.Options) {
		o.Scheme, o.HTTPClient = mgr.GetScheme(), mgr.GetHTTPClient()
		o.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mgr.GetRESTMapper(), nil }
		o.Client.Cache = &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}
		o.Cache.DefaultTransform, o.Cache.ByObject = cache.TransformStripManagedFields(), objects
	})
	if err != nil {
		return nil, err
	}
	return view, mgr.Add(view)
}

package images

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	corev1 "k8s.io/api/core/v1"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	"muster.dev/muster/hub/kind"
)

// LookUp reports whether the registry has an image for an architecture, or for any if that is empty. dockerConfig
// is the .dockerconfigjson of a pull Secret, or nil. Only the registry's own word counts as absence: all else is an
// error, a *kind.Problem.
func LookUp(ctx context.Context, image, architecture string, options kmmv1.TLS, dockerConfig []byte) (bool, error) {
	repository, err := openRepository(image, options, dockerConfig)
	if err != nil {
		return false, err
	}
	found, err := repository.find(ctx, repository.image)
	if found == nil {
		return false, err
	}
	return repository.serves(found, architecture)
}

// repository is an image's repository, and the way to reach it.
type repository struct {
	image     name.Reference
	auth      authn.Authenticator
	transport http.RoundTripper
}

func openRepository(image string, options kmmv1.TLS, dockerConfig []byte) (*repository, error) {
	var parsing []name.Option
	r := &repository{transport: remote.DefaultTransport}
	if options.InsecureSkipTLSVerify {
		r.transport = unverifiedTransport
	}
	if options.Insecure {
		parsing = append(parsing, name.Insecure)
	} else {
		r.transport = httpsOnly{r.transport}
	}
	var err error
	if r.image, err = name.ParseReference(image, parsing...); err != nil {
		return nil, kind.Degraded("InvalidImage", "%q is not an image reference", image)
	}
	r.auth, err = credentialsFor(r.image.Context(), dockerConfig)
	return r, err
}

var unverifiedTransport = func() http.RoundTripper {
	unverified := remote.DefaultTransport.(*http.Transport).Clone()
	unverified.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	return unverified
}()

// httpsOnly stops the library from sending credentials in the clear, as it would to any private address.
type httpsOnly struct{ http.RoundTripper }

func (t httpsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return nil, errors.New("plain HTTP needs insecure: true in the registry's TLS settings")
	}
	return t.RoundTripper.RoundTrip(request)
}

// credentialsFor picks the entry whose host and path are the longest prefix of the repository.
func credentialsFor(repository name.Repository, dockerConfig []byte) (authn.Authenticator, error) {
	if dockerConfig == nil {
		return authn.Anonymous, nil
	}
	var config struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	if json.Unmarshal(dockerConfig, &config) != nil { // its error could quote the Secret
		return nil, kind.Degraded(reasonInputInvalid, "imageRepoSecret: %s is not a valid Docker configuration", corev1.DockerConfigJsonKey)
	}
	chosen, longest := authn.Anonymous, 0
	for _, server := range slices.Sorted(maps.Keys(config.Auths)) {
		host, path, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
		if path = strings.Trim(path, "/"); path == "v1" || path == "v2" { // an API's version, as docker login writes it
			path = ""
		}
		if host == "docker.io" {
			host = name.DefaultRegistry
		}
		scope := strings.TrimSuffix(host+"/"+path, "/") + "/"
		if strings.HasPrefix(repository.Name()+"/", scope) && len(scope) > longest {
			chosen, longest = authn.FromConfig(config.Auths[server]), len(scope)
		}
	}
	return chosen, nil
}

func (r *repository) tag(tag string) name.Tag { return r.image.Context().Tag(tag) }

func (r *repository) options(ctx context.Context, more ...remote.Option) []remote.Option {
	return append(more, remote.WithContext(ctx), remote.WithAuth(r.auth), remote.WithTransport(r.transport))
}

// find returns nil if the registry says that it has no such manifest. What is read through the result later is
// read under the same context.
func (r *repository) find(ctx context.Context, reference name.Reference) (*remote.Descriptor, error) {
	found, err := remote.Get(reference, r.options(ctx)...)
	// A 404 from anywhere else is a wrong address or a broken token service.
	if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusNotFound &&
		refusal.Request != nil && strings.Contains(refusal.Request.URL.Path, "/manifests/") {
		return nil, nil
	}
	return found, r.explain(err)
}

// forArchitecture returns nil if what was found has no image for the architecture. An empty one takes any.
func (r *repository) forArchitecture(found *remote.Descriptor, architecture string) (v1.Image, error) {
	if !found.MediaType.IsIndex() {
		image, err := found.Image()
		if err != nil {
			return nil, r.explain(err)
		}
		config, err := image.ConfigFile()
		if err != nil || architecture != "" && config.Architecture != "" && config.Architecture != architecture {
			return nil, r.explain(err)
		}
		return image, nil
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, r.explain(err)
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, r.explain(err)
	}
	for _, child := range manifest.Manifests {
		if child.Platform == nil || child.Platform.Satisfies(v1.Platform{OS: "linux", Architecture: architecture}) {
			image, err := index.Image(child.Digest)
			return image, r.explain(err)
		}
	}
	return nil, nil
}

func (r *repository) serves(found *remote.Descriptor, architecture string) (bool, error) {
	if found == nil || architecture == "" {
		return found != nil, nil
	}
	image, err := r.forArchitecture(found, architecture)
	return image != nil, err
}

// The reasons of failures that may pass with no change on the hub.
const (
	reasonUnauthorized  = "RegistryUnauthorized"
	reasonRegistryError = "RegistryError"
)

func (r *repository) explain(err error) error {
	if err == nil {
		return nil
	}
	refusal, ok := errors.AsType[*transport.Error](err)
	if !ok || refusal.StatusCode != http.StatusUnauthorized && refusal.StatusCode != http.StatusForbidden {
		return kind.Degraded(reasonRegistryError, "%s: %v", r.image, err)
	}
	cause := "refused the credentials in imageRepoSecret"
	if r.auth == authn.Anonymous {
		cause = "wants credentials, and imageRepoSecret has none for it"
	}
	// The registry's own text is left out: some repeat what they were sent.
	return kind.Degraded(reasonUnauthorized, "%s: the registry %s (%s on %s)", r.image, cause, http.StatusText(refusal.StatusCode), operation(refusal))
}

func operation(refusal *transport.Error) string {
	if request := refusal.Request; request != nil && request.Method != http.MethodGet && request.Method != http.MethodHead {
		return "push"
	}
	return "pull"
}

// pin returns an image's repository, as it was written, with a digest in place of its tag.
func pin(image string, digest v1.Hash) string {
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		image = image[:colon]
	}
	return fmt.Sprintf("%s@%s", image, digest)
}

// Package images provides the images of modules that have a build or sign section: once for each distinct image,
// however many clusters need it.
package images

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
)

// Source answers from memory, and never blocks.
type Source interface {
	// Reference returns the image to ship, or a *kind.Problem while there is none.
	Reference(*Request) (string, error)
	// Subscribe registers the function to call with a module's name when it is to ask again.
	Subscribe(changed func(module string))
}

// defaultArchitecture is what is built for a kernel whose architecture nothing tells.
const defaultArchitecture = "amd64"

// Request is one module's need of one image. It does not change once made.
type Request struct {
	kmmv1.Resolved
	module      string
	repoSecret  string
	trigger     string
	tolerations []corev1.Toleration
	// architecture is empty when unknown, and then any image that exists will do.
	architecture string

	// id names what is to be made, in the Job's name and in the registry. Requests that share it share a build.
	id string
	// recipe is the same for requests that would run the same Job, and key for requests that are equal.
	recipe, key string
}

// NewRequest describes the image of one module for one kernel. The architecture is empty if it is unknown.
func NewRequest(module string, spec *kmmv1.ModuleSpec, resolved *kmmv1.Resolved, architecture string) *Request {
	r := &Request{Resolved: *resolved, module: module, tolerations: spec.Tolerations, architecture: architecture}
	if spec.ImageRepoSecret != nil {
		r.repoSecret = spec.ImageRepoSecret.Name
	}
	if trigger := spec.ImageRebuildTriggerGeneration; trigger != nil {
		r.trigger = strconv.Itoa(*trigger)
	}
	r.id = hash(r.Image, r.buildArchitecture(), r.trigger)
	r.recipe = hash(r.id, r.Kernel, r.Variables, r.Build, r.Sign != nil, r.RegistryTLS, r.repoSecret, r.tolerations)
	r.key = hash(r.recipe, r.Sign, architecture)
	return r
}

func (r *Request) buildArchitecture() string { return cmp.Or(r.architecture, defaultArchitecture) }

// ownTag holds what Muster made. It keeps the digest from the registry's garbage collection when the image's own
// tag moves on, and tells a hub that has lost its records that the image is one to pin.
func (r *Request) ownTag() string { return "muster-" + r.id }

// buildTag is where the Job pushes. What is still to be signed must not pass for the finished image.
func (r *Request) buildTag() string {
	if r.Sign != nil {
		return r.ownTag() + "-unsigned"
	}
	return r.ownTag()
}

// buildSecrets names the Secrets that the Job mounts.
func (r *Request) buildSecrets() []string {
	var names []string
	if r.Build != nil {
		for _, secret := range r.Build.Secrets {
			names = append(names, secret.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// reads reports whether the request depends on a Secret or ConfigMap of that name.
func (r *Request) reads(name string) bool {
	return name == r.repoSecret || slices.Contains(r.buildSecrets(), name) ||
		r.Build != nil && name == r.Build.DockerfileConfigMap.Name ||
		r.Sign != nil && (name == r.Sign.KeySecret.Name || name == r.Sign.CertSecret.Name)
}

// ArchitectureOf returns the architecture that a kernel release names, as Go spells it, or "" if it names none.
func ArchitectureOf(release string) string {
	for _, names := range [][2]string{
		{"x86_64", "amd64"}, {"amd64", "amd64"}, {"aarch64", "arm64"}, {"arm64", "arm64"},
		{"ppc64le", "ppc64le"}, {"powerpc64le", "ppc64le"}, {"s390x", "s390x"}, {"riscv64", "riscv64"},
	} {
		if strings.Contains(release, names[0]) {
			return names[1]
		}
	}
	return ""
}

func hash(values ...any) string {
	sum := sha256.New()
	utilruntime.Must(json.NewEncoder(sum).Encode(values)) // plain data, which always encodes
	return hex.EncodeToString(sum.Sum(nil)[:10])
}

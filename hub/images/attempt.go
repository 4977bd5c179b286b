package images

import (
	"context"
	"errors"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"muster.dev/muster/hub/kind"
)

const (
	// lookUpTimeout bounds a few small requests to a registry, and signTimeout the copying of a whole image.
	lookUpTimeout = 30 * time.Second
	signTimeout   = 15 * time.Minute
)

// attempt takes one request as far as it can go without waiting for a Job. It starts from what the registry and
// the hub hold, so it may be cut short anywhere.
type attempt struct {
	*Service
	*Request
	// owner is the ManagedClusterModule.
	owner client.Object

	job *batchv1.Job
	// secrets are those that this request's Job mounts, as they were when it was last compared with them.
	secrets    []*corev1.Secret
	repository *repository
	// own is what Muster made, if it has.
	own *remote.Descriptor
	// usable is set when the image's tag exists and will do. writable is set when Muster may set that tag.
	usable, writable bool
}

// run returns the reference to ship.
func (a *attempt) run(ctx context.Context) (_ string, err error) {
	if a.Build != nil {
		if a.job, err = a.currentJob(ctx); err != nil {
			return "", err
		}
		if a.job != nil && condition(a.job, batchv1.JobComplete) == nil {
			return "", a.progress(ctx, a.job)
		}
	}
	if err := a.survey(ctx); err != nil {
		return "", err
	}
	if a.own == nil {
		if a.usable && a.job == nil {
			return a.Image, nil
		}
		if err := a.make(ctx); err != nil {
			return "", err
		}
	}
	if a.writable {
		ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
		defer cancel()
		if err := remote.Put(a.repository.image, a.own, a.repository.options(ctx)...); err != nil {
			return "", a.repository.explain(err)
		}
	}
	return pin(a.Image, a.own.Digest), nil
}

// survey sees what the registry has.
func (a *attempt) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	dockerConfig, err := a.dockerConfig(ctx)
	if err != nil {
		return err
	}
	if a.repository, err = openRepository(a.Image, a.RegistryTLS, dockerConfig); err != nil {
		return err
	}
	tagged, err := a.repository.find(ctx, a.repository.image)
	if err != nil {
		return err
	}
	serves, err := a.repository.serves(tagged, a.architecture)
	if err != nil {
		return err
	}
	if _, byDigest := a.repository.image.(name.Digest); byDigest {
		if a.usable = serves; !serves {
			return kind.Degraded("InvalidImage", "%s does not exist, and no build can give a digest that was chosen beforehand", a.Image)
		}
		return nil
	}
	rebuild, err := a.rebuilds(ctx, a.Request)
	if err != nil {
		return err
	}
	a.usable = serves && !rebuild
	// A tag that serves other architectures is theirs.
	a.writable = tagged == nil || rebuild && serves && !tagged.MediaType.IsIndex()
	a.own, err = a.repository.find(ctx, a.repository.tag(a.ownTag()))
	return err
}

// make sets own, or says what it is waiting for.
func (a *attempt) make(ctx context.Context) error {
	signer, err := a.signer(ctx) // before a build that could take an hour
	if err != nil {
		return err
	}
	built := a.repository.tag(a.buildTag())
	switch {
	case a.Build == nil && a.Sign.UnsignedImage == "":
		return kind.Degraded(reasonInputInvalid, "%s does not exist, and sign needs either a build or an unsignedImage", a.Image)
	case a.Build == nil:
		dockerConfig, err := a.dockerConfig(ctx)
		if err != nil {
			return err
		}
		source, err := openRepository(a.Sign.UnsignedImage, a.Sign.UnsignedImageRegistryTLS, dockerConfig)
		if err != nil {
			return err
		}
		return a.sign(ctx, signer, source, source.image)
	case a.job == nil:
		return a.startJob(ctx, built.Name())
	case a.job.Annotations[recipeAnnotation] != a.recipe:
		return kind.Waiting(reasonBuilding, "%s", a.describe(a.job, "has run for another module or kernel, which has yet to finish the image"))
	case signer == nil:
		return kind.Degraded(reasonRegistryError, "%s", a.describe(a.job, "succeeded, yet the registry has no "+built.Name()))
	default:
		return a.sign(ctx, signer, a.repository, built)
	}
}

func (a *attempt) sign(ctx context.Context, signer *signer, source *repository, reference name.Reference) error {
	defer a.signing.take(source.image.Context().RegistryStr(), a.repository.image.Context().RegistryStr())()
	ctx, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	found, err := source.find(ctx, reference)
	if err != nil {
		return err
	}
	if found == nil {
		return kind.Degraded(reasonUnsignedMissing, "the image to sign, %s, does not exist", reference)
	}
	architecture := a.architecture
	if found.MediaType.IsIndex() {
		architecture = a.buildArchitecture()
	}
	unsigned, err := source.forArchitecture(found, architecture)
	if err != nil {
		return err
	}
	if unsigned == nil {
		return kind.Degraded(reasonUnsignedMissing, "the image to sign, %s, is not for %s", reference, architecture)
	}
	signed, err := signer.signImage(unsigned, a.Sign.FilesToSign)
	if problem, ok := errors.AsType[*kind.Problem](err); ok {
		return kind.Degraded(problem.Reason, "%s: %s", a.Image, problem.Message)
	} else if err != nil {
		return source.explain(err)
	}
	own := a.repository.tag(a.ownTag())
	if err := remote.Write(own, signed, a.repository.options(ctx)...); err != nil {
		return a.repository.explain(err)
	}
	log.FromContext(ctx).Info("Signed an image", "signer", signer.pair.Leaf.Subject.String())
	a.own, err = remote.Get(own, a.repository.options(ctx)...)
	return a.repository.explain(err)
}

const reasonUnsignedMissing = "UnsignedImageMissing"

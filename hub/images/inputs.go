package images

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

const reasonInputInvalid = "ImageInputInvalid"

// read gets a ConfigMap or Secret that a field of the spec names.
func (s *Service) read(ctx context.Context, field, name string, object client.Object) error {
	if name == "" {
		return kind.Degraded(reasonInputInvalid, "%s has no name", field)
	}
	err := s.client.Get(ctx, inSystem(name), object)
	if apierrors.IsNotFound(err) {
		return kind.Degraded(reasonInputInvalid, "%s: %s/%s does not exist on the hub", field, wire.SystemNamespace, name)
	}
	return err
}

func lacksKey(field, name, key string) error {
	return kind.Degraded(reasonInputInvalid, "%s: %s/%s has no key %q", field, wire.SystemNamespace, name, key)
}

func (s *Service) secretValue(ctx context.Context, field, name, key string) ([]byte, error) {
	var secret corev1.Secret
	if err := s.read(ctx, field, name, &secret); err != nil {
		return nil, err
	}
	if len(secret.Data[key]) == 0 {
		return nil, lacksKey(field, name, key)
	}
	return secret.Data[key], nil
}

func (a *attempt) dockerConfig(ctx context.Context) ([]byte, error) {
	if a.repoSecret == "" {
		return nil, nil
	}
	return a.secretValue(ctx, "imageRepoSecret", a.repoSecret, corev1.DockerConfigJsonKey)
}

func (a *attempt) dockerfile(ctx context.Context) (string, error) {
	const field = "build.dockerfileConfigMap"
	var configMap corev1.ConfigMap
	if err := a.read(ctx, field, a.Build.DockerfileConfigMap.Name, &configMap); err != nil {
		return "", err
	}
	// kubectl stores a file that is not UTF-8 as binary data.
	dockerfile := configMap.Data[dockerfileKey] + string(configMap.BinaryData[dockerfileKey])
	if dockerfile == "" {
		return "", lacksKey(field, configMap.Name, dockerfileKey)
	}
	return dockerfile, nil
}

// mountedSecrets returns every Secret that the Job can read.
func (a *attempt) mountedSecrets(ctx context.Context) ([]*corev1.Secret, error) {
	var secrets []*corev1.Secret
	add := func(field, name string) error {
		secrets = append(secrets, &corev1.Secret{})
		return a.read(ctx, field, name, secrets[len(secrets)-1])
	}
	for _, name := range a.buildSecrets() {
		if a.Sign != nil && name == a.Sign.KeySecret.Name {
			return nil, kind.Degraded(reasonInputInvalid, "build.secrets: %s holds the signing key, which no build may read", name)
		}
		if err := add("build.secrets", name); err != nil {
			return nil, err
		}
	}
	if a.repoSecret != "" {
		if err := add("imageRepoSecret", a.repoSecret); err != nil {
			return nil, err
		}
	}
	return secrets, nil
}

// signer returns nil if the image is not to be signed.
func (a *attempt) signer(ctx context.Context) (*signer, error) {
	if a.Sign == nil {
		return nil, nil
	}
	key, err := a.secretValue(ctx, "sign.keySecret", a.Sign.KeySecret.Name, "key")
	if err != nil {
		return nil, err
	}
	certificate, err := a.secretValue(ctx, "sign.certSecret", a.Sign.CertSecret.Name, "cert")
	if err != nil {
		return nil, err
	}
	signer, err := newSigner(certificate, key)
	if err != nil {
		return nil, kind.Degraded(reasonInputInvalid, "sign.certSecret and sign.keySecret: %v", err)
	}
	return signer, nil
}

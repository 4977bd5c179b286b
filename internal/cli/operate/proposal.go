package operate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/render"
	"muster.dev/muster/internal/documents"
)

// proposal is the hub as it would be after `kubectl apply`.
type proposal struct {
	objects []*unstructured.Unstructured
	sources render.Sources
	skipped []string
}

func (h *hub) propose(ctx context.Context, paths []string, stdin io.Reader) (*proposal, error) {
	p := &proposal{sources: render.Sources{}}
	files, err := expandFolders(paths)
	if err != nil {
		return nil, err
	}
	var reader documents.Reader
	for _, file := range files {
		if err := h.proposeFile(ctx, p, &reader, file, stdin); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	if len(p.objects)+len(p.sources) == 0 {
		return nil, errors.New("the files hold no hub object")
	}
	if len(p.sources) == 0 {
		return p, nil
	}

	// A changed Secret changes the stored objects that render from it.
	stored, err := h.list(ctx)
	for _, object := range stored {
		k, _ := h.kind(object.GetKind())
		payload, _ := render.PayloadOf(object)
		proposed := slices.ContainsFunc(p.objects, func(o *unstructured.Unstructured) bool { return keyOf(o) == keyOf(object) })
		names := render.SourcesOf(k, object.GetName(), payload)
		if !proposed && slices.ContainsFunc(names, func(name string) bool { return p.sources[name] != nil }) {
			p.objects = append(p.objects, object)
		}
	}
	return p, err
}

func expandFolders(paths []string) (files []string, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	return files, nil
}

func (h *hub) proposeFile(ctx context.Context, p *proposal, reader *documents.Reader, path string, input io.Reader) error {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}
	for document, err := range reader.Read(input) {
		if err != nil {
			return err
		}
		object := document.Object
		switch gvk := object.GroupVersionKind(); {
		case slices.ContainsFunc(h.kinds, func(k *kind.Kind) bool { return k.GVK == gvk }):
			if object, err = h.applied(ctx, object); err == nil {
				p.objects = slices.DeleteFunc(p.objects, func(o *unstructured.Unstructured) bool { return keyOf(o) == keyOf(object) })
				p.objects = append(p.objects, object)
			}
		case slices.ContainsFunc(h.kinds, func(k *kind.Kind) bool {
			return strings.EqualFold(k.GVK.Group, gvk.Group) || strings.EqualFold(k.GVK.Kind, gvk.Kind)
		}):
			// Skipping a misspelt hub object would pass for "no difference".
			err = fmt.Errorf("the hub has no kind %q in %q", gvk.Kind, object.GetAPIVersion())
		case gvk == corev1.SchemeGroupVersion.WithKind("Secret") && object.GetNamespace() == wire.SystemNamespace:
			p.sources[object.GetName()], err = secretData(object)
		default:
			p.skipped = append(p.skipped, keyOf(object).String())
		}
		if err != nil {
			return fmt.Errorf("%s (%s): %w", document.Position, keyOf(document.Object), err)
		}
	}
	return nil
}

func secretData(object *unstructured.Unstructured) (map[string][]byte, error) {
	secret := &corev1.Secret{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, secret) != nil {
		return nil, errors.New("data must be base64, and stringData text") // the decoder's own words could quote it
	}
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	for key, text := range secret.StringData {
		data[key] = []byte(text)
	}
	return data, nil
}

// applied returns the object as `kubectl apply` would leave it: fields that others set, such as a pause, stay.
func (h *hub) applied(ctx context.Context, wanted *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(wanted.GroupVersionKind())
	switch err := h.Get(ctx, client.ObjectKey{Name: wanted.GetName()}, live); {
	case apierrors.IsNotFound(err):
		return wanted, render.Admit(wanted)
	case err != nil:
		return nil, explain(err)
	}
	lastApplied := []byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	if len(bytes.TrimSpace(lastApplied)) == 0 {
		live.Object["spec"] = wanted.Object["spec"]
		return live, render.Admit(live)
	}
	current, currentErr := json.Marshal(live.Object)
	modified, modifiedErr := json.Marshal(wanted.Object)
	if err := errors.Join(currentErr, modifiedErr); err != nil {
		return nil, err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(lastApplied, modified, current)
	if err != nil {
		return nil, err
	}
	if current, err = jsonpatch.MergePatch(current, patch); err != nil {
		return nil, err
	}
	if err := live.UnmarshalJSON(current); err != nil {
		return nil, err
	}
	return live, render.Admit(live)
}

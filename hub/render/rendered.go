package render

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"

	"muster.dev/muster/hub/kind"
)

// Rendered is a bundle, encoded and hashed.
type Rendered struct {
	*kind.Bundle
	// Content identifies all of it. The manifests name their Secrets after their data, so that is covered too.
	Content string
	Parts   []Part
}

// Part is the spec of one work.
type Part struct {
	Spec json.RawMessage
	Hash string
}

func encode(bundle *kind.Bundle) (*Rendered, error) {
	rendered := &Rendered{Bundle: bundle}
	hashes := make([]string, len(bundle.Works))
	for i := range bundle.Works {
		spec, err := json.Marshal(&bundle.Works[i])
		if err != nil {
			return nil, err
		}
		hashes[i] = hash(spec)
		rendered.Parts = append(rendered.Parts, Part{Spec: spec, Hash: hashes[i]})
	}
	whole, err := json.Marshal([]any{hashes, nilIfEmpty(bundle.Labels), nilIfEmpty(bundle.Annotations)})
	rendered.Content = hash(whole)
	return rendered, err
}

func nilIfEmpty(entries map[string]string) map[string]string {
	if len(entries) == 0 {
		return nil
	}
	return entries
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:10])
}

// WorkName names one part, counted from 0, of an object's bundle. No kind has a dot or a dash in its name,
// so no two objects or parts share a name.
func WorkName(k *kind.Kind, name string, part int) string {
	prefix := strings.ToLower(k.GVK.Kind)
	switch {
	case part > 0:
		return prefix + "-" + strconv.Itoa(part+1) + "." + name
	case k.BareWorkName:
		return name
	default:
		return prefix + "." + name
	}
}

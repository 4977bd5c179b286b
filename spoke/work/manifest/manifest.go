// Package manifest reads what a work says about each of its objects.
package manifest

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
)

// RecordKind is the kind of the records that own applied objects.
const RecordKind = "AppliedManifestWork"

// Manifest is the little that is always needed of a manifest. The rest is decoded on demand, which is seldom.
type Manifest struct {
	GVK             schema.GroupVersionKind
	Namespace, Name string
	// DataFrom names the Secret on the hub that holds this Secret's data.
	DataFrom string

	// What Gardener's annotations ask for.
	CreateOnly, Unmanaged, Keep, RecreateIfInvalid, PreserveReplicas, PreserveResources bool

	raw []byte
}

// Parse reads a manifest, and keeps raw. With an error it still returns as much of the name as it could read.
func Parse(raw []byte) (*Manifest, error) {
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name        string            `json:"name"`
			Namespace   string            `json:"namespace"`
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	err := utiljson.Unmarshal(raw, &head)
	annotations := head.Metadata.Annotations
	m := &Manifest{
		GVK: schema.FromAPIVersionAndKind(head.APIVersion, head.Kind), Namespace: head.Metadata.Namespace, Name: head.Metadata.Name,
		CreateOnly:        Flag(annotations[wire.IgnoreAnnotation]),
		Unmanaged:         annotations[wire.ModeAnnotation] == wire.ModeIgnore,
		Keep:              Flag(annotations[wire.KeepObjectAnnotation]),
		RecreateIfInvalid: Flag(annotations[wire.DeleteOnInvalidUpdateAnnotation]),
		PreserveReplicas:  annotations[wire.PreserveReplicasAnnotation] == "true",
		PreserveResources: annotations[wire.PreserveResourcesAnnotation] == "true",
		raw:               raw,
	}
	if m.IsSecret() {
		m.DataFrom = annotations[wire.DataFromAnnotation]
	}
	switch {
	case err != nil:
		return m, fmt.Errorf("not a Kubernetes object: %w", err)
	case m.GVK.Kind == "":
		return m, errors.New("kind is missing")
	case validation.IsDNS1123Label(m.GVK.Version) != nil, m.GVK.Group != "" && validation.IsDNS1123Subdomain(m.GVK.Group) != nil:
		return m, fmt.Errorf("apiVersion %q is not a group and version", head.APIVersion)
	case m.Name == "":
		return m, errors.New("metadata.name is missing")
	case content.IsPathSegmentName(m.Name) != nil:
		return m, fmt.Errorf("metadata.name %q is not a name", m.Name)
	case m.Namespace != "" && validation.IsDNS1123Label(m.Namespace) != nil:
		return m, fmt.Errorf("metadata.namespace %q is not a namespace", m.Namespace)
	}
	return m, nil
}

// Flag reads one of Gardener's boolean annotations.
func Flag(value string) bool {
	set, _ := strconv.ParseBool(value)
	return set
}

// IsSecret says whether the manifest's content must stay out of every message.
func (m *Manifest) IsSecret() bool { return m.GVK.Group == "" && m.GVK.Kind == "Secret" }

// Object decodes a manifest that parsed into the content to apply, without its namespace. It leaves out what
// an object exported from another cluster brings along, and what only the server may set.
func (m *Manifest) Object() (map[string]any, error) {
	var object map[string]any
	if err := utiljson.Unmarshal(m.raw, &object); err != nil {
		return nil, errors.New("it holds a number that is out of range") // all that Parse lets through; err would quote it
	}
	metadata, _ := object["metadata"].(map[string]any)
	for _, field := range []string{
		"namespace", "uid", "resourceVersion", "generation", "selfLink", "managedFields",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		delete(metadata, field)
	}
	unstructured.RemoveNestedField(metadata, "labels", wire.AppliedLabel)
	for _, key := range []string{wire.HashAnnotation, wire.OriginAnnotation, wire.DataFromAnnotation} {
		unstructured.RemoveNestedField(metadata, "annotations", key)
	}
	if owners, found := metadata["ownerReferences"].([]any); found {
		metadata["ownerReferences"] = slices.DeleteFunc(owners, func(owner any) bool {
			reference, _ := owner.(map[string]any)
			return reference["kind"] == RecordKind
		})
	}
	for field, value := range metadata {
		entries, isMap := value.(map[string]any)
		items, isList := value.([]any)
		if value == nil || isMap && len(entries) == 0 || isList && len(items) == 0 {
			delete(metadata, field)
		}
	}
	if m.GVK.Kind == "ClusterRole" && object["aggregationRule"] != nil {
		delete(object, "rules") // the aggregation controller fills them
	}
	if m.IsSecret() {
		return object, foldStringData(object)
	}
	return object, nil
}

// foldStringData does what the server would, so that the fields applied are the fields stored.
func foldStringData(secret map[string]any) error {
	texts, isMap := secret["stringData"].(map[string]any)
	if !isMap {
		return nil
	}
	delete(secret, "stringData")
	for key, value := range texts {
		text, isText := value.(string)
		if !isText && value != nil {
			return fmt.Errorf("stringData.%s is not a string", key)
		}
		Child(secret, "data")[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return nil
}

// Child returns the map under a key, which it makes if there is none.
func Child(parent map[string]any, key string) map[string]any {
	child, isMap := parent[key].(map[string]any)
	if !isMap {
		child = map[string]any{}
		parent[key] = child
	}
	return child
}

// Hash identifies content, with the Secret that completes it and the rules that exempt parts of it. Objects
// store it, so a release that hashed differently would write to every one of them.
func Hash(object map[string]any, dataFrom string, ignored []workv1.IgnoreField) string {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(object) // it came from JSON
	digest.Write([]byte(dataFrom))
	for _, rule := range ignored {
		_, _ = fmt.Fprintf(digest, "%q%q%q%q", rule.Condition, rule.JSONPaths, rule.JSONPointers, rule.JQPathExpressions)
	}
	return hex.EncodeToString(digest.Sum(nil)[:12])
}

// Describe names an object in a message.
func Describe(kind, namespace, name string) string {
	return strings.TrimSpace(kind + " " + strings.TrimPrefix(namespace+"/"+name, "/"))
}

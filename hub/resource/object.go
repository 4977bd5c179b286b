package resource

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
)

// identity is the same for two manifests of one object.
type identity struct {
	kind            metav1.GroupKind
	namespace, name string
}

func (id identity) String() string { return id.kind.Kind + " " + path.Join(id.namespace, id.name) }

// object is a finished manifest, and what packing it needs to know.
type object struct {
	origin   string
	json     []byte
	identity identity
	kind     metav1.GroupKind
	resource apiResource
	// namespace is the manifest's, which is empty where the identity's may be "default".
	namespace string

	createOnly, keep bool
	// needsAgent is set when OCM has no way to say what the manifest asks for.
	needsAgent   bool
	setsReplicas bool
	// scales is the target of a HorizontalPodAutoscaler.
	scales *identity
	secret *travellingSecret
}

// finish makes a template an object. Without a cluster it replaces no variables.
func (c *compiled) finish(template template, cluster *fleet.Cluster) (_ *object, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", template.origin, err)
		}
	}()
	var value any
	if err := utiljson.Unmarshal(template.json, &value); err != nil {
		return nil, err
	}
	if cluster != nil {
		if value, err = substitute(value, cluster); err != nil {
			return nil, err
		}
	}
	manifest := &unstructured.Unstructured{Object: value.(map[string]any)}
	if err := checkMetadata(manifest); err != nil {
		return nil, err
	}
	o := &object{origin: template.origin, kind: groupKind(manifest)}
	o.resource = c.catalog.lookUp(o.kind)
	o.identity = identity{kind: c.canonical(o.kind), name: manifest.GetName()}
	if !o.resource.clusterScoped {
		o.identity.namespace = cmp.Or(manifest.GetNamespace(), metav1.NamespaceDefault)
	}
	if o.resource.known {
		// Charts leave namespaces out and put them on ClusterRoles. A klusterlet forgives neither.
		manifest.SetNamespace(o.identity.namespace)
	}
	o.namespace = manifest.GetNamespace()
	c.readBehaviours(o, manifest)
	if isSecret(manifest) {
		if o.secret, err = detachSecretData(c.name, manifest); err != nil {
			return nil, fmt.Errorf("%s: %w", o.identity, err)
		}
	}
	if o.json, err = json.Marshal(manifest.Object); err != nil {
		return nil, err
	}
	if len(o.json) > maxWorkBytes {
		return nil, fmt.Errorf("%s has %d bytes as JSON, and a work holds at most %d", o.identity, len(o.json), maxWorkBytes)
	}
	return o, nil
}

func (c *compiled) readBehaviours(o *object, manifest *unstructured.Unstructured) {
	annotations := manifest.GetAnnotations()
	flag := func(name string) bool {
		set, _ := strconv.ParseBool(annotations[name])
		return set
	}
	o.createOnly, o.keep = flag(wire.IgnoreAnnotation), flag(wire.KeepObjectAnnotation)
	o.needsAgent = flag(wire.DeleteOnInvalidUpdateAnnotation) ||
		annotations[wire.ModeAnnotation] == wire.ModeIgnore ||
		annotations[wire.PreserveReplicasAnnotation] == "true" ||
		annotations[wire.PreserveResourcesAnnotation] == "true" ||
		// OCM names an object by its plural, and a wrong guess would overwrite or delete it.
		(o.createOnly || o.keep) && !o.resource.known

	replicas, _, _ := unstructured.NestedFieldNoCopy(manifest.Object, "spec", "replicas")
	o.setsReplicas = replicas != nil
	if o.kind == (metav1.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}) {
		reference, _, _ := unstructured.NestedStringMap(manifest.Object, "spec", "scaleTargetRef")
		kind := metav1.GroupKind(schema.FromAPIVersionAndKind(reference["apiVersion"], reference["kind"]).GroupKind())
		o.scales = &identity{kind: c.canonical(kind), namespace: o.identity.namespace, name: reference["name"]}
	}
}

// checkMetadata refuses what would make the hub's API server refuse the whole work, without saying which manifest
// of which Secret is at fault.
func checkMetadata(manifest *unstructured.Unstructured) error {
	if version, err := schema.ParseGroupVersion(manifest.GetAPIVersion()); err != nil || version.Version == "" {
		return errors.New("apiVersion must be a version, or group/version")
	}
	if len(validation.IsDNS1035Label(strings.ToLower(manifest.GetKind()))) > 0 {
		return errors.New("kind must be one word of letters and digits")
	}
	if manifest.GetGenerateName() != "" {
		return errors.New("metadata.generateName cannot be used: an object that is kept in place needs a name")
	}
	if manifest.GetName() == "" {
		return errors.New("metadata.name must be set, as text")
	}
	metadata := child(manifest.Object, "metadata")
	for _, field := range slices.Sorted(maps.Keys(metadata)) {
		var err error
		switch value := metadata[field]; field {
		case "name", "generateName", "finalizers", "ownerReferences":
		case "namespace":
			if name, isText := value.(string); value != nil && !isText || name != "" && len(validation.IsDNS1123Label(name)) > 0 {
				err = errors.New("not the name of a namespace")
			}
		case "labels":
			err = checkEntries(value, validation.IsValidLabelValue)
		case "annotations":
			err = checkEntries(value, func(string) []string { return nil })
		default:
			if isSecret(manifest) { // the field may be its data, wrongly indented
				return errors.New("metadata has an unknown field")
			}
			err = errors.New("unknown field")
		}
		if err != nil {
			return fmt.Errorf("metadata.%s: %w", field, err)
		}
	}
	return nil
}

// checkEntries checks labels or annotations, and makes null values empty as the API server does.
func checkEntries(value any, checkValue func(string) []string) error {
	entries, isMapping := value.(map[string]any)
	if value != nil && !isMapping {
		return errors.New("not a mapping")
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if problems := validation.IsQualifiedName(strings.ToLower(key)); len(problems) > 0 {
			return fmt.Errorf("a key is invalid: %s", problems[0])
		}
		text, isText := entries[key].(string)
		if entries[key] != nil && !isText {
			return fmt.Errorf("the value of %s is not text; put it in quotes", key)
		}
		if problems := checkValue(text); len(problems) > 0 {
			return fmt.Errorf("the value of %s is invalid: %s", key, problems[0])
		}
		entries[key] = text
	}
	return nil
}

package resource

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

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

func (o *object) bytes() int {
	if o.secret == nil {
		return len(o.json)
	}
	return len(o.json) + o.secret.bytes
}

// instantiate makes a template an object. Without a cluster it replaces no variables.
func (c *compiled) instantiate(template template, cluster *fleet.Cluster) (_ *object, err error) {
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
	return c.finish(template.origin, &unstructured.Unstructured{Object: value.(map[string]any)})
}

// finish checks and encodes a manifest that has no variables left.
func (c *compiled) finish(origin string, manifest *unstructured.Unstructured) (_ *object, err error) {
	if err := checkMetadata(manifest); err != nil {
		return nil, err
	}
	o := &object{origin: origin, kind: groupKind(manifest)}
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

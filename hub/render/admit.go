package render

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"muster.dev/muster/manifests"
)

// admission is a CRD's schema, compiled by the API server's own code.
type admission struct {
	structural *structuralschema.Structural
	openAPI    validation.SchemaValidator
	rules      *cel.Validator
}

// admissions holds a func() (*admission, error) by kind. Compiling takes time and memory, so it waits for a
// kind's first override.
var admissions sync.Map

func admissionFor(gvk schema.GroupVersionKind) (*admission, error) {
	load, _ := admissions.LoadOrStore(gvk, sync.OnceValues(func() (*admission, error) { return newAdmission(gvk) }))
	return load.(func() (*admission, error))()
}

// admitPayload is Admit for an object without targeting, which the rules would miss.
func admitPayload(object *unstructured.Unstructured) error {
	a, err := admissionFor(object.GroupVersionKind())
	if err != nil {
		return err
	}
	spec, _ := object.Object["spec"].(map[string]any)
	for field, value := range map[string]any{"clusterSelector": map[string]any{}, "cluster": "any"} {
		if _, declared := a.structural.Properties["spec"].Properties[field]; declared {
			spec[field] = value
			defer delete(spec, field)
		}
	}
	return Admit(object)
}

// Admit defaults and checks a new hub object as the API server would, so that each rule is written once, in the CRD.
func Admit(object *unstructured.Unstructured) error {
	a, err := admissionFor(object.GroupVersionKind())
	if err != nil {
		return err
	}
	options := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	if unknown := pruning.PruneWithOptions(object.Object, a.structural, true, options); len(unknown) > 0 {
		return fmt.Errorf("unknown field %s", strings.Join(unknown, ", "))
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, a.structural)
	defaulting.Default(object.Object, a.structural)
	errs := validation.ValidateCustomResource(nil, object.Object, a.openAPI)
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, a.structural, object.Object)...)
	if len(errs) == 0 {
		errs, _ = a.rules.Validate(context.Background(), nil, a.structural, object.Object, nil, celconfig.RuntimeCELCostBudget)
	}
	return errs.ToAggregate()
}

func newAdmission(gvk schema.GroupVersionKind) (*admission, error) {
	crd, err := manifests.HubCRD(gvk)
	if err != nil {
		return nil, err
	}
	props := &apiextensions.JSONSchemaProps{}
	err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, props, nil)
	if err != nil {
		return nil, err
	}
	structural, err := structuralschema.NewStructural(props)
	if err != nil {
		return nil, err
	}
	openAPI, _, err := validation.NewSchemaValidator(props)
	return &admission{structural: structural, openAPI: openAPI, rules: cel.NewValidator(structural, true, celconfig.PerCallLimit)}, err
}

// Package charts embeds the Helm charts, which are the one source of what runs on a hub and on a spoke, and
// renders them without Helm's command. The agent does not import it.
package charts

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"muster.dev/muster/api/wire"
)

//go:embed all:muster-hub all:muster-agent
var files embed.FS

// The charts' names, which are also those of their ServiceAccounts and Deployments.
const (
	HubName   = "muster-hub"
	AgentName = "muster-agent"
)

// Pod holds the values that both charts have. An empty field keeps the chart's default.
type Pod struct {
	// Image is the full reference. Without it there is no Deployment, for a program that runs outside its cluster.
	Image            string                        `json:"image,omitempty"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	NodeSelector     map[string]string             `json:"nodeSelector,omitempty"`
	// Tolerations add to those that the program needs.
	Tolerations []corev1.Toleration          `json:"tolerations,omitempty"`
	Resources   *corev1.ResourceRequirements `json:"resources,omitempty"`
	Proxy       *Proxy                       `json:"proxy,omitempty"`
	ExtraArgs   []string                     `json:"extraArgs,omitempty"`
	// Values are any others of the chart, as in a values file. The fields above win over them.
	Values map[string]any `json:"-"`
}

// Proxy becomes the program's proxy environment.
type Proxy struct {
	HTTPProxy  string `json:"httpProxy,omitempty"`
	HTTPSProxy string `json:"httpsProxy,omitempty"`
	NoProxy    string `json:"noProxy,omitempty"`
	// CABundle, in PEM, is trusted by the agent, besides the hub's own authority, on its way to the hub.
	CABundle string `json:"caBundle,omitempty"`
}

// Hub holds the values of the hub's chart.
type Hub struct {
	Pod `json:",inline"`
}

// Agent holds the values of the agent's chart.
type Agent struct {
	Pod           `json:",inline"`
	ClusterName   string `json:"clusterName,omitempty"`
	WorkNamespace string `json:"workNamespace,omitempty"`
	// HubKubeconfigSecret names the Secret whose key "kubeconfig" reaches the hub.
	HubKubeconfigSecret string `json:"hubKubeconfigSecret,omitempty"`
}

// Objects renders the hub's chart, in the order in which to apply it.
func (h Hub) Objects() ([]*unstructured.Unstructured, error) {
	return render(HubName, &h, h.Values)
}

// Objects renders the agent's chart, in the order in which to apply it.
func (a Agent) Objects() ([]*unstructured.Unstructured, error) {
	return render(AgentName, &a, a.Values)
}

// render puts the namespace first. It is in no chart because Helm needs it before a release and would delete it after.
func render(name string, typed any, others map[string]any) ([]*unstructured.Unstructured, error) {
	values, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	values = chartutil.MergeTables(values, others)
	if image, given := values["image"]; !given || image == "" {
		values["deploy"] = false
	}
	templates, err := execute(name, values)
	if err != nil {
		return nil, fmt.Errorf("rendering chart %s: %w", name, err)
	}
	var objects []*unstructured.Unstructured
	for file, text := range templates {
		if path.Ext(file) != ".yaml" {
			continue
		}
		for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
			var object *unstructured.Unstructured
			if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			if object != nil {
				objects = append(objects, object)
			}
		}
	}
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(stage[a.GetKind()], stage[b.GetKind()]), cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()))
	})
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	namespace.SetName(wire.SystemNamespace)
	// No stricter level admits the hub's image builds or the agent's host network.
	namespace.SetLabels(map[string]string{"pod-security.kubernetes.io/enforce": "privileged"})
	return slices.Insert(objects, 0, namespace), nil
}

// stage orders kinds so that a role precedes its binding, and a program starts with all its rights.
var stage = map[string]int{"ClusterRoleBinding": 1, "RoleBinding": 1, "Deployment": 2}

func execute(name string, values map[string]any) (map[string]string, error) {
	var buffered []*loader.BufferedFile
	if err := fs.WalkDir(files, name, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := files.ReadFile(file)
		buffered = append(buffered, &loader.BufferedFile{Name: strings.TrimPrefix(file, name+"/"), Data: data})
		return err
	}); err != nil {
		return nil, err
	}
	chart, err := loader.LoadFiles(buffered)
	if err != nil {
		return nil, err
	}
	scope, err := chartutil.ToRenderValues(chart, values, chartutil.ReleaseOptions{Name: name, Namespace: wire.SystemNamespace}, nil)
	if err != nil {
		return nil, err
	}
	return engine.Render(chart, scope)
}

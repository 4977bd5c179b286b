package nodes

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var errUndone = errors.New("the API server took the write and changed nothing: an admission plugin undoes it")

// isRefusal tells an answer that is about the change itself from a failure to get one.
func isRefusal(err error) bool {
	return errors.Is(err, errUndone) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) ||
		apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// write makes live into wanted, and returns the node as it then is: live itself if there was nothing to write.
func (w *writer) write(ctx context.Context, live, wanted *corev1.Node) (*corev1.Node, error) {
	patch, differs := diff(live, wanted)
	if !differs {
		return live, nil
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return live, err
	}
	// Asking for the metadata alone spares both ends the encoding of the node's status.
	reply := &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: live.Name},
	}
	if err := w.client.Patch(ctx, reply, client.RawPatch(types.MergePatchType, body)); err != nil {
		return live, err
	}
	if reply.ResourceVersion == live.ResourceVersion {
		return live, errUndone
	}
	log.FromContext(ctx).V(1).Info("Wrote the node")
	w.superseded.Store(live.Name, live.ResourceVersion)
	wanted.ResourceVersion = reply.ResourceVersion
	return wanted, nil
}

// nodePatch is a JSON merge patch. It replaces the whole list of taints, and is planned from one version of the
// node, so it applies to that version only.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec *taintsPatch `json:"spec,omitempty"`
}

type taintsPatch struct {
	Taints []corev1.Taint `json:"taints"`
}

func diff(live, wanted *corev1.Node) (patch nodePatch, differs bool) {
	patch.Metadata.ResourceVersion = live.ResourceVersion
	patch.Metadata.Labels = diffMap(live.Labels, wanted.Labels)
	patch.Metadata.Annotations = diffMap(live.Annotations, wanted.Annotations)
	same := func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }
	if !slices.EqualFunc(live.Spec.Taints, wanted.Spec.Taints, same) {
		patch.Spec = &taintsPatch{Taints: wanted.Spec.Taints}
	}
	return patch, len(patch.Metadata.Labels) > 0 || len(patch.Metadata.Annotations) > 0 || patch.Spec != nil
}

func diffMap(live, wanted map[string]string) map[string]*string {
	changes := map[string]*string{}
	for key := range live {
		if _, stays := wanted[key]; !stays {
			changes[key] = nil
		}
	}
	for key, value := range wanted {
		if old, found := live[key]; !found || old != value {
			changes[key] = new(value)
		}
	}
	return changes
}

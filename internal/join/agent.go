package join

import (
	"context"
	"fmt"
	"io"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/install"
	"muster.dev/muster/manifests/charts"
)

// klusterletNamespace is where OCM runs a klusterlet's agents unless told otherwise.
const klusterletNamespace = "open-cluster-management-agent"

// AgentObjects returns all that a cluster needs to run its agent, in the order in which to apply it.
func AgentObjects(values charts.Agent, kubeconfig []byte) ([]*unstructured.Unstructured, error) {
	objects, err := values.Objects()
	if err != nil {
		return nil, err
	}
	secret := newSecret(wire.HubKubeconfigSecret)
	secret.Object["stringData"] = map[string]any{wire.HubKubeconfigKey: string(kubeconfig)}
	return slices.Insert(objects, 1, secret), nil
}

func newSecret(name string) *unstructured.Unstructured {
	secret := &unstructured.Unstructured{}
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	secret.SetNamespace(wire.SystemNamespace)
	secret.SetName(name)
	return secret
}

// HubImage returns the image of the hub's Deployment, which holds the agent too, or nothing if there is none.
func HubImage(ctx context.Context, hub client.Reader) (string, error) {
	deployment := &appsv1.Deployment{}
	if err := hub.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: charts.HubName}, deployment); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	return deployment.Spec.Template.Spec.Containers[0].Image, nil
}

// CheckSpoke refuses to install an agent where it would be the second applier of some cluster's works.
func CheckSpoke(ctx context.Context, hub, spoke client.Reader, name string) error {
	klusterlet := &appsv1.DeploymentList{}
	if err := spoke.List(ctx, klusterlet, client.InNamespace(klusterletNamespace), client.Limit(1)); err != nil {
		return fmt.Errorf("reaching the cluster: %w", err)
	}
	if len(klusterlet.Items) > 0 {
		return klusterletError(name)
	}
	if err := install.RefuseHelmRelease(ctx, spoke, charts.AgentName, "use `helm upgrade`, and --print-kubeconfig for a new credential"); err != nil {
		return err
	}
	joined, err := joinedAs(ctx, spoke)
	if err != nil || joined == name {
		return err
	}
	if joined != "" {
		return fmt.Errorf("that cluster has joined as %q already: unjoin it first, with --spoke-kubeconfig", joined)
	}
	cluster := &clusterv1.ManagedCluster{}
	if err := hub.Get(ctx, client.ObjectKey{Name: name}, cluster); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return err
	}
	if metav1.HasAnnotation(cluster.ObjectMeta, wire.JoinedAnnotation) && available(cluster) {
		return fmt.Errorf("the name %q is in use by an agent that `join` did not install on this cluster", name)
	}
	return nil
}

// joinedAs returns the name under which a cluster was handed a kubeconfig from Register, if it was.
func joinedAs(ctx context.Context, spoke client.Reader) (string, error) {
	secret := &corev1.Secret{}
	if err := spoke.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: wire.HubKubeconfigSecret}, secret); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	// One that does not parse names no cluster, and joining again repairs it.
	if config, _ := clientcmd.Load(secret.Data[wire.HubKubeconfigKey]); config != nil {
		if current := config.Contexts[config.CurrentContext]; current != nil && current.AuthInfo == wire.AgentName {
			return current.Namespace, nil
		}
	}
	return "", nil
}

// RemoveAgent uninstalls the agent and deletes its credentials. The namespace and the CRDs stay, and with them all
// that was left in place.
func RemoveAgent(ctx context.Context, config *rest.Config, spoke client.Client, name string, progress io.Writer) error {
	if joined, err := joinedAs(ctx, spoke); err != nil {
		return err
	} else if joined != name {
		return fmt.Errorf("that cluster has not joined as %q, so nothing was removed from it", name)
	}
	if err := install.RefuseHelmRelease(ctx, spoke, charts.AgentName, "run `helm uninstall`, then repeat this command"); err != nil {
		return err
	}
	if err := install.AgentSide().Uninstall(ctx, config, progress); err != nil {
		return err
	}
	if err := dropRecords(ctx, spoke); err != nil {
		return fmt.Errorf("deleting the agent's AppliedManifestWorks: %w", err)
	}
	// The Secret that names the cluster goes last, so that a run that is cut short can be repeated.
	for _, secret := range []string{wire.HubCredentialSecret, wire.HubKubeconfigSecret} {
		if err := spoke.Delete(ctx, newSecret(secret)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// dropRecords deletes the records of works that the agent never finished with, as after a forced departure. What they
// own stays: Kubernetes' own finalizer for that is in place before the agent's goes.
func dropRecords(ctx context.Context, spoke client.Client) error {
	mainAgents := client.MatchingLabels{wire.AgentLabel: wire.MainAgentID} // an agent with a class is not join's to remove
	records := &workv1.AppliedManifestWorkList{}
	if err := spoke.List(ctx, records, mainAgents); err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	for i := range records.Items {
		record := &records.Items[i]
		if err := spoke.Delete(ctx, record, client.PropagationPolicy(metav1.DeletePropagationOrphan)); client.IgnoreNotFound(err) != nil {
			return err
		}
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			if err := spoke.Get(ctx, client.ObjectKeyFromObject(record), record); err != nil {
				return err
			}
			controllerutil.RemoveFinalizer(record, workv1.AppliedManifestWorkFinalizer)
			return spoke.Update(ctx, record)
		}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

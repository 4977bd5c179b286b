// Package join adds a cluster to the fleet without OCM, and takes it out again.
package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/retry"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"muster.dev/muster/api"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/membership"
)

// The bounds on how long a hand-over credential lasts. The API server issues none shorter than the minimum.
const (
	DefaultValidFor = time.Hour
	minValidFor     = 10 * time.Minute
	maxValidFor     = 7 * 24 * time.Hour
)

// neverLapses is a joined cluster's leaseDurationSeconds: ten years. OCM's hub, if there is one, would otherwise
// mark the cluster unreachable for want of a klusterlet's Lease. It multiplies the number by five in 32 bits.
const neverLapses = 10 * 365 * 24 * 60 * 60

// Options describe a cluster that joins.
type Options struct {
	Name string
	// Labels are added to those that the ManagedCluster already has.
	Labels map[string]string
	// HubServer is the hub's address as the cluster reaches it. It defaults to the caller's.
	HubServer string
	// ValidFor is how long the hand-over credential lasts. It defaults to DefaultValidFor.
	ValidFor time.Duration
}

func (o *Options) validate() error {
	if err := membership.CheckName(o.Name); err != nil {
		return fmt.Errorf("a cluster's name is also its namespace on the hub: %w", err)
	}
	if o.ValidFor != 0 && (o.ValidFor < minValidFor || o.ValidFor > maxValidFor) {
		return fmt.Errorf("the hand-over credential must be valid for between %v and %v, not %v", minValidFor, maxValidFor, o.ValidFor)
	}
	if server, err := url.Parse(o.HubServer); o.HubServer != "" && (err != nil || server.Scheme != "https" || server.Host == "") {
		return fmt.Errorf("the hub's server must be an https:// URL, not %q", o.HubServer)
	}
	return metavalidation.ValidateLabels(o.Labels, field.NewPath("labels")).ToAggregate()
}

// Register makes a cluster a member, and returns a kubeconfig with a short-lived credential that reaches that
// cluster's works only. It does not need the hub's controller, and is safe to repeat.
func Register(ctx context.Context, config *rest.Config, options Options) ([]byte, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	if config.Insecure {
		return nil, errors.New("your kubeconfig skips TLS verification, so it has no certificate authority by which the agent could know the hub")
	}
	hub, err := client.New(config, client.Options{Scheme: api.NewScheme()})
	if err != nil {
		return nil, err
	}
	// The hub's controller writes the same objects as soon as it sees the ManagedCluster.
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	backoff := retry.DefaultRetry
	backoff.Steps = 20
	if err := retry.OnError(backoff, raced, func() error { return register(ctx, hub, &options) }); err != nil {
		return nil, err
	}

	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = new(int64(cmp.Or(options.ValidFor, DefaultValidFor).Seconds()))
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: options.Name, Name: wire.AgentName}}
	if err := hub.SubResource("token").Create(ctx, account, request); err != nil {
		return nil, fmt.Errorf("issuing the hand-over credential: %w", err)
	}
	return kubeconfig(config, &options, request.Status.Token)
}

func register(ctx context.Context, hub client.Client, options *Options) error {
	namespace := &corev1.Namespace{}
	err := hub.Get(ctx, client.ObjectKey{Name: options.Name}, namespace)
	if err == nil {
		err = membership.CheckNamespace(namespace, options.Name)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}

	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: options.Name}}
	_, err = controllerutil.CreateOrUpdate(ctx, hub, cluster, func() error {
		if cluster.UID == "" {
			// Whoever last had this name must not inherit the newcomer's works.
			if err := membership.Revoke(ctx, hub, options.Name, options.Name); err != nil {
				return err
			}
		} else if err := checkJoinable(cluster); err != nil {
			return err
		}
		cluster.Labels = labels.Merge(cluster.Labels, options.Labels)
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, wire.JoinedAnnotation, "true")
		controllerutil.AddFinalizer(cluster, wire.Finalizer)
		cluster.Spec.HubAcceptsClient, cluster.Spec.LeaseDurationSeconds = true, neverLapses
		return nil
	})
	if meta.IsNoMatchError(err) {
		return errors.New("this is not a hub: run `kubectl muster install` first")
	}
	if err != nil {
		return err
	}
	return membership.Admit(ctx, hub, &fleet.Cluster{Name: options.Name, Applier: fleet.Agent})
}

// checkJoinable refuses a ManagedCluster that a klusterlet has joined, or has made and waits to have accepted.
func checkJoinable(cluster *clusterv1.ManagedCluster) error {
	switch {
	case cluster.DeletionTimestamp != nil:
		return fmt.Errorf("cluster %q is still leaving: finish with `kubectl muster unjoin %s`", cluster.Name, cluster.Name)
	case metav1.HasAnnotation(cluster.ObjectMeta, wire.JoinedAnnotation):
		return nil
	case !cluster.Spec.HubAcceptsClient || meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined):
		return klusterletError(cluster.Name)
	}
	return nil
}

func klusterletError(name string) error {
	return fmt.Errorf("cluster %q has a klusterlet, which would apply the same works: create a ManagedClusterAddOn named %q in its namespace instead",
		name, wire.AddOnName)
}

// kubeconfig takes from the caller's configuration only how to recognise the hub, never a credential.
func kubeconfig(config *rest.Config, options *Options, token string) ([]byte, error) {
	trust := &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: config.CAFile, CAData: config.CAData}}
	if err := rest.LoadTLSFiles(trust); err != nil {
		return nil, fmt.Errorf("reading the hub's certificate authority: %w", err)
	}
	const name = "hub"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: cmp.Or(options.HubServer, config.Host), TLSServerName: config.ServerName, CertificateAuthorityData: trust.CAData,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{wire.AgentName: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: wire.AgentName, Namespace: options.Name}},
		CurrentContext: name,
	})
}

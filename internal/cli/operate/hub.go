package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/kinds"
)

const moduleKind = "ManagedClusterModule"

// hub is a connection to the hub.
type hub struct {
	client.Client
	config *rest.Config
	kinds  []*kind.Kind
}

func connect(flags genericclioptions.RESTClientGetter) (*hub, error) {
	config, err := flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	c, err := client.New(config, client.Options{Scheme: api.NewScheme()})
	return &hub{Client: c, config: config, kinds: kinds.All(images.Records{})}, err
}

// kind resolves a kind as kubectl would: in any case, singular or plural, with or without its group.
func (h *hub) kind(name string) (*kind.Kind, error) {
	short, _, _ := strings.Cut(strings.ToLower(name), ".")
	if short == "mcm" || short == "module" || short == "modules" {
		short = strings.ToLower(moduleKind)
	}
	var known []string
	for _, k := range h.kinds {
		if plural, singular := meta.UnsafeGuessKindToResource(k.GVK); short == plural.Resource || short == singular.Resource {
			return k, nil
		}
		known = append(known, k.GVK.Kind)
	}
	return nil, fmt.Errorf("%q is not a hub kind; they are %s", name, strings.Join(known, ", "))
}

// get reads the object that KIND/NAME names.
func (h *hub) get(ctx context.Context, reference string) (*unstructured.Unstructured, error) {
	kindName, name, _ := strings.Cut(reference, "/")
	if name == "" {
		return nil, fmt.Errorf("%q must be KIND/NAME, as in mcm/nic-driver", reference)
	}
	k, err := h.kind(kindName)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(k.GVK)
	return object, explain(h.Get(ctx, client.ObjectKey{Name: name}, object))
}

// list reads the objects of some kinds, or of all.
func (h *hub) list(ctx context.Context, only ...string) ([]*unstructured.Unstructured, error) {
	objects := make([][]*unstructured.Unstructured, len(h.kinds))
	group, ctx := errgroup.WithContext(ctx)
	for i, k := range h.kinds {
		if len(only) > 0 && !slices.Contains(only, k.GVK.Kind) {
			continue
		}
		group.Go(func() error {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(k.GVK)
			err := h.List(ctx, list)
			for n := range list.Items {
				objects[i] = append(objects[i], &list.Items[n])
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(objects...), explain(err)
}

func explain(err error) error {
	if meta.IsNoMatchError(err) {
		return errors.New("this cluster is not a Muster hub: check the kubeconfig, or run `kubectl muster install`")
	}
	return err
}

func (h *hub) surveyor(ctx context.Context, cluster string) (delivery.Surveyor, error) {
	clusters, err := fleet.Load(ctx, h, clock.RealClock{})
	if err == nil && cluster != "" && clusters.Cluster(cluster) == nil {
		err = fmt.Errorf("there is no ManagedCluster %q", cluster)
	}
	if err != nil {
		return delivery.Surveyor{}, explain(err)
	}
	var built images.Source
	if built, err = images.ReadRecords(ctx, h); apierrors.IsForbidden(err) {
		built, err = unreadableImages{err: err}, nil
	}
	return delivery.Surveyor{Config: h.config, Reader: h, Kinds: kinds.All(built), Fleet: clusters, Cluster: cluster}, err
}

// unreadableImages lets someone who may not read the records of built images see everything else.
type unreadableImages struct {
	images.Records
	err error
}

func (u unreadableImages) Reference(*images.Request) (string, error) {
	return "", kind.Degraded(delivery.ReasonUnreadable, "%v", u.err)
}

func keyOf(object *unstructured.Unstructured) delivery.Key {
	return delivery.Key{Kind: object.GetKind(), Name: object.GetName()}
}

// redrawPause spares the server and the eye while a large fleet is changing.
const redrawPause = 200 * time.Millisecond

// follow calls draw now, and whenever a hub object has changed, until it is done or fails.
func (h *hub) follow(ctx context.Context, draw func() (done bool, err error)) error {
	if done, err := draw(); done || err != nil {
		return err
	}
	watcher, err := dynamic.NewForConfig(h.config)
	if err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	informers := dynamicinformer.NewDynamicSharedInformerFactory(watcher, 0)
	for _, k := range h.kinds {
		resource, _ := meta.UnsafeGuessKindToResource(k.GVK)
		if _, err := informers.ForResource(resource).Informer().AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, object any) { notify(object) },
		}); err != nil {
			return err
		}
	}
	informers.Start(ctx.Done())
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		}
		if done, err := draw(); done || err != nil {
			return err
		}
		time.Sleep(redrawPause)
	}
}

// completeObject offers KIND/NAME to the shell.
func completeObject(flags genericclioptions.RESTClientGetter) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if h, err := connect(flags); err == nil && len(args) == 0 {
			objects, _ := h.list(command.Context())
			for _, object := range objects {
				names = append(names, strings.ToLower(keyOf(object).String()))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// survey is for a command that needs nothing from the surveyor but its findings and its fleet.
func (h *hub) survey(ctx context.Context, cluster string, objects ...*unstructured.Unstructured) ([]*delivery.Finding, *fleet.Registry, error) {
	surveyor, err := h.surveyor(ctx, cluster)
	if err != nil {
		return nil, nil, err
	}
	findings, err := surveyor.Survey(ctx, objects)
	return findings, surveyor.Fleet, err
}

// completeCluster offers the fleet's clusters to the shell for --cluster.
func completeCluster(command *cobra.Command, flags genericclioptions.RESTClientGetter) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc("cluster", func(command *cobra.Command, _ []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		clusters := &clusterv1.ManagedClusterList{}
		if h, err := connect(flags); err == nil && h.List(command.Context(), clusters) == nil {
			for i := range clusters.Items {
				names = append(names, clusters.Items[i].Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}))
}

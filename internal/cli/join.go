package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/install"
	"muster.dev/muster/internal/join"
	"muster.dev/muster/manifests/charts"
)

// spokeFlags name the cluster that joins or leaves, if the user can reach it.
type spokeFlags struct{ kubeconfig, context string }

func (f *spokeFlags) add(command *cobra.Command, purpose string) {
	command.Flags().StringVar(&f.kubeconfig, "spoke-kubeconfig", "", "kubeconfig of the cluster, "+purpose)
	command.Flags().StringVar(&f.context, "spoke-context", "", "kubeconfig context of the cluster, "+purpose)
}

func (f *spokeFlags) given() bool { return *f != spokeFlags{} }

func (f *spokeFlags) connect() (*rest.Config, client.Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return connect(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context}).ClientConfig)
}

func connect(load func() (*rest.Config, error)) (*rest.Config, client.Client, error) {
	config, err := load()
	if err != nil {
		return nil, nil, err
	}
	config.QPS = -1
	c, err := client.New(config, client.Options{Scheme: api.NewScheme()})
	return config, c, err
}

type joinOptions struct {
	join.Options
	spoke          spokeFlags
	values         charts.Agent
	valuesFile     string
	kubeconfigOnly bool
	wait           bool
}

func newJoinCommand(hub genericclioptions.RESTClientGetter) *cobra.Command {
	var (
		o       joinOptions
		timeout time.Duration
	)
	command := &cobra.Command{
		Use:   "join NAME",
		Short: "Add a cluster that has no OCM klusterlet",
		Long: "Register a cluster with the hub, and install its agent or print the manifests that do.\n\n" +
			"What is handed over holds a short-lived credential, which the agent trades for one that renews itself. " +
			"Repeat the command to add labels, upgrade the agent or replace its credential.",
		Example: "  kubectl muster join edge-1 --labels env=prod,gpu=true --spoke-context edge-1\n" +
			"  kubectl muster join edge-2 --hub-server https://hub.example.com:6443 > edge-2.yaml",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(command.Context(), timeout)
			defer cancel()
			o.Name, o.values.ClusterName = args[0], args[0]
			return o.run(ctx, hub, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	o.spoke.add(command, "to install the agent instead of printing its manifests")
	flags := command.Flags()
	flags.StringToStringVar(&o.Labels, "labels", nil, "labels by which hub objects select the cluster, as key=value,...")
	flags.StringVar(&o.HubServer, "hub-server", "", "URL at which the cluster reaches the hub (default: the one in your kubeconfig)")
	flags.DurationVar(&o.ValidFor, "valid-for", join.DefaultValidFor, "how long the agent has to make its first contact")
	flags.StringVar(&o.values.Image, "image", "", "the agent's image (default: the hub's)")
	flags.StringVarP(&o.valuesFile, "values", "f", "", "YAML file with values of the agent's chart")
	flags.BoolVar(&o.kubeconfigOnly, "print-kubeconfig", false, "print only the agent's kubeconfig for the hub, for use with the Helm chart")
	flags.BoolVar(&o.wait, "wait", true, "after installing the agent, wait until the hub hears from it")
	flags.DurationVar(&timeout, "timeout", 5*time.Minute, "give up after this long")
	for _, other := range []string{"spoke-kubeconfig", "spoke-context", "image", "values"} {
		command.MarkFlagsMutuallyExclusive("print-kubeconfig", other)
	}
	return command
}

func (o *joinOptions) run(ctx context.Context, getter genericclioptions.RESTClientGetter, out, progress io.Writer) error {
	hubConfig, hub, err := connect(getter.ToRESTConfig)
	if err != nil {
		return err
	}
	if o.kubeconfigOnly {
		kubeconfig, err := join.Register(ctx, hubConfig, o.Options)
		if err == nil {
			_, err = out.Write(kubeconfig)
		}
		return err
	}

	// All that can be refused is refused before anything is written.
	if err := o.completeValues(ctx, hub); err != nil {
		return err
	}
	var spokeConfig *rest.Config
	if o.spoke.given() {
		var spoke client.Client
		if spokeConfig, spoke, err = o.spoke.connect(); err != nil {
			return err
		}
		if err := join.CheckSpoke(ctx, hub, spoke, o.Name); err != nil {
			return err
		}
	}
	kubeconfig, err := join.Register(ctx, hubConfig, o.Options)
	if err != nil {
		return err
	}
	if server := cmp.Or(o.HubServer, hubConfig.Host); isLoopback(server) {
		fmt.Fprintf(progress, "Warning: the agent will look for the hub at %s, on its own node. Give --hub-server if it is elsewhere.\n", server)
	}
	objects, err := join.AgentObjects(o.values, kubeconfig)
	if err != nil {
		return err
	}
	if spokeConfig == nil {
		fmt.Fprintf(progress, "Registered %s. Apply these manifests to it with `kubectl apply --server-side` within %s; they hold a credential.\n",
			o.Name, duration.HumanDuration(cmp.Or(o.ValidFor, join.DefaultValidFor)))
		return printManifests(objects, out)
	}
	if err := install.Apply(ctx, spokeConfig, objects); err != nil {
		return err
	}
	fmt.Fprintf(out, "Registered %s and installed its agent\n", o.Name)
	if !o.wait {
		return nil
	}
	if err := join.AwaitAvailable(ctx, hub, o.Name); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s is available\n", o.Name)
	return nil
}

func (o *joinOptions) completeValues(ctx context.Context, hub client.Reader) (err error) {
	if o.values.Values, err = readValues(o.valuesFile); err != nil {
		return err
	}
	// The credential that is handed over fits no other values.
	for key, only := range map[string]string{"workNamespace": o.Name, "hubKubeconfigSecret": wire.HubKubeconfigSecret} {
		if value := o.values.Values[key]; value != nil && value != "" && value != only {
			return fmt.Errorf("--values %s: with join, %s can only be %q", o.valuesFile, key, only)
		}
	}
	if o.values.Image == "" && o.values.Values["image"] == nil {
		if o.values.Image, err = join.HubImage(ctx, hub); err != nil {
			return err
		} else if o.values.Image == "" {
			return errors.New("the hub has no Deployment to take the agent's image from: name it with --image")
		}
	}
	_, err = o.values.Objects()
	return err
}

func isLoopback(server string) bool {
	address, err := url.Parse(server)
	return err == nil && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
}

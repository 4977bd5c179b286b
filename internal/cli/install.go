package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/install"
	"muster.dev/muster/manifests/charts"
)

type installOptions struct {
	values           charts.Hub
	valuesFile       string
	takeOver, dryRun bool
	timeout          time.Duration
}

func newInstallCommand(cluster genericclioptions.RESTClientGetter) *cobra.Command {
	var o installOptions
	command := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade the hub",
		Long: "Install or upgrade the hub: its CRDs, RBAC and Deployment.\n\n" +
			"Muster publishes no image, so push the one from `make image` and name it in --image. Without an image, " +
			"everything but the Deployment is installed. Values are not remembered: repeat them to upgrade.",
		Example: "  kubectl muster install --image registry.example.com/muster:v0.1.0\n" +
			"  kubectl muster install --values hub.yaml --take-over",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(command.Context(), o.timeout)
			defer cancel()
			return o.run(ctx, cluster, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.values.Image, "image", "", "Muster's image, which the hub also gives to its agents")
	flags.StringVarP(&o.valuesFile, "values", "f", "", "YAML file with values of the hub's chart")
	flags.BoolVar(&o.takeOver, "take-over", false, "adopt the CRD and the works of a stopped KMM-hub")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the manifests instead, without the CRDs that the hub installs itself")
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "give up after this long")
	command.MarkFlagsMutuallyExclusive("take-over", "dry-run")
	return command
}

func (o *installOptions) run(ctx context.Context, cluster genericclioptions.RESTClientGetter, out io.Writer) (err error) {
	if o.values.Values, err = readValues(o.valuesFile); err != nil {
		return err
	}
	// Rendering first refuses bad values before anything has changed.
	objects, err := o.values.Objects()
	if err != nil {
		return err
	}
	if o.dryRun {
		return printManifests(objects, out)
	}
	config, hub, err := connect(cluster.ToRESTConfig)
	if err != nil {
		return err
	}
	err = install.RefuseHelmRelease(ctx, hub, charts.HubName, "use `helm upgrade`")
	if o.takeOver && errors.Is(err, install.ErrHelmRelease) {
		return install.TakeOver(ctx, config, out) // the hub is there already, and has been waiting for this
	} else if err != nil {
		return err
	}
	if o.takeOver {
		if err := install.TakeOver(ctx, config, out); err != nil {
			return err
		}
	}
	if err := install.Hub(ctx, config, o.values); err != nil {
		return err
	}
	refreshKubectlCache(cluster)
	if slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool { return object.GetKind() == "Deployment" }) {
		fmt.Fprintf(out, "Installed the hub. To see it start:\n  kubectl -n %s rollout status deployment/%s\n", wire.SystemNamespace, charts.HubName)
	} else {
		fmt.Fprintln(out, "Installed the hub's CRDs and RBAC, but not its Deployment: give --image, or run muster-hub yourself.")
	}
	return nil
}

// readValues reads the file that --values names, if it names one.
func readValues(file string) (map[string]any, error) {
	if file == "" {
		return map[string]any{}, nil
	}
	values, err := chartutil.ReadValuesFile(file)
	if err != nil {
		return nil, fmt.Errorf("--values %s: %w", file, err)
	}
	return values, nil
}

// refreshKubectlCache makes `kubectl get fleet` work at once: kubectl looks for a category only in its cache.
// Failing costs no more than that.
func refreshKubectlCache(cluster genericclioptions.RESTClientGetter) {
	if cache, err := cluster.ToDiscoveryClient(); err == nil {
		cache.Invalidate()
		_, _, _ = cache.ServerGroupsAndResources()
	}
}

func printManifests(objects []*unstructured.Unstructured, out io.Writer) error {
	var printer printers.YAMLPrinter
	for _, object := range objects {
		if err := printer.PrintObj(object, out); err != nil {
			return err
		}
	}
	return nil
}

func newUninstallCommand(cluster genericclioptions.RESTClientGetter) *cobra.Command {
	var (
		agent, stopOnly bool
		timeout         time.Duration
	)
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the hub, and leave the fleet as it is",
		Long: "Remove the hub's Deployment, RBAC and finalizers.\n\n" +
			"CRDs, hub objects, works and agents stay, so no module is unloaded, no workload is deleted and no grant is " +
			"revoked, and a later install carries on. To take a cluster out of the fleet, unjoin it first.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(command.Context(), timeout)
			defer cancel()
			config, c, err := connect(cluster.ToRESTConfig)
			if err != nil {
				return err
			}
			side := install.HubSide()
			if agent {
				side = install.AgentSide()
			}
			if stopOnly {
				return side.Stop(ctx, config, command.OutOrStdout())
			}
			return uninstall(ctx, config, c, side, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.BoolVar(&agent, "agent", false, "remove the agent instead, from the cluster of the current kubeconfig")
	flags.BoolVar(&stopOnly, "stop-only", false, "remove only the Deployment and the finalizers, as the charts do before Helm uninstalls them")
	flags.DurationVar(&timeout, "timeout", 2*time.Minute, "give up after this long")
	return command
}

func uninstall(ctx context.Context, config *rest.Config, c client.Reader, side install.Side, out io.Writer) error {
	if err := install.RefuseHelmRelease(ctx, c, side.Name, "use `helm uninstall`"); err != nil {
		return err
	}
	if err := side.Uninstall(ctx, config, out); err != nil {
		return err
	}
	fmt.Fprintf(out, "Uninstalled %s. The CRDs, their objects and namespace %s stay.\n", side.Name, wire.SystemNamespace)
	return nil
}

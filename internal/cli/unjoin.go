package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/join"
)

type unjoinOptions struct {
	join.LeaveOptions
	spoke spokeFlags
}

func newUnjoinCommand(hub genericclioptions.RESTClientGetter) *cobra.Command {
	var (
		o       unjoinOptions
		timeout time.Duration
	)
	command := &cobra.Command{
		Use:   "unjoin NAME",
		Short: "Take a cluster out of the fleet",
		Long: "Revoke a cluster's access grants, node settings and credential, and take it out of the fleet. " +
			"Its drivers stay loaded and its manifests stay in place.\n\n" +
			"A cluster that runs the OCM add-on loses only the add-on, and its klusterlet takes over.",
		Example: "  kubectl muster unjoin edge-1 --spoke-context edge-1\n  kubectl muster unjoin edge-2 --force",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(command.Context(), timeout)
			defer cancel()
			o.Name, o.Progress = args[0], command.ErrOrStderr()
			return o.run(ctx, hub, command.OutOrStdout())
		},
	}
	o.spoke.add(command, "to remove the agent from it afterwards")
	flags := command.Flags()
	flags.BoolVar(&o.Purge, "purge", false, "unload the cluster's drivers and delete its manifests too")
	flags.BoolVar(&o.Force, "force", false, "finish without the cluster, and record what it has not confirmed")
	flags.DurationVar(&timeout, "timeout", 5*time.Minute, "stop waiting after this long; the hub carries on")
	return command
}

func (o *unjoinOptions) run(ctx context.Context, getter genericclioptions.RESTClientGetter, out io.Writer) error {
	_, hub, err := connect(getter.ToRESTConfig)
	if err != nil {
		return err
	}
	departure, err := join.Leave(ctx, hub, o.LeaveOptions)
	switch {
	case apierrors.IsNotFound(err) && o.spoke.given():
		fmt.Fprintf(out, "%s is not in the fleet\n", o.Name)
	case err != nil:
		return err
	case departure.AddOn:
		fmt.Fprintf(out, "Removed the add-on from %s; its klusterlet takes over\n", o.Name)
	default:
		fmt.Fprintf(out, "%s has left the fleet\n", o.Name)
	}
	if len(departure.Unconfirmed) > 0 {
		fmt.Fprintf(out, "These may still be in effect there, as ConfigMap %s records:\n", departure.Record)
		for _, subject := range departure.Unconfirmed {
			fmt.Fprintf(out, "  %s\n", wire.Message(subject))
		}
	}
	if departure.AddOn {
		return nil
	}
	if !o.spoke.given() {
		fmt.Fprintln(out, "Its agent is still installed. To remove it, repeat the command with --spoke-context or --spoke-kubeconfig.")
		return nil
	}
	config, spoke, err := o.spoke.connect()
	if err != nil {
		return err
	}
	if err := join.RemoveAgent(ctx, config, spoke, o.Name, o.Progress); err != nil {
		return err
	}
	fmt.Fprintln(out, "Removed its agent")
	return nil
}

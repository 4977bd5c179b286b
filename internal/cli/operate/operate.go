// Package operate holds the plugin's commands that answer an operator's questions and steer rollouts.
package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/yaml"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/internal/cli/screen"
)

// ErrNo ends a command that has printed its answer, and the answer is no: not ready, not the same, not mapped.
var ErrNo = errors.New("no")

// Commands returns this package's commands.
func Commands(flags genericclioptions.RESTClientGetter) []*cobra.Command {
	return []*cobra.Command{
		statusCommand(flags), whyCommand(flags), diffCommand(flags), preflightCommand(flags), kernelsCommand(flags),
		rolloutCommand(flags), approveCommand(flags),
	}
}

// run gives a command its connection and its screen.
func run(flags genericclioptions.RESTClientGetter, do func(ctx context.Context, h *hub, out *screen.Screen, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		h, err := connect(flags)
		if err != nil {
			return err
		}
		out := screen.New(command.OutOrStdout())
		err = do(command.Context(), h, out, args)
		return errors.Join(out.Flush(), err)
	}
}

// format is the value of --output.
type format string

const (
	formatWide format = "wide"
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) addTo(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "json, yaml, or wide to leave nothing out")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml", "wide"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if *f = format(value); !slices.Contains([]format{formatWide, formatJSON, formatYAML}, *f) {
		return errors.New("must be json, yaml or wide")
	}
	return nil
}

// answer is what a command has found.
type answer interface {
	print(out *screen.Screen, wide bool)
	yes() bool
}

// show prints an answer for people or for programs, and returns ErrNo if it is no.
func (f format) show(out *screen.Screen, a answer) error {
	var data []byte
	var err error
	switch f {
	case formatJSON:
		data, err = json.MarshalIndent(a, "", "  ")
		data = append(data, '\n')
	case formatYAML:
		data, err = yaml.Marshal(a)
		data = append([]byte("---\n"), data...)
	default:
		a.print(out, f == formatWide)
	}
	_, _ = out.Write(data)
	if err == nil && !a.yes() {
		return ErrNo
	}
	return err
}

func stateText(state hubv1.State) screen.Text {
	colours := map[hubv1.State]screen.Colour{
		hubv1.StateReady: screen.Green, hubv1.StateDegraded: screen.Red, hubv1.StateOffline: screen.Red,
		hubv1.StateProgressing: screen.Cyan, hubv1.StateWaiting: screen.Yellow, hubv1.StateRemoving: screen.Yellow,
	}
	return screen.Text{Colour: colours[state], Text: string(state)}
}

// fewNames is how many names a list shows without -o wide.
const fewNames = 5

// someOf lists the first of total names.
func someOf(names []string, total int, wide bool) string {
	if !wide {
		names = names[:min(len(names), fewNames)]
	}
	if total > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), total-len(names))
	}
	return strings.Join(names, ", ")
}

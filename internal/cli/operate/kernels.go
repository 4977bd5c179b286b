package operate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"k8s.io/cli-runtime/pkg/genericclioptions"

	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/internal/cli/screen"
)

func kernelsCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	var selector string
	var output format
	command := &cobra.Command{
		Use:   "kernels",
		Short: "List the fleet's kernels against its modules",
		Long:  "List the kernels that the fleet runs, and whether each module has a mapping for them on the clusters that it selects.",
		Args:  cobra.NoArgs,
		RunE: run(flags, func(ctx context.Context, h *hub, out *screen.Screen, _ []string) error {
			answer, err := h.kernels(ctx, selector)
			if err != nil {
				return err
			}
			return output.show(out, answer)
		}),
	}
	command.Flags().StringVarP(&selector, "selector", "l", "", "only the clusters with these labels")
	output.addTo(command)
	return command
}

// kernelList is the answer of `kernels`.
type kernelList struct {
	Kernels []kernelUse `json:"kernels"`
}

type kernelUse struct {
	Release  string     `json:"release"`
	Clusters []string   `json:"clusters"`
	Modules  []*mapping `json:"modules"`
}

func (h *hub) kernels(ctx context.Context, selector string) (*kernelList, error) {
	modules, clusters, err := h.modules(ctx, selector)
	if err != nil {
		return nil, err
	}
	running := map[string][]*fleet.Cluster{}
	for _, cluster := range clusters {
		for _, kernel := range cluster.Kernels {
			// One release may run on two architectures.
			if known := running[kernel.Release]; len(known) == 0 || known[len(known)-1] != cluster {
				running[kernel.Release] = append(known, cluster)
			}
		}
	}
	answer := &kernelList{Kernels: []kernelUse{}}
	for _, release := range slices.Sorted(maps.Keys(running)) {
		use := kernelUse{Release: release, Modules: mappings(modules, running[release], release)}
		for _, cluster := range running[release] {
			use.Clusters = append(use.Clusters, cluster.Name)
		}
		answer.Kernels = append(answer.Kernels, use)
	}
	slices.SortStableFunc(answer.Kernels, func(a, b kernelUse) int { return cmp.Compare(len(b.Clusters), len(a.Clusters)) })
	return answer, nil
}

func (*kernelList) yes() bool { return true }

func (k *kernelList) print(out *screen.Screen, wide bool) {
	if len(k.Kernels) == 0 {
		out.Printf("No cluster reports a kernel.")
		return
	}
	table := screen.Table{screen.Row("KERNEL", "CLUSTERS", "MODULE", "MAPPING")}
	for _, use := range k.Kernels {
		row := screen.Row(use.Release, strconv.Itoa(len(use.Clusters)), "-", "-")
		if len(use.Modules) == 0 {
			table = append(table, row)
		}
		for _, m := range use.Modules {
			row[2].Text, row[3] = m.Module, screen.Text{Colour: screen.Green, Text: "mapped"}
			switch {
			case m.Problem != "":
				row[3] = screen.Text{Colour: screen.Red, Text: m.Problem + " on " + someOf(m.Clusters, len(m.Clusters), wide)}
			case wide:
				row[3].Text = m.Image
			}
			table, row = append(table, row), screen.Row("", "", "", "")
		}
	}
	out.Table(table)
}

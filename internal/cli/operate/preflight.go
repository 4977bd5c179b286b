package operate

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/internal/cli/screen"
)

func preflightCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	var (
		kernel, selector string
		checkImages      bool
		output           format
	)
	command := &cobra.Command{
		Use:     "preflight --kernel RELEASE",
		Short:   "Check that every module is mapped for a kernel",
		Long:    "Check, before an upgrade, that every module is mapped for a kernel. Exits with 1 if one is not.",
		Example: "  kubectl muster preflight --kernel 6.8.0-45-generic -l ring=canary --check-images",
		Args:    cobra.NoArgs,
		RunE: run(flags, func(ctx context.Context, h *hub, out *screen.Screen, _ []string) error {
			modules, clusters, err := h.modules(ctx, selector)
			if err != nil {
				return err
			}
			answer := &preflight{Kernel: kernel, Modules: mappings(modules, clusters, kernel)}
			var group errgroup.Group
			group.SetLimit(concurrentReads)
			for _, m := range answer.Modules {
				if checkImages && m.resolved != nil {
					group.Go(func() error { h.checkImage(ctx, m); return nil })
				}
			}
			_ = group.Wait() // a failure is the module's problem
			return output.show(out, answer)
		}),
	}
	command.Flags().StringVar(&kernel, "kernel", "", "the release, as uname -r prints it")
	command.Flags().StringVarP(&selector, "selector", "l", "", "only the clusters with these labels")
	command.Flags().BoolVar(&checkImages, "check-images", false, "also ask the registries whether the images exist")
	cobra.CheckErr(command.MarkFlagRequired("kernel"))
	output.addTo(command)
	return command
}

const registryPatience = 30 * time.Second

func (h *hub) checkImage(ctx context.Context, m *mapping) {
	ctx, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	// The pull Secret may exist only on the spokes, and then the registry's refusal says so.
	secret := &corev1.Secret{}
	if ref := m.spec.ImageRepoSecret; ref != nil {
		if err := h.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: ref.Name}, secret); client.IgnoreNotFound(err) != nil {
			m.Problem = err.Error()
			return
		}
	}
	exists, err := images.LookUp(ctx, m.Image, images.ArchitectureOf(m.resolved.Kernel), m.resolved.RegistryTLS, secret.Data[corev1.DockerConfigJsonKey])
	switch {
	case err != nil:
		m.Problem = err.Error()
	case exists:
		m.Note = "exists"
	case m.resolved.Build != nil || m.resolved.Sign != nil:
		m.Problem = "not built yet; add the kernel to spec.upcomingKernels"
	default:
		m.Problem = "not in the registry"
	}
}

// preflight is the answer of `preflight`.
type preflight struct {
	Kernel  string     `json:"kernel"`
	Modules []*mapping `json:"modules"`
}

func (p *preflight) yes() bool {
	return !slices.ContainsFunc(p.Modules, func(m *mapping) bool { return m.Problem != "" })
}

func (p *preflight) print(out *screen.Screen, wide bool) {
	if len(p.Modules) == 0 {
		out.Printf("No module selects these clusters.")
		return
	}
	table := screen.Table{screen.Row("MODULE", "CLUSTERS", "RESULT", "DETAIL")}
	for _, m := range p.Modules {
		detail := slices.DeleteFunc([]string{m.Image, m.Note, m.Problem}, func(part string) bool { return part == "" })
		row := screen.Row(m.Module, strconv.Itoa(len(m.Clusters)), "", strings.Join(detail, ": "))
		if row[2] = (screen.Text{Colour: screen.Green, Text: "ok"}); m.Problem != "" {
			row[2] = screen.Text{Colour: screen.Red, Text: "FAIL"}
		}
		if wide || m.Problem != "" {
			row[3].Text += " (" + someOf(m.Clusters, len(m.Clusters), wide) + ")"
		}
		table = append(table, row)
	}
	out.Table(table)
	out.Line()
	if p.yes() {
		out.Printf("Every module is ready for kernel %s.", p.Kernel)
	} else {
		out.Printf("Not every module is ready for kernel %s.", p.Kernel)
	}
}

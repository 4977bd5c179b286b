package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/render"
	"muster.dev/muster/internal/cli/screen"
)

func diffCommand(flags genericclioptions.RESTClientGetter) *cobra.Command {
	var (
		files  []string
		output format
	)
	command := &cobra.Command{
		Use:   "diff -f FILE",
		Short: "Show which clusters would gain, change or lose what",
		Long: "Show which clusters would gain, change or lose what if the files were applied. It writes nothing, and " +
			"never shows a Secret's data. Exits with 1 if there is a difference.",
		Args: cobra.NoArgs,
	}
	command.RunE = run(flags, func(ctx context.Context, h *hub, out *screen.Screen, _ []string) error {
		proposal, err := h.propose(ctx, files, command.InOrStdin())
		if err != nil {
			return err
		}
		answer, err := h.diff(ctx, proposal)
		if err != nil {
			return err
		}
		return output.show(out, answer)
	})
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "file or folder of hub objects and their Secrets, or - for standard input")
	cobra.CheckErr(command.MarkFlagRequired("filename"))
	output.addTo(command)
	return command
}

// difference is the answer of `diff`.
type difference struct {
	Objects []objectDifference `json:"objects"`
	// Skipped names the documents that are neither hub objects nor their Secrets.
	Skipped []string `json:"skipped,omitempty"`
}

type objectDifference struct {
	Object    string    `json:"object"`
	Unchanged int       `json:"unchanged"`
	Changes   []*change `json:"changes,omitempty"`
}

// change is the same thing happening to some clusters.
type change struct {
	Action   action   `json:"action"`
	Clusters []string `json:"clusters"`
	// Diff is a unified diff of the manifests, or the error if the action is to fail.
	Diff string `json:"diff"`
}

type action string

const (
	actionFail   action = "fail"
	actionLose   action = "lose"
	actionChange action = "change"
	actionGain   action = "gain"
)

var actionOrder = []action{actionFail, actionLose, actionChange, actionGain}

// transition is the clusters that go from one content to another, so that it is compared once.
type transition struct {
	change
	from []*delivery.Work
	to   *render.Rendered
}

const concurrentReads = 16

func (h *hub) diff(ctx context.Context, p *proposal) (*difference, error) {
	surveyor, err := h.surveyor(ctx, "")
	if err != nil {
		return nil, err
	}
	surveyor.Sources = p.sources
	findings, err := surveyor.Survey(ctx, p.objects)
	if err != nil {
		return nil, err
	}
	answer := &difference{Objects: []objectDifference{}, Skipped: p.skipped}
	for _, f := range findings {
		if f.Stall != nil {
			return nil, fmt.Errorf("%s: %w", f.Key, f.Stall)
		}
		transitions, unchanged := transitionsOf(f, surveyor.Fleet)
		policy, _, _ := unstructured.NestedString(f.Object.Object, "spec", "deletionPolicy")
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(concurrentReads)
		for _, t := range transitions {
			group.Go(func() error { return h.compare(ctx, t, policy == string(hubv1.DeletionPolicyOrphan)) })
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		answer.Objects = append(answer.Objects, objectDifference{Object: f.Key.String(), Unchanged: unchanged, Changes: merge(transitions)})
	}
	return answer, nil
}

func transitionsOf(f *delivery.Finding, clusters *fleet.Registry) (transitions []*transition, unchanged int) {
	known := map[[2]string]*transition{}
	for _, standing := range f.Clusters {
		t, from, to := &transition{change: change{Action: actionLose}}, "", ""
		for _, work := range standing.Works {
			if work.DeletionTimestamp == nil && (len(t.from) == 0 || work.Namespace == t.from[0].Namespace) {
				t.from = append(t.from, work)
			}
		}
		if len(t.from) > 0 {
			from = cmp.Or(t.from[0].Content, standing.Cluster) // a work that was taken over has no hash yet
		}
		if standing.Selected {
			var err error
			switch t.to, err = f.Revision.Render(clusters.Cluster(standing.Cluster)); {
			case err != nil:
				t.Action, t.Diff, from, to = actionFail, err.Error(), "", err.Error()
			case len(t.to.Parts) == 0:
			case from == "":
				t.Action, to = actionGain, t.to.Content
			default:
				t.Action, to = actionChange, t.to.Content
			}
		}
		if from == to {
			if standing.Selected {
				unchanged++
			}
			continue
		}
		if known[[2]string{from, to}] == nil {
			known[[2]string{from, to}], transitions = t, append(transitions, t)
		}
		t = known[[2]string{from, to}]
		t.Clusters = append(t.Clusters, standing.Cluster)
	}
	return transitions, unchanged
}

func (h *hub) compare(ctx context.Context, t *transition, orphan bool) error {
	if t.Action == actionFail {
		return nil
	}
	var before, after []workv1.ManifestWorkSpec
	for _, digest := range t.from {
		work := &workv1.ManifestWork{}
		if err := h.Get(ctx, client.ObjectKeyFromObject(digest), work); client.IgnoreNotFound(err) != nil {
			return err
		}
		before = append(before, work.Spec)
	}
	if t.to != nil {
		after = t.to.Works
	}
	old, oldErr := manifestTexts(before)
	next, nextErr := manifestTexts(after)
	t.Diff = diffManifests(old, next, orphan && t.to == nil)
	return errors.Join(oldErr, nextErr)
}

// merge joins the transitions that read the same.
func merge(transitions []*transition) []*change {
	var changes []*change
	known := map[[2]string]*change{}
	for _, t := range transitions {
		if same := known[[2]string{string(t.Action), t.Diff}]; same != nil {
			same.Clusters = append(same.Clusters, t.Clusters...)
		} else {
			known[[2]string{string(t.Action), t.Diff}], changes = &t.change, append(changes, &t.change)
		}
	}
	for _, c := range changes {
		slices.Sort(c.Clusters)
	}
	slices.SortStableFunc(changes, func(a, b *change) int {
		return cmp.Or(cmp.Compare(slices.Index(actionOrder, a.Action), slices.Index(actionOrder, b.Action)), cmp.Compare(len(b.Clusters), len(a.Clusters)))
	})
	return changes
}

func (d *difference) yes() bool {
	return !slices.ContainsFunc(d.Objects, func(o objectDifference) bool { return len(o.Changes) > 0 })
}

func (d *difference) print(out *screen.Screen, wide bool) {
	verbs := map[action]string{
		actionFail: "would keep what they have", actionLose: "would lose it", actionChange: "would change", actionGain: "would gain it",
	}
	for i, object := range d.Objects {
		if i > 0 && len(object.Changes)+len(d.Objects[i-1].Changes) > 0 {
			out.Line()
		}
		sums := map[action]int{}
		for _, c := range object.Changes {
			sums[c.Action] += len(c.Clusters)
		}
		out.Paragraph(screen.Text{Colour: screen.Bold, Text: object.Object + ": "}, fmt.Sprintf("%d gain, %d change, %d lose, %d fail, %d same",
			sums[actionGain], sums[actionChange], sums[actionLose], sums[actionFail], object.Unchanged))
		for n, c := range object.Changes {
			out.Line()
			if n == fewCauses && !wide {
				out.Printf("and %d more distinct changes: see -o wide", len(object.Changes)-n)
				break
			}
			out.Printf("%s %s:", someOf(c.Clusters, len(c.Clusters), wide), verbs[c.Action])
			if c.Action == actionFail {
				out.Paragraph(screen.Text{Text: "  "}, c.Diff)
				continue
			}
			for line := range strings.Lines(c.Diff) {
				colour := map[byte]screen.Colour{'+': screen.Green, '-': screen.Red, '@': screen.Cyan}[line[0]]
				out.Line(screen.Text{Colour: colour, Text: strings.TrimSuffix(line, "\n")})
			}
		}
	}
	if len(d.Skipped) > 0 {
		out.Line()
		out.Printf("Skipped, as not hub objects: %s", someOf(d.Skipped, len(d.Skipped), wide))
	}
}

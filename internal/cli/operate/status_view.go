package operate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/internal/cli/screen"
)

func (s *fleetStatus) print(out *screen.Screen, wide bool) {
	who := screen.Counted(s.Clusters, "cluster")
	if s.cluster != "" {
		who = "Cluster " + s.cluster
	}
	switch {
	case s.Offline > 0 && s.cluster != "":
		who += " (offline)"
	case s.Offline > 0:
		who += fmt.Sprintf(" (%d offline)", s.Offline)
	}
	out.Printf("%s, %s", who, screen.Counted(len(s.Objects), "object"))
	if len(s.Objects) == 0 {
		return
	}

	s.printProblems(out, wide)
	out.Line()
	if matrix := s.matrix(); !s.single && matrix != nil && (wide || matrix.Width() <= out.Width) {
		out.Table(matrix)
	} else {
		out.Table(s.sums())
	}
	if s.single {
		s.Objects[0].printDetail(out, wide)
	}
}

// cause is one reason for which some objects are in one state on the same clusters.
type cause struct {
	hubv1.Problem
	objects []string
}

// causes merges what objects have in common: a cluster that is offline is one problem, not one for each object.
func (s *fleetStatus) causes() []*cause {
	var causes []*cause
	byIdentity := map[string]*cause{}
	for _, object := range s.Objects {
		for _, problem := range object.problems() {
			identity := fmt.Sprint(problem.State, problem.Reason, problem.Count, problem.Clusters)
			if problem.State != hubv1.StateOffline {
				identity += problem.Message
			}
			if known := byIdentity[identity]; known != nil {
				known.objects = append(known.objects, object.key())
				known.Message, _, _ = strings.Cut(known.Message, delivery.AtRevision)
				continue
			}
			byIdentity[identity] = &cause{Problem: problem, objects: []string{object.key()}}
			causes = append(causes, byIdentity[identity])
		}
	}
	slices.SortStableFunc(causes, func(a, b *cause) int {
		return cmp.Or(cmp.Compare(delivery.Urgency(a.State), delivery.Urgency(b.State)), cmp.Compare(b.Count, a.Count))
	})
	return causes
}

// problems names every cluster, where they are known one by one.
func (o *objectStatus) problems() []hubv1.Problem {
	if o.Clusters == nil {
		return o.Problems
	}
	var problems []hubv1.Problem
	for _, c := range o.Clusters {
		if !c.noteworthy {
			continue
		}
		at := slices.IndexFunc(problems, func(p hubv1.Problem) bool { return p.State == c.State && p.Reason == c.Reason })
		if at < 0 {
			at, problems = len(problems), append(problems, hubv1.Problem{State: c.State, Reason: c.Reason, Message: c.Message})
		}
		problems[at].Count, problems[at].Clusters = problems[at].Count+1, append(problems[at].Clusters, c.Name)
	}
	return problems
}

// fewCauses keeps the table in sight when everything is wrong at once.
const fewCauses = 10

func (s *fleetStatus) printProblems(out *screen.Screen, wide bool) {
	const labelWidth = len(hubv1.StateProgressing) + 1
	indent := screen.Text{Text: strings.Repeat(" ", labelWidth)}
	block := func(label screen.Text, lines ...string) {
		out.Line()
		label.Text = fmt.Sprintf("%-*s", labelWidth, label.Text)
		for _, line := range lines {
			if line != "" {
				out.Paragraph(label, line)
				label = indent
			}
		}
	}
	var unseen []string
	for _, object := range s.Objects {
		if stalled := meta.FindStatusCondition(object.Conditions, wire.ConditionStalled); meta.IsStatusConditionTrue(object.Conditions, wire.ConditionStalled) {
			block(screen.Text{Colour: screen.Red, Text: "Stalled"}, object.key()+" ("+stalled.Reason+")", stalled.Message)
		}
		if object.Unseen {
			unseen = append(unseen, object.key())
		}
	}
	if len(unseen) > 0 {
		block(screen.Text{Colour: screen.Yellow, Text: "Unseen"}, someOf(unseen, len(unseen), wide),
			"the hub has not reported on the latest edit; if this lasts, check that muster-hub is running")
	}
	for i, c := range s.causes() {
		if i == fewCauses && !wide {
			block(screen.Text{}, "and more: see -o wide")
			break
		}
		objects := someOf(c.objects, len(c.objects), wide)
		if len(c.objects) > 2 && !wide {
			objects = screen.Counted(len(c.objects), "object")
		}
		message := c.Message
		if c.Count > 1 && message != "" && (c.State == hubv1.StateDegraded || c.State == hubv1.StateOffline) {
			message = c.Clusters[0] + ": " + message
		}
		block(stateText(c.State), objects+" ("+c.Reason+")", "on "+someOf(c.Clusters, int(c.Count), wide), message)
	}
}

// matrix has a column for each cluster. It is nil if there are too many.
func (s *fleetStatus) matrix() screen.Table {
	columns := map[string]int{}
	for _, object := range s.Objects {
		for _, c := range object.Clusters {
			columns[c.Name] = 0
		}
	}
	if len(columns) == 0 || len(columns) > smallFleet {
		return nil
	}
	header := append([]string{"OBJECT", "READY"}, slices.Sorted(maps.Keys(columns))...)
	table := screen.Table{screen.Row(header...)}
	for _, object := range s.Objects {
		row := screen.Row(slices.Repeat([]string{"-"}, len(header))...)
		row[0].Text, row[1].Text = object.key(), object.readyOfDesired()
		for _, c := range object.Clusters {
			row[2+slices.Index(header[2:], c.Name)] = stateText(c.State)
		}
		table = append(table, row)
	}
	if s.cluster != "" {
		for i := range table {
			table[i] = slices.Delete(table[i], 1, 2)
		}
	}
	return table
}

func (s *fleetStatus) sums() screen.Table {
	table := screen.Table{screen.Row("OBJECT", "READY", "OTHERS")}
	for _, object := range s.Objects {
		row := screen.Row(object.key(), object.readyOfDesired(), others(object.Counts))
		if object.NumberDegraded+object.NumberOffline > 0 {
			row[2].Colour = screen.Red
		}
		table = append(table, row)
	}
	return table
}

func (o *objectStatus) readyOfDesired() string {
	return fmt.Sprintf("%d/%d", o.NumberReady, o.NumberDesired)
}

// others counts the clusters that are not simply Ready.
func others(counts hubv1.Counts) string {
	var parts []string
	for _, part := range []struct {
		count int32
		state string
	}{
		{counts.NumberDegraded, "degraded"}, {counts.NumberOffline, "offline"}, {counts.NumberProgressing, "progressing"},
		{counts.NumberWaiting, "waiting"}, {counts.NumberRemoving, "removing"}, {counts.NumberUnverified, "unverified"},
	} {
		if part.count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", part.count, part.state))
		}
	}
	return strings.Join(parts, ", ")
}

func (o *objectStatus) printDetail(out *screen.Screen, wide bool) {
	out.Line()
	revision := cmp.Or(o.Revision, "none")
	if o.Rollout != nil {
		revision += ", rollout " + string(o.Rollout.Phase)
	}
	out.Paragraph(screen.Text{Text: "Revision: "}, revision)
	// Only clusters on the current revision count their nodes, so none does after a rollback.
	if len(o.Nodes) > 0 && o.NumberApplied > 0 {
		out.Paragraph(screen.Text{Text: "Nodes:    "}, nodeTotals(o.Nodes))
	}
	if len(o.Clusters) == 0 || len(o.Clusters) > smallFleet && !wide {
		return
	}
	table := screen.Table{screen.Row("CLUSTER", "STATE", "REVISION", "REASON")}
	for _, c := range o.Clusters {
		row := screen.Row(c.Name, "", cmp.Or(c.Revision, "-"), c.Reason)
		if row[1] = stateText(c.State); wide && c.Message != "" {
			row[3].Text = strings.TrimPrefix(c.Reason+": "+c.Message, ": ")
		}
		table = append(table, row)
	}
	out.Line()
	out.Table(table)
}

// nodeTotals puts the largest first, which is the number targeted.
func nodeTotals(nodes map[string]int32) string {
	keys := slices.SortedFunc(maps.Keys(nodes), func(a, b string) int {
		return cmp.Or(cmp.Compare(nodes[b], nodes[a]), strings.Compare(b, a))
	})
	for i, key := range keys {
		keys[i] = fmt.Sprintf("%d %s", nodes[key], key)
	}
	return strings.Join(keys, ", ")
}

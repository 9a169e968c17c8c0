package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/addon-scheduler/addon-scheduler/internal/cli/terminal"
	"github.com/addon-scheduler/addon-scheduler/internal/plan"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
)

type report struct{ *plan.Plan }

func (p report) Print(out *terminal.Page) {
	for _, t := range p.Taints {
		out.Line(fmt.Sprintf("Assuming the taint %s on %s (%s).", t.Taint, words.Count(t.Nodes, "node"), t.Selector))
	}
	planned := [][]string{{"NAMESPACE", "WORKLOAD", "TODAY", "WITH ADDON-SCHEDULER", "HOW"}}
	displaced := [][]string{{"NAMESPACE", "WORKLOAD", "MOVES", "TODAY", "WITH ADDON-SCHEDULER", "HOW"}}
	var whyPending []string
	pending := 0
	for _, pods := range p.ByWorkload() {
		today, with, moves := words.Tally{}, words.Tally{}, words.Tally{}
		var ways []string
		for _, pod := range pods {
			today[cmp.Or(pod.Today.Pool, "Pending")]++
			with[cmp.Or(pod.Pool, "Pending")]++
			if pod.Evicted {
				moves["evicted"]++
			} else {
				moves["at next restart"]++
			}
			ways = words.AppendNew(ways, how(pod))
		}
		first := pods[0]
		if i := slices.IndexFunc(pods, func(pod *plan.Pod) bool { return pod.Node == "" }); i >= 0 {
			whyPending = append(whyPending, fmt.Sprintf("%s/%s: %s.", first.Namespace, first.Ref(), pods[i].Reason))
		}
		pending += with["Pending"]
		row := []string{first.Namespace, first.Ref().String(), today.String(), with.String(), strings.Join(ways, ", ")}
		if first.RunningOn == "" {
			planned = append(planned, row)
		} else {
			displaced = append(displaced, slices.Insert(row, 2, moves.String()))
		}
	}

	if len(planned) > 1 {
		out.Gap()
		out.Table(planned...)
	}
	if len(displaced) > 1 {
		out.Section("Running pods that do not tolerate it, and where they could come back")
		out.Table(displaced...)
	} else if len(p.Taints) > 0 && !p.EvictsReplaced {
		out.Section("No running pod has to move.")
	}
	out.Gap()
	out.Line(fmt.Sprintf("With addon-scheduler, %d of %s placed and %d Pending.", len(p.Pods)-pending, words.Count(len(p.Pods), "pod"), pending))

	out.List("Pending", "", whyPending)
	if len(p.MarkNamespaces) > 0 {
		out.Section("Mark these namespaces first")
		out.Line("  " + words.MarkCommand(p.MarkNamespaces...))
		if p.PendingAfterMarks > 0 {
			out.Line(words.Count(p.PendingAfterMarks, "pod") + " would still be Pending.")
		}
	}
	out.List("Warnings", terminal.Yellow, p.Warnings)
	out.List("Notes", "", p.Notes)
}

func how(p *plan.Pod) string {
	switch {
	case p.Rule == "":
		return "no add-on"
	case p.Way == "":
		return "unaided"
	}
	return string(p.Way)
}

package doctor

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/addon-scheduler/addon-scheduler/internal/cli/terminal"
	"github.com/addon-scheduler/addon-scheduler/internal/diagnose"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
)

// maxRows keeps a section to a screen. The JSON has every row.
const maxRows = 25

type report struct{ *diagnose.Checkup }

func (c report) Print(out *terminal.Page) {
	pools := [][]string{{"POOL", "NODES", "LEAVING", "ADD-ONS", "TAINTS"}}
	for _, p := range c.Pools {
		pools = append(pools, []string{p.Name, strconv.Itoa(p.Nodes), strconv.Itoa(p.Leaving), strconv.Itoa(p.Addons), p.Taints.String()})
	}
	out.Table(pools...)
	out.Gap()
	out.Table([]string{"Scheduler:", c.Scheduler.State + ": " + c.Scheduler.Detail}, []string{"Routing:", c.Routing.State + ": " + c.Routing.Detail})

	printRows(out, "Pending pods", "NAMESPACE WORKLOAD PODS ADD-ON CAUSE", c.Pending, func(p diagnose.PendingPods) []string {
		addon := "not marked"
		if p.Rule != "" {
			addon = "rule " + p.Rule
		}
		return []string{p.Namespace, p.Ref().String(), strconv.Itoa(len(p.Pods)), addon, p.Cause}
	})
	if len(c.Pending) > 0 {
		out.Line("For a fix: " + words.Shell("kubectl", "addons", "explain", c.Pending[0].Pods[0], "-n", c.Pending[0].Namespace))
	}
	printRows(out, "Add-ons on spot or draining nodes", "NAMESPACE WORKLOAD PODS NODES", c.AtRisk, func(a diagnose.AddonsAtRisk) []string {
		return []string{a.Namespace, a.Ref().String(), strconv.Itoa(len(a.Pods)), a.Risk}
	})
	printRows(out, "DaemonSets that miss a pool: no pod exists there until the template tolerates it", "NAMESPACE DAEMONSET POOL NODES TOLERATIONS", c.DaemonSets, func(m diagnose.MissedPool) []string {
		return []string{m.Namespace, m.Name, m.Pool, strconv.Itoa(m.Nodes), flowYAML(m.Tolerations)}
	})
	printRows(out, "Nodes stuck draining", "NODE POOL FOR HELD-BY", c.Draining, func(n diagnose.DrainingNode) []string {
		var holders []string
		for _, pod := range n.HeldBy {
			grace := duration.HumanDuration(time.Duration(pod.GracePeriodSeconds) * time.Second)
			holders = append(holders, fmt.Sprintf("%s/%s (grace period %s)", pod.Namespace, pod.Name, grace))
		}
		if len(holders) == 0 {
			holders = []string{"no terminating pod; check disruption budgets"}
		}
		return []string{n.Name, n.Pool, n.Age, words.Some(holders)}
	})
	if len(c.Draining) > 0 {
		out.Line("On Azure, an older cluster-autoscaler counts such nodes as capacity on its way, and adds no node.")
		out.Line("That is fixed in 1.31.0, 1.30.3, 1.29.5 and 1.28.7, with a follow-up in 1.36.0.")
	}
	if !c.HasFindings() {
		out.Section("No problems found.")
	}
	out.List("Warnings", terminal.Yellow, c.Warnings)
	out.List("Notes", "", c.Notes)
}

func printRows[T any](out *terminal.Page, heading, columns string, items []T, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	rows := [][]string{strings.Fields(columns)}
	for _, item := range items[:min(len(items), maxRows)] {
		rows = append(rows, row(item))
	}
	out.Section(heading)
	out.Table(rows...)
	if len(items) > maxRows {
		out.Line(fmt.Sprintf("... and %d more; -o json lists them all.", len(items)-maxRows))
	}
}

// flowYAML writes tolerations so that they can be pasted into a manifest or a values file.
func flowYAML(tolerations []v1.Toleration) string {
	var items []string
	for _, t := range tolerations {
		items = append(items, fmt.Sprintf("{key: %q, value: %q, effect: %s}", t.Key, t.Value, t.Effect))
	}
	return strings.Join(items, ", ")
}

package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addon-scheduler/addon-scheduler/internal/inventory"
	"github.com/addon-scheduler/addon-scheduler/internal/pending"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
)

// ByWorkload groups the pods, in the order of each workload's first.
func (p *Plan) ByWorkload() [][]*Pod {
	var groups [][]*Pod
	position := map[workload.Ref]int{}
	for _, pod := range p.Pods {
		i, seen := position[pod.Ref()]
		if !seen {
			i, position[pod.Ref()] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], pod)
	}
	return groups
}

func (p *Plan) addWarnings(cluster *simulate.Cluster) {
	running := p.source.RunningPods()
	for _, pods := range p.ByWorkload() {
		if warning := cluster.ArchitectureWarning(pods[0].pod); warning != "" {
			p.Warnings = append(p.Warnings, warning)
		}
		// A taint may move only some of a workload's pods.
		if pods[0].Kind == "DaemonSet" || pods[0].running != nil && running[pods[0].Ref()] > len(pods) ||
			slices.ContainsFunc(pods, func(pod *Pod) bool { return pod.Node == "" }) {
			continue
		}
		nodes, pools, zones, zonesBefore := sets.New[string](), sets.New[string](), sets.New[string](), sets.New[string]()
		addZone := func(zones sets.Set[string], name string) {
			if node := cluster.Node(name); node != nil && node.Labels[v1.LabelTopologyZone] != "" {
				zones.Insert(node.Labels[v1.LabelTopologyZone])
			}
		}
		for _, pod := range pods {
			nodes.Insert(pod.Node)
			pools.Insert(pod.Pool)
			addZone(zones, pod.Node)
			addZone(zonesBefore, cmp.Or(pod.RunningOn, pod.Today.Node))
		}
		name := pods[0].Namespace + "/" + pods[0].Ref().String()
		if len(pods) > 1 && len(nodes) == 1 {
			p.Warnings = append(p.Warnings, fmt.Sprintf("All %d replicas of %s share one node, %s.", len(pods), name, pods[0].Node))
		}
		if len(zonesBefore) > max(1, len(zones)) {
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s loses its zone spread: %s today, %d with addon-scheduler.", name, words.Count(len(zonesBefore), "zone"), len(zones)))
		}
		if len(pools) == 1 && pools.Has(v1alpha1.PoolSpot) {
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s runs only on spot nodes, which can vanish together.", name))
		}
	}
}

func (p *Plan) addAssumptions() {
	if slices.ContainsFunc(p.Pods, func(pod *Pod) bool { return pod.Node == "" && pending.MayPreempt(pod.pod) }) {
		p.Notes = append(p.Notes, "Preemption is not simulated: a Pending pod with a high priority may still evict others.")
	}
	if p.HasFindings() && slices.ContainsFunc(p.Pods, func(pod *Pod) bool {
		return pod.Node != "" && pod.running == nil && strings.HasSuffix(pod.Kind, "Job")
	}) {
		p.Notes = append(p.Notes, "Jobs are taken to run beside the other workloads, though a hook may finish first and free its room.")
	}
	if len(p.source.Config.Extenders) > 0 {
		p.Notes = append(p.Notes, "The configuration's extenders were not asked.")
	}
	routing, installed := p.source.Routing()
	whose := "the chart's default"
	if installed {
		whose = "the installed"
	}
	p.Notes = slices.Concat([]string{
		fmt.Sprintf("Assumes %s routing (%s) and rescue, with rules from %s.", whose, inventory.DescribeRouting(routing), p.source.ConfigOrigin),
		"Nodes that an autoscaler adds, and sidecars that a webhook injects, are unknown.",
	}, p.source.Notes, p.Notes)
}

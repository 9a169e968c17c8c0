package disruption

import (
	"encoding/json"
	"slices"

	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// likeliestNodeThatFits returns the likeliest of the nodes that pass the scheduler's filters, or nil. Most often that is
// the likeliest of all, and only one node is filtered.
func (p *play) likeliestNodeThatFits(next *pod) *node {
	if room, isKnown := p.mostRoom[next.template.suitableNodes]; isKnown && !isWithin(next.requests, room) {
		return nil
	}
	likeliest := p.likeliestNodeFor(next, func(*node) bool { return true })
	if likeliest == nil {
		p.mostRoom[next.template.suitableNodes] = p.mostRoomFor(next.template)
		return nil
	}
	filter := p.filterFor(next)
	if filter(likeliest.Name) == "" {
		return likeliest
	}
	isZoneRefused := make([]bool, len(p.zones))
	return p.likeliestNodeFor(next, func(n *node) bool {
		if isZoneRefused[n.zone] {
			return false
		}
		refusedBy := filter(n.Name)
		isZoneRefused[n.zone] = holdsForTheZone(refusedBy, next.Pod)
		return refusedBy == ""
	})
}

// holdsForTheZone reports whether a plugin that has refused the pod one node would refuse it every other of that zone.
func holdsForTheZone(refusedBy string, pod *v1.Pod) bool {
	return refusedBy == names.PodTopologySpread && !slices.ContainsFunc(hardSpreadsOf(pod), func(spread v1.TopologySpreadConstraint) bool {
		return spread.TopologyKey != v1.LabelTopologyZone
	})
}

// likeliestNodeFor returns the node that the default scheduler would most likely score best, or nil if none that the pod
// could use has room and fits. That is the emptiest one, once the pod is apart from its siblings by node and then by zone.
func (p *play) likeliestNodeFor(next *pod, fits func(*node) bool) (likeliest *node) {
	onNode, inZone := map[*node]int{}, make([]int, len(p.zones))
	for _, sibling := range next.app.pods {
		if sibling.node != nil {
			onNode[sibling.node]++
			inZone[sibling.node.zone]++
		}
	}
	// A volume most likely ties the pod to its zone.
	if workload.HasClaims(next.Pod) {
		inZone[next.lastNode.zone] = -len(next.app.pods) * len(next.app.pods)
	}
	suitable, least := p.suitableNodesFor(next.template), 0.0
	for i, n := range p.nodes {
		if !n.isOpen || !suitable[i] || !n.hasRoomFor(next.requests) {
			continue
		}
		// The load is below 1, so it only breaks ties. The lookup by node is slow, and can only raise the cost.
		cost := float64(inZone[n.zone]) + n.load()
		if likeliest != nil && cost >= least {
			continue
		}
		cost += float64(onNode[n] * len(next.app.pods))
		if (likeliest == nil || cost < least) && fits(n) {
			likeliest, least = n, cost
		}
	}
	return likeliest
}

// mostRoomFor returns, for each resource, the most that is free on any open node that suits the template.
func (p *play) mostRoomFor(t *template) (most placement.Resources) {
	for i, isSuitable := range p.suitableNodesFor(t) {
		if room := p.nodes[i].room(); isSuitable && p.nodes[i].isOpen {
			most = placement.Resources{MilliCPU: max(most.MilliCPU, room.MilliCPU), Memory: max(most.Memory, room.Memory), Pods: max(most.Pods, room.Pods)}
		}
	}
	return most
}

// load returns the mean share of the node's CPU, memory and pods that is requested.
func (n *node) load() float64 {
	share := func(part, whole int64) float64 { return float64(part) / float64(whole+1) }
	return (share(n.requested.MilliCPU, n.allocatable.MilliCPU) + share(n.requested.Memory, n.allocatable.Memory) + share(n.requested.Pods, n.allocatable.Pods)) / 3
}

// suitableNodesFor returns, by index, whether each node's lasting taints and its labels allow the template's pods.
// Templates that ask for the same share one answer.
func (p *play) suitableNodesFor(t *template) []bool {
	if t.suitableNodes == nil {
		key := suitabilityKey(t.Pod)
		if p.suitableNodes[key] == nil {
			p.suitableNodes[key] = new([]bool)
		}
		t.suitableNodes = p.suitableNodes[key]
	}
	known := t.suitableNodes
	if len(*known) < len(p.nodes) {
		affinity := nodeaffinity.GetRequiredNodeAffinity(t.Pod)
		for _, n := range p.nodes[len(*known):] {
			selected, _ := affinity.Match(n.healthy) // The API server has validated the affinity.
			*known = append(*known, selected && placement.ToleratesNode(t.Spec.Tolerations, n.healthy))
		}
	}
	return *known
}

func suitabilityKey(pod *v1.Pod) string {
	asked := v1.PodSpec{Tolerations: pod.Spec.Tolerations, NodeSelector: pod.Spec.NodeSelector}
	if pod.Spec.Affinity != nil {
		asked.Affinity = &v1.Affinity{NodeAffinity: pod.Spec.Affinity.NodeAffinity}
	}
	text, _ := json.Marshal(asked) // A PodSpec always encodes.
	return string(text)
}

// forgetSuitabilityFrom drops the answers for the nodes from an index on, which an undo has taken away.
func (p *play) forgetSuitabilityFrom(index int) {
	for _, known := range p.suitableNodes {
		*known = (*known)[:min(len(*known), index)]
	}
}

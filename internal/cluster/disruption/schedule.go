package disruption

import (
	"cmp"
	"slices"
	"strings"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// settle places the waiting pods and lets them become Ready, until that lets no other pod start.
func (p *play) settle() {
	for p.startWaiting(); len(p.starting) > 0; p.startWaiting() {
		for _, started := range p.starting {
			p.setReady(started, started.node != nil && !started.isBroken)
		}
		p.starting = nil
	}
}

// startWaiting places each waiting pod that a node can take, and the successors of any pods that those preempt.
func (p *play) startWaiting() {
	p.check(p.ctx.Err())
	slices.SortStableFunc(p.waiting, func(a, b *pod) int { return cmp.Compare(b.priority(), a.priority()) })
	var unplaced []*pod
	fitsNowhere := map[*template]bool{}
	p.mostRoom, p.terminating = map[*[]bool]placement.Resources{}, map[*node][]*pod{}
	defer p.letVictimsStop()
	for len(p.waiting) > 0 {
		next := p.takeNextWaiting()
		var target *node
		if p.err == nil && p.admit(next) == nil && !fitsNowhere[next.template] {
			target = p.findNodeFor(next)
			fitsNowhere[next.template] = target == nil
		}
		if target == nil {
			unplaced = append(unplaced, next)
			continue
		}
		p.bind(next, target)
		p.starting = append(p.starting, next)
	}
	p.waiting = unplaced
}

// findNodeFor returns the node that the pod gets, by scheduling, by preemption or from an autoscaler, or nil.
func (p *play) findNodeFor(next *pod) *node {
	switch {
	case p.AssumesRoom:
		return p.spareNodeFor(next)
	case next.app.isPerNode && next.lastNode.hasRoomFor(next.requests):
		return next.lastNode
	case next.app.isPerNode:
		return nil
	}
	if target := p.schedule(next); target != nil {
		return target
	}
	p.isCrowded = true
	target := p.preemptFor(next)
	if target == nil {
		target = p.growFor(next)
	}
	if target != nil {
		p.mostRoom = map[*[]bool]placement.Resources{}
	}
	return target
}

// schedule returns the node that the scheduler chooses, or nil. In a large cluster it scores no application's pod, because
// scoring every node for every pod takes time that grows with the cluster's square.
func (p *play) schedule(next *pod) *node {
	if p.IsLarge() && p.Schedule == nil && p.ruleFor(next.Pod) == nil {
		return p.likeliestNodeThatFits(next)
	}
	return p.nodesByName[p.askTheScheduler(next).Node]
}

func (p *play) askTheScheduler(next *pod) simulate.Outcome {
	schedule := p.Cluster.ScheduleWithDefault
	switch {
	case p.Schedule != nil:
		schedule = p.Schedule
	case p.IsInstalled:
		schedule = p.Cluster.Schedule
	}
	p.beginDecision()
	outcome, err := schedule(p.ctx, next.Pod)
	p.check(err)
	return outcome
}

// fitsOn reports whether the pod could run on the node. For an add-on, no other node may have room.
func (p *play) fitsOn(next *pod, n *node) bool {
	if p.ruleFor(next.Pod) != nil {
		return p.askTheScheduler(next).Node == n.Name
	}
	p.decisions++
	return p.filterFor(next)(n.Name) == ""
}

// beginDecision counts a decision of the scheduler and, in a variant, changes which of several equal nodes it chooses.
func (p *play) beginDecision() {
	p.decisions++
	if p.shuffle != nil {
		p.Cluster.TieBreakSeed = p.shuffle.Uint32()
	}
}

// spareNodeFor returns a node for the pod alone, under AssumesRoom. The simulated scheduler does not know it.
func (p *play) spareNodeFor(next *pod) *node {
	object := *next.lastNode.healthy
	object.Name = "spare-for-" + next.Name
	spare := &node{Node: &object, healthy: &object, like: next.lastNode.like, pool: next.lastNode.pool, isOpen: true}
	p.nodesByName[spare.Name] = spare
	p.onUndo(func() { delete(p.nodesByName, spare.Name) })
	return spare
}

// whyItWaits returns the harm of a pod that has found no node.
func (p *play) whyItWaits(waiting *pod) Harm {
	if webhook := p.admit(waiting); webhook != nil {
		return Harm{Outcome: Pending, Cause: WebhookRefuses, Why: "its new pod is refused, because " + webhook.String() + " is down"}
	}
	harm := Harm{Outcome: Pending, Cause: NoNodeFits, Why: "its new pod fits no node"}
	switch {
	case waiting.app.isPerNode:
		harm.Why = "its new pod has no room on " + waiting.lastNode.Name
	case workload.HasClaims(waiting.Pod):
		harm.Why += " that can reach its volume"
	}
	if waiting.whyItWasCreated != "" {
		harm.Why = waiting.whyItWasCreated + ", and " + harm.Why
	}
	if !p.IsLarge() && !waiting.app.isPerNode {
		harm.Detail, _, _ = strings.Cut(p.askTheScheduler(waiting).Reason, ". ")
	}
	return harm
}

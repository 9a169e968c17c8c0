package disruption

import (
	"slices"
	"strings"

	"github.com/addon-scheduler/addon-scheduler/internal/move"
)

// Drainer describes how a tool empties a node.
type Drainer struct {
	// Name and Patience complete a sentence about a blocked drain, such as "AKS" and "fails after 30 minutes".
	Name, Patience string
	// DeletesPods says that it asks for no eviction, so neither a budget nor the keeper has a say.
	DeletesPods bool
	// RefusesBarePods says that it stops at a pod that nothing would replace.
	RefusesBarePods bool
	// StopsAtZeroBudgets says that it does not begin under maxUnavailable: 0. IsKarpenter says that it does not begin under
	// any budget that allows no eviction, or for a pod with the annotation karpenter.sh/do-not-disrupt.
	StopsAtZeroBudgets, IsKarpenter bool
}

// Kubectl is kubectl drain --ignore-daemonsets --delete-emptydir-data.
var Kubectl = Drainer{Name: "kubectl drain", Patience: "waits for ever", RefusesBarePods: true}

// Drain returns the event in which the nodes are drained at once, and stay cordoned.
func Drain(names ...string) Event {
	return Event{func(p *play) {
		p.beginStep(strings.Join(names, ", "))
		p.drain(p.nodesNamed(names), Kubectl)
	}}
}

// DrainEach returns the event in which each of the nodes is drained, by itself.
func DrainEach(names []string) (event Event) {
	for _, name := range names {
		event = append(event, Drain(name)...)
	}
	return event
}

// eviction is a pod that a drainer has yet to evict.
type eviction struct {
	*pod
	// notHeld is set once the keeper is known to start no replacement for the pod.
	notHeld move.Blocker
}

func (e *eviction) explain(harm Harm) Harm {
	harm.WhyNotHeld, harm.KeeperLackedRoom = e.notHeld.Message, e.notHeld.Code == move.NoRoom
	return harm
}

// drain cordons the nodes and empties them. A drainer asks for all its evictions at once, and again for those that are
// refused. If that can never end, the play goes on as if somebody deleted the pod, to show what else would happen.
func (p *play) drain(nodes []*node, drainer Drainer) {
	p.cordon(nodes)
	var left []*eviction
	for _, n := range nodes {
		for _, running := range n.pods {
			if !running.app.isPerNode {
				left = append(left, &eviction{pod: running})
			}
		}
	}
	shuffle(p, left)
	for _, e := range left {
		if harm, stops := drainer.stopsAt(e.pod, p); stops {
			p.harm(e.app, harm)
		}
	}
	for len(left) > 0 {
		if !p.askForEvictions(left, drainer) {
			blocked := left[0]
			p.harm(blocked.app, blocked.explain(p.whyItsBudgetBlocks(blocked.pod)))
			p.restart(blocked.pod, Harm{})
		}
		p.settle()
		left = slices.DeleteFunc(left, func(e *eviction) bool { return e.node == nil })
	}
}

// askForEvictions plays one round of requests, and reports whether that has changed anything.
func (p *play) askForEvictions(left []*eviction, drainer Drainer) (changed bool) {
	var held []*eviction
	for _, e := range left {
		switch {
		case drainer.DeletesPods:
		case p.isHeld(e):
			held = append(held, e)
			continue
		case !e.mayBeEvicted():
			continue
		}
		p.restart(e.pod, e.explain(Harm{}))
		changed = true
	}
	// The successors of the evicted pods are most often created before the keeper's replacements, and take their room first.
	if p.goesAsUsual() {
		p.startWaiting()
	}
	for _, e := range held {
		if e.node != nil {
			e.notHeld = p.replaceFirst(e.pod, move.ByDrain)
		}
	}
	return changed || len(held) > 0
}

// stopsAt returns why the drainer would not even begin, because of the pod. The keeper never hears of such a drain.
func (d Drainer) stopsAt(running *pod, p *play) (harm Harm, stops bool) {
	harm = Harm{Outcome: Blocks, Cause: BudgetAllowsNone}
	for _, b := range running.app.budgets {
		if d.IsKarpenter && b.allowsNone() || d.StopsAtZeroBudgets && move.ForbidsDisruption(b.PodDisruptionBudget) {
			harm.Why = "its disruption budget " + b.Name + " allows no eviction even when every replica is Ready, so " + d.Name + " does not begin"
		}
	}
	annotation := move.AsksToStay(running.Pod, p.Snapshot.Now)
	switch {
	case d.IsKarpenter && strings.HasPrefix(annotation, "karpenter.sh/") && !p.Changes.Workloads[running.app.ref].LosesDoNotDisrupt:
		harm.Cause, harm.Why = DoNotDisrupt, "it has the annotation "+annotation
	case d.RefusesBarePods && !running.hasController():
		harm.Cause, harm.Why = NoController, "it is a bare pod, which "+d.Name+" refuses to delete without --force"
	}
	return harm, harm.Why != ""
}

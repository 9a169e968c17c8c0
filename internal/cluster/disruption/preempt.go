package disruption

import (
	"cmp"
	"math"
	"slices"
	"time"

	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/addon-scheduler/addon-scheduler/internal/lists"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// maxPreemptionCandidates is how many nodes' victims are compared.
const maxPreemptionCandidates = 10

// preemption is a node, and the pods that must leave it for another to fit.
type preemption struct {
	node *node
	// victims is sorted by importance, the most important first.
	victims []*pod
	// budgetViolations counts the victims that a disruption budget would not let go.
	budgetViolations int
}

// preemptFor evicts pods of a lower priority to make room for the pod, and returns their node. It returns nil if the pod
// may not preempt, or that would not help. It follows the rules of the scheduler's DefaultPreemption plugin.
func (p *play) preemptFor(next *pod) *node {
	if !placement.AllowsPreemption(next.Pod) || next.priority() <= p.lowestPriority {
		return nil
	}
	best := p.choosePreemption(next)
	if best == nil {
		return nil
	}
	// A victim's successor is created at once, so it most often looks for a node before any room is left over on this one.
	roomIsKept := p.goesAsUsual()
	for _, victim := range best.victims {
		if slices.Contains(p.terminating[best.node], victim) {
			continue
		}
		why := "it is preempted by " + next.app.ref.Qualified()
		p.restart(victim, Harm{Cause: Preempted, Why: why}).whyItWasCreated = why
		if roomIsKept {
			p.terminating[best.node] = append(p.terminating[best.node], victim)
			p.occupy(victim, best.node)
		}
	}
	return best.node
}

// choosePreemption returns the preemption that the scheduler would choose, or nil. Nearly always the pod lacks only room.
// So in a large cluster sums choose first, and the slow filters need only confirm that one choice.
func (p *play) choosePreemption(next *pod) *preemption {
	if p.IsLarge() {
		best := p.cheapestPreemption(next, victimsBySums)
		if best != nil && p.byFilters(best.node, next).fitsWithout(best.victims) {
			return best
		}
	}
	return p.cheapestPreemption(next, p.victimsByFilters)
}

// cheapestPreemption compares the first few nodes on which the search finds victims. It returns nil if there are none.
func (p *play) cheapestPreemption(next *pod, search victimSearch) *preemption {
	var candidates []preemption
	// An add-on may use a node whose taints it does not tolerate.
	suitable, isAddon := p.suitableNodesFor(next.template), p.ruleFor(next.Pod) != nil
	for offset := range p.nodes {
		i := (p.firstToPreemptOn + offset) % len(p.nodes)
		if len(candidates) == maxPreemptionCandidates {
			p.firstToPreemptOn = i
			break
		}
		n := p.nodes[i]
		isCandidate := n.isOpen && (suitable[i] || isAddon)
		if !isCandidate {
			continue
		}
		if candidate := p.preemptionOn(n, next, search); len(candidate.victims) > 0 {
			candidates = append(candidates, candidate)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	shuffle(p, candidates)
	return new(slices.MinFunc(candidates, func(a, b preemption) int { return slices.Compare(p.costOf(a, next), p.costOf(b, next)) }))
}

// letVictimsStop frees the room that preempted pods have kept while they were terminating.
func (p *play) letVictimsStop() {
	for n, victims := range p.terminating {
		for _, victim := range victims {
			p.vacate(victim, n)
		}
	}
}

// costOf returns what the scheduler compares candidates by, in order. An add-on first tries the nodes that it could use
// without its mark.
func (p *play) costOf(c preemption, next *pod) []int64 {
	var needsItsMark, priorities int64
	if !placement.ToleratesNode(next.Spec.Tolerations, c.node.Node) {
		needsItsMark = 1
	}
	for _, victim := range c.victims {
		// The offset makes one more victim cost more, even if its priority is negative.
		priorities += victim.priority() - math.MinInt32
	}
	mostImportant := c.victims[0]
	return []int64{needsItsMark, int64(c.budgetViolations), mostImportant.priority(), priorities, int64(len(c.victims)), -p.startTimeOf(mostImportant).Unix()}
}

// preemptionOn returns the pods that must leave the node for the pod to fit, or none if that would not help. It spares as
// many lesser pods as it can: those that a budget protects first, and otherwise the most important. A pod that is terminating
// may be a victim again.
func (p *play) preemptionOn(n *node, next *pod, search victimSearch) preemption {
	occupants := slices.Concat(n.pods, p.terminating[n])
	lesser := lists.Filter(occupants, func(other *pod) bool { return other.priority() < next.priority() && !workload.IsMirror(other.Pod) })
	shuffle(p, lesser)
	slices.SortStableFunc(lesser, p.compareImportance)
	protected, unprotected := splitByBudget(lesser)
	victims := search(slices.Concat(protected, unprotected), n, next)
	slices.SortStableFunc(victims, p.compareImportance)
	violations := lists.Filter(victims, func(victim *pod) bool { return slices.Contains(protected, victim) })
	return preemption{node: n, victims: victims, budgetViolations: len(violations)}
}

// compareImportance orders pods by priority, the highest first, and then by when they started, the earliest first.
func (p *play) compareImportance(a, b *pod) int {
	return cmp.Or(cmp.Compare(b.priority(), a.priority()), p.startTimeOf(a).Compare(p.startTimeOf(b)))
}

// startTimeOf returns when the pod started. The pods of one step count as having started together, after all real ones.
func (p *play) startTimeOf(started *pod) time.Time {
	if isReal := started.template == nil; isReal && started.Status.StartTime != nil {
		return started.Status.StartTime.Time
	}
	return p.Snapshot.Now.Add(time.Duration(started.boundInStep) * time.Minute)
}

// splitByBudget evicts the pods in turn, in thought, and returns those that would break a disruption budget, and the others.
func splitByBudget(pods []*pod) (protected, unprotected []*pod) {
	spent := map[*budget]int{}
	for _, victim := range pods {
		isProtected := slices.ContainsFunc(victim.app.budgets, func(b *budget) bool {
			spent[b]++
			return spent[b] > b.healthy-b.desired()
		})
		if isProtected {
			protected = append(protected, victim)
		} else {
			unprotected = append(unprotected, victim)
		}
	}
	return protected, unprotected
}

func (p *pod) priority() int64 { return int64(corehelpers.PodPriority(p.Pod)) }

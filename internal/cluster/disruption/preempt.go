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
	if !placement.CanPreempt(next.Pod) {
		return nil
	}
	var candidates []preemption
	for _, n := range p.nodes {
		if len(candidates) == maxPreemptionCandidates {
			break
		}
		if candidate := p.preemptionOn(n, next); len(candidate.victims) > 0 {
			candidates = append(candidates, candidate)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	shuffle(p, candidates)
	best := slices.MinFunc(candidates, func(a, b preemption) int { return slices.Compare(p.costOf(a, next), p.costOf(b, next)) })
	for _, victim := range best.victims {
		why := "it is preempted by " + next.app.ref.Qualified()
		p.restart(victim, Harm{Cause: Preempted, Why: why}).whyItWasCreated = why
	}
	return best.node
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

// preemptionOn returns the pods that must leave the node for the pod to fit, or none if that would not help. It takes all
// lesser pods off the node, and then spares as many as it can: those that a budget protects first, and otherwise the
// most important.
func (p *play) preemptionOn(n *node, next *pod) preemption {
	c := preemption{node: n}
	if !n.isOpen {
		return c
	}
	lesser := lists.Filter(n.pods, func(other *pod) bool { return other.priority() < next.priority() && !workload.IsMirror(other.Pod) })
	if len(lesser) == 0 {
		return c
	}
	shuffle(p, lesser)
	slices.SortStableFunc(lesser, p.compareImportance)
	protected, unprotected := splitByBudget(lesser)
	for _, other := range lesser {
		p.vacate(other, n)
	}
	canHelp := p.fitsOn(next, n)
	for i, other := range slices.Concat(protected, unprotected) {
		p.occupy(other, n)
		if !canHelp || p.fitsOn(next, n) {
			continue
		}
		p.vacate(other, n)
		c.victims = append(c.victims, other)
		if i < len(protected) {
			c.budgetViolations++
		}
	}
	for _, victim := range c.victims {
		p.occupy(victim, n)
	}
	slices.SortStableFunc(c.victims, p.compareImportance)
	return c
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

package rescue

import (
	"fmt"
	"iter"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/pending"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/podwriter"
)

// minStepWait is more than one scan of cluster-autoscaler, so that it sees each pool on its own.
const minStepWait = 15 * time.Second

// situation is all that step may know of an Unschedulable add-on.
type situation struct {
	pod     *v1.Pod
	rule    *placement.Rule
	now     time.Time
	nodesOf func(*placement.Pool) iter.Seq[*v1.Node]
	// named says that the pod's scheduler is ours, and binding that it has chosen a node.
	named, binding bool
	refusal        podwriter.Refusal
}

// progress is what step remembers from one call to the next.
type progress struct {
	// opened counts the rule's tainted pools that are open, and since is when the wait for the next began.
	opened int
	since  time.Time
	// judged is the pod's tolerations as of the last verdict known to have seen them all.
	judged []v1.Toleration
}

// action is what to do next. The zero value waits for an event on the pod.
type action struct {
	// wait is how long until step should be asked again.
	wait time.Duration
	open *placement.Pool
	// whyNotEarlier is set unless open is the rule's first pool.
	whyNotEarlier string
}

// step decides whether the pod's next pool opens now.
func step(s situation, p progress) (progress, action) {
	if opened := s.rule.Opened(s.pod.Spec.Tolerations, s.nodesOf); opened != p.opened {
		p.opened, p.since = opened, s.now
	}
	if verdictIsCurrent(s.pod) {
		p.judged = s.pod.Spec.Tolerations
	}
	switch {
	case p.opened == len(s.rule.Tainted) || s.pod.Status.NominatedNodeName != "":
		return p, action{}
	case s.refusal.Remaining > 0:
		return p, action{wait: s.refusal.Remaining}
	case s.binding:
		// A pod that waits for a volume on its chosen node still reads Unschedulable, and on 1.34 has no
		// nomination to show for it. No event tells if that binding fails.
		return p, action{wait: minStepWait}
	}

	pool := s.rule.Tainted[p.opened]
	earlier := s.rule.Before(pool)
	if len(earlier) == 0 {
		return p, action{open: pool}
	}
	var opened []*v1.Node
	for _, pool := range s.rule.Tainted[:p.opened] {
		opened = slices.AppendSeq(opened, s.nodesOf(pool))
	}
	if !slices.ContainsFunc(earlier, s.hasNodes) {
		return p, action{open: pool, whyNotEarlier: "no node belongs to " + placement.PoolNames(earlier)}
	}
	delay, waited := s.rule.FallbackDelay, s.now.Sub(p.since)
	if len(opened) > 0 {
		delay = max(minStepWait, delay)
	}
	if waited < delay {
		return p, action{wait: delay - waited}
	}
	if waited < delay+retryPeriod && !s.verdictStands(p.judged, opened) {
		return p, action{wait: delay + retryPeriod - waited}
	}
	return p, action{open: pool, whyNotEarlier: fmt.Sprintf("still Unschedulable after %s with %s open: %s", delay, placement.PoolNames(earlier), pending.Unschedulable(s.pod).Message)}
}

func (s situation) hasNodes(pool *placement.Pool) bool {
	for range s.nodesOf(pool) {
		return true
	}
	return false
}

package fit

import (
	"context"
	"math"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
)

// search is what the passes over one pod's pools share.
type search struct {
	*Finder
	trial *trial
	pod   *Candidate
	nodes []fwk.NodeInfo
	// controller is set for a replica that prefers to be apart, which needs enough nodes to have a choice.
	controller *metav1.OwnerReference
	enough     int
}

// run tries the positions in order. Leaving nodes come last, so they need no search of their own. final is
// false if headroom was in the way and no later pool made up for it.
func (s *search) run(ctx context.Context, keepHeadroom bool) (choice Choice, final bool, err error) {
	rule := s.pod.Rule
	choice = Choice{Position: Anywhere}
	// If every pool that fits is crowded, the pod joins the fewest replicas.
	fewest, firstSpared := math.MaxInt, Anywhere
	for position := range rule.Unlisted() + 1 {
		if firstSpared != Anywhere && (position == rule.Unlisted() || rule.Pools[position].Name == v1alpha1.PoolSpot) {
			choice.PassedOver = append(choice.PassedOver, "not used to keep headroom free")
			continue
		}
		if choice.WriteFirst = s.unwrittenAt(position); len(choice.WriteFirst) > 0 {
			choice.Position = position
			return choice, true, nil
		}
		keep := keepHeadroom && position < rule.Unlisted()
		found, err := s.fittingNodes(ctx, position, keep)
		if err != nil {
			return choice, true, err
		}
		if len(found.nodes) > 0 {
			replicas := countPodsOf(s.controller, found.nodes[0])
			if len(found.nodes) > 1 || replicas == 0 {
				choice.Position, choice.KeepsHeadroom = position, keep
				return choice, true, nil
			}
			if found.whyNot = "its only fitting node already runs a replica"; replicas <= fewest {
				choice.Position, choice.KeepsHeadroom, fewest = position, keep, replicas
			}
		}
		if found.spared && firstSpared == Anywhere {
			firstSpared = position
		}
		choice.PassedOver = append(choice.PassedOver, found.whyNot)
	}
	return choice, firstSpared == Anywhere || choice.Position > firstSpared, nil
}

// unwrittenAt returns the tolerations that the nodes at a position need, and the pod has yet to be given.
func (s *search) unwrittenAt(position placement.Position) (needed []v1.Toleration) {
	pod := s.pod
	if pod.Unwritten == nil || position >= pod.Rule.Unlisted() {
		return nil
	}
	tolerance := taints.Tolerance{Own: pod.Tolerance.Own, Waived: pod.Unwritten}
	for _, member := range s.index.pools[pod.Rule.Pools[position].Index].members {
		// A node that stays closed must not become a domain of a spread.
		if member.OS&pod.OS != 0 && tolerance.Blocking(member.hard) == nil {
			needed = tolerance.AppendUnwritten(needed, member.hard)
		}
	}
	return needed
}

// fitting is the nodes at one position that the pod fits, or why there is none.
type fitting struct {
	nodes  []fwk.NodeInfo
	whyNot string
	// spared says that some node was left out only for its headroom.
	spared bool
}

func (s *search) fittingNodes(ctx context.Context, position placement.Position, keepHeadroom bool) (found fitting, err error) {
	enough := s.enough
	if len(s.trial.extenders) > 0 {
		enough = extenderSample
	}
	var obstacles obstacles
	for _, pool := range s.index.policy.Pools {
		if s.pod.Rule.PositionOf(pool, false) != position {
			continue
		}
		members := s.index.pools[pool.Index].members
		outcomes, err := s.scan(ctx, members, keepHeadroom, enough-len(found.nodes))
		if err != nil {
			return found, err
		}
		for i, o := range outcomes {
			switch {
			case o.err != nil:
				return found, o.err
			case o.obstacle != "":
				obstacles.add(o.obstacle)
				found.spared = found.spared || o.obstacle == ReasonHeadroom
			case o.fits && len(found.nodes) < enough:
				found.nodes = append(found.nodes, s.nodes[members[i].Slot])
			}
		}
	}
	if len(found.nodes) == 0 {
		found.whyNot = obstacles.String()
		return found, nil
	}
	found.whyNot = "an extender rejected its nodes"
	found.nodes, err = s.trial.askExtenders(found.nodes)
	return found, err
}

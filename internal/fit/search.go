package fit

import (
	"context"
	"math"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"

	"github.com/addon-scheduler/addon-scheduler/internal/needs"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
)

// Finder searches the pools. Scores cannot stand in for it: from 100 nodes up the scheduler scores a
// sample, which misses a small pool.
type Finder struct {
	index     *Index
	needs     *needs.Checker
	framework framework.Framework
	features  feature.Features
	// others is read on first use, because a profile's plugin lists exist only after its plugins do.
	others func() *otherPlugins
}

// NewFinder returns a Finder that tries nodes with the framework's Filters.
func NewFinder(index *Index, needs *needs.Checker, f framework.Framework, features feature.Features) *Finder {
	return &Finder{index: index, needs: needs, framework: f, features: features, others: sync.OnceValue(func() *otherPlugins { return readOtherPlugins(f) })}
}

// Choose searches for an add-on, from PreFilter of its live cycle. The index must be in step with nodes.
// Leaving nodes come last, so they need no search of their own.
//
// A plugin's error ends the search: taken for a no, it would send the pod to a later pool for good.
func (f *Finder) Choose(ctx context.Context, live fwk.CycleState, pod *Candidate, nodes []fwk.NodeInfo) (Choice, error) {
	choice := Choice{Position: Anywhere}
	trial, err := f.newTrial(ctx, live, pod.Pod)
	if trial == nil {
		return choice, err
	}
	var controller *metav1.OwnerReference
	enough := 1
	if prefersSpreading(pod.Pod) {
		if controller = metav1.GetControllerOfNoCopy(pod.Pod); controller != nil {
			enough = 2
		}
	}

	// If every pool that fits is crowded, the pod joins the fewest replicas.
	fewest := math.MaxInt
	for position := range pod.Rule.Unlisted() + 1 {
		if choice.WriteFirst = f.unwrittenAt(position, pod); len(choice.WriteFirst) > 0 {
			choice.Position = position
			return choice, nil
		}
		fitting, whyNot, err := f.fittingNodes(ctx, trial, pod, nodes, position, enough)
		if err != nil {
			return choice, err
		}
		if len(fitting) > 0 {
			replicas := countPodsOf(controller, fitting[0])
			if len(fitting) > 1 || replicas == 0 {
				choice.Position = position
				return choice, nil
			}
			if whyNot = "its only fitting node already runs a replica"; replicas <= fewest {
				choice.Position, fewest = position, replicas
			}
		}
		choice.PassedOver = append(choice.PassedOver, whyNot)
	}
	return choice, nil
}

// unwrittenAt returns the tolerations that the nodes at a position need, and the pod has yet to be given.
func (f *Finder) unwrittenAt(position placement.Position, pod *Candidate) (needed []v1.Toleration) {
	if pod.Unwritten == nil || position >= pod.Rule.Unlisted() {
		return nil
	}
	tolerance := taints.Tolerance{Own: pod.Tolerance.Own, Waived: pod.Unwritten}
	for _, member := range f.index.pools[pod.Rule.Pools[position].Index].members {
		// A node that stays closed must not become a domain of a spread.
		if member.OS&pod.OS != 0 && tolerance.Blocking(member.hard) == nil {
			needed = tolerance.AppendUnwritten(needed, member.hard)
		}
	}
	return needed
}

// fittingNodes returns nodes at a position that the pod fits, stopping at enough, or why there is none.
func (f *Finder) fittingNodes(ctx context.Context, trial *trial, pod *Candidate, nodes []fwk.NodeInfo, position placement.Position, enough int) (fitting []fwk.NodeInfo, whyNot string, err error) {
	if len(trial.extenders) > 0 {
		enough = extenderSample
	}
	var obstacles obstacles
	for _, pool := range f.index.policy.Pools {
		if pod.Rule.PositionOf(pool, false) != position {
			continue
		}
		for _, member := range f.index.pools[pool.Index].members {
			if len(fitting) == enough {
				break
			}
			switch obstacle, err := f.obstacle(ctx, trial, pod, member, nodes[member.Slot]); {
			case err != nil:
				return nil, "", err
			case obstacle != "":
				obstacles.add(obstacle)
			default:
				fitting = append(fitting, nodes[member.Slot])
			}
		}
	}
	if len(fitting) == 0 {
		return nil, obstacles.String(), nil
	}
	fitting, err = trial.askExtenders(fitting)
	return fitting, "an extender rejected its nodes", err
}

func (f *Finder) obstacle(ctx context.Context, trial *trial, pod *Candidate, member Entry, node fwk.NodeInfo) (string, error) {
	switch {
	case member.Blocks(pod):
		return ReasonUntolerated, nil
	case member.OS&pod.OS == 0:
		return ReasonOtherOS, nil
	case len(pod.Drivers) > 0 && f.needs.MissingDriver(pod.Drivers, node.Node().Name) != "":
		return ReasonNoDriver, nil
	}
	return trial.obstacle(ctx, node)
}

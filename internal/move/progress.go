package move

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/placement/autoscaling"
	"github.com/addon-scheduler/addon-scheduler/internal/placement/taints"
)

const (
	// secondChance lets rescue, a quota's controller, or a scheduler whose cache was behind, mend things after all.
	secondChance = 3 * time.Second
	// probation is how long a container must have run if being Ready says little of it.
	probation = 10 * time.Second
)

// Progress is all that decides a move's next step. It goes by the ReplicaSet's pods, because its status counts
// the old pod for a moment, and because that needs no special case for a rollout or a scale.
type Progress struct {
	Handover
	Pod *v1.Pod
	// Set is nil if it has gone, and Fellows are its live pods, oldest first.
	Set     *appsv1.ReplicaSet
	Fellows []*v1.Pod
	// Last says that rollouts have left the ReplicaSet no pods, and that no other revision has one available yet.
	Last bool
	// Nodes holds those of the pods' nodes that exist.
	Nodes map[string]*v1.Node
	// Rule is nil if the pod is no add-on any more.
	Rule *placement.Rule
	Now  time.Time
}

// Result is how a move has ended.
type Result string

// The results.
const (
	Moved Result = "moved"
	// Failed is for a replacement that did not become available, or is no better placed.
	Failed Result = "failed"
	// Cancelled is for a move that has lost its purpose.
	Cancelled Result = "cancelled"
)

// Outcome is the end of a move. The zero value means that it goes on.
type Outcome struct {
	Result Result
	// Why is empty for Moved.
	Why string
	// Node is that of the replacement, if it has one.
	Node *v1.Node
}

// NoBetter is the Outcome of a move home whose replacement has gone to the node.
func NoBetter(rule *placement.Rule, node *v1.Node) Outcome {
	return Outcome{Failed, fmt.Sprintf("its replacement went to %s, which is no better; the room may have been taken meanwhile", rule.Policy.PoolOf(node).Name), node}
}

// Excuse cancels a move home whose replacement is no better placed, if a better pool has lost a node meanwhile. Held against
// the workload, that would keep it away for a day after a node upgrade. It cannot repeat without end: each time takes another node.
func (p Placed) Excuse(outcome Outcome, lostANode func() bool) Outcome {
	if outcome.Result == Failed && outcome.Node != nil && !p.BetterOffOn(outcome.Node) && lostANode() {
		return Outcome{Cancelled, "the pool that had room for it has lost a node meanwhile", outcome.Node}
	}
	return outcome
}

// Due returns how the move should end now: by evicting the pod if that is Moved, else by handing it back.
func (p Progress) Due() Outcome {
	leaving := p.leaving()
	switch {
	case p.Last: // evicted or handed back, the pod would go
		return Outcome{}
	case p.Set == nil:
		return Outcome{Result: Moved}
	case p.By == ByDrain && !leaving:
		return Outcome{Result: Cancelled, Why: "its node is no longer being drained"}
	case !leaving && p.noBetter():
		return NoBetter(p.Rule, p.landing())
	case p.whole() && (leaving || !slices.ContainsFunc(p.Fellows, p.onProbation)):
		return Outcome{Result: Moved, Node: p.landing()}
	// Where a drainer is about to evict the pod, its replacement is all that the workload will have.
	case leaving && !p.Abandoned(p.Now):
		return Outcome{}
	case p.hopeless() != "":
		return Outcome{Result: Failed, Why: p.hopeless()}
	}
	return Outcome{}
}

// Awaited returns what an eviction of the pod should wait for, or "" if it may go ahead.
func (p Progress) Awaited() string {
	if p.Last && !p.Now.After(p.Until) {
		return "its rollout has no pod available"
	}
	if p.Set == nil || p.whole() || p.hopeless() != "" {
		return ""
	}
	return p.lack()
}

func (p Progress) leaving() bool {
	node := p.Nodes[p.Pod.Spec.NodeName]
	return node == nil || taints.Leaving(node)
}

func (p Progress) wanted() int { return int(ptr.Deref(p.Set.Spec.Replicas, 1)) }

func (p Progress) available(pod *v1.Pod) bool {
	return podutil.IsPodAvailable(pod, p.Set.Spec.MinReadySeconds, metav1.NewTime(p.Now))
}

// onProbation is for a pod that has no probe, and so is Ready until it crashes, and for one that has crashed before.
func (p Progress) onProbation(pod *v1.Pod) bool {
	probed := slices.ContainsFunc(pod.Spec.Containers, func(c v1.Container) bool { return c.ReadinessProbe != nil || c.StartupProbe != nil })
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool {
		return (!probed || c.RestartCount > 0) && c.State.Running != nil && p.Now.Sub(c.State.Running.StartedAt.Time) < probation
	})
}

// whole reports whether the ReplicaSet can do without the old pod. One that was short before need not become less so.
func (p Progress) whole() bool { return p.count(p.available) >= min(p.wanted(), max(1, p.Available)) }

func (p Progress) count(match func(*v1.Pod) bool) (count int) {
	for _, pod := range p.Fellows {
		if match(pod) {
			count++
		}
	}
	return count
}

// better counts the ReplicaSet's pods that are in a better pool than the old one.
func (p Progress) better() int {
	from := p.Nodes[p.Pod.Spec.NodeName]
	return p.count(func(pod *v1.Pod) bool {
		node := p.Nodes[pod.Spec.NodeName]
		return p.Rule != nil && from != nil && node != nil && Placed{p.Pod, from, p.Rule}.BetterOffOn(node)
	})
}

// noBetter cannot tell once the ReplicaSet has been scaled, since any pod may then be the replacement.
func (p Progress) noBetter() bool {
	bound := p.count(func(pod *v1.Pod) bool { return p.Nodes[pod.Spec.NodeName] != nil })
	return p.Rule != nil && p.Set.Generation == p.Generation && bound >= p.wanted() && p.landing() != nil && p.better() <= p.Better
}

// replacement is the newest of the ReplicaSet's pods, or nil if that is short of one.
func (p Progress) replacement() *v1.Pod {
	if len(p.Fellows) == 0 || len(p.Fellows) < p.wanted() {
		return nil
	}
	return p.Fellows[len(p.Fellows)-1]
}

func (p Progress) landing() *v1.Node {
	if len(p.Fellows) == 0 {
		return nil
	}
	return p.Nodes[p.Fellows[len(p.Fellows)-1].Spec.NodeName]
}

// hopeless returns why the replacement is not worth waiting for, or "".
func (p Progress) hopeless() string {
	if p.Now.After(p.Until) {
		return "time ran out while " + p.lack()
	}
	for _, c := range p.Set.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == v1.ConditionTrue && len(p.Fellows) < p.wanted() && p.Now.Sub(c.LastTransitionTime.Time) > secondChance {
			return "the API server refused its replacement: " + c.Message
		}
	}
	// Karpenter starts on a node for the pods of one that expires only as it begins to drain that.
	if node := p.Nodes[p.Pod.Spec.NodeName]; node != nil && autoscaling.ByKarpenter(node) && p.leaving() {
		return ""
	}
	for _, pod := range p.Fellows {
		if c := placement.Unschedulable(pod); c != nil && pod.Status.NominatedNodeName == "" && !placement.Pinned(pod) && p.Now.Sub(c.LastTransitionTime.Time) > secondChance {
			return "its replacement " + pod.Name + " fits no node: " + c.Message
		}
	}
	return ""
}

func (p Progress) lack() string {
	for _, pod := range slices.Backward(p.Fellows) {
		switch {
		case pod.Spec.NodeName == "":
			return "its replacement " + pod.Name + " is Pending"
		case !p.available(pod) || p.onProbation(pod):
			return "its replacement " + pod.Name + " on node " + pod.Spec.NodeName + " is not available"
		}
	}
	return "its replacement has yet to be created"
}

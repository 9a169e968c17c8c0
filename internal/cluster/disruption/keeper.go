package disruption

import (
	"cmp"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/move"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// isHeld reports whether the keeper's webhook would hold the eviction. If it would not, that may set e.notHeld.
func (p *play) isHeld(e *eviction) bool {
	switch {
	case e.notHeld.Message != "" || !p.Keeper.BeforeEviction:
		return false
	case p.ruleFor(e.Pod) == nil:
		e.notHeld.Message = "it is not marked"
		return false
	case slices.Contains(p.UnheldNamespaces, e.Namespace):
		e.notHeld.Message = "evictions in its namespace do not reach the eviction webhook"
		return false
	}
	snapshot, current := p.snapshotFor(e.app), e.current()
	if move.HoldFor(move.Eviction{Pod: current, Node: e.node.Node, NodeHeldSince: snapshot.Now}, snapshot).NeedsMove {
		return true
	}
	if e.mayBeEvicted() && e.app.ready > 1 {
		return false
	}
	e.notHeld.Message = "its node's notice is too short to wait for a replacement"
	if obstacle := move.Assess(snapshot, current, move.ByDrain).Obstacle(); obstacle != nil {
		e.notHeld = *obstacle
	} else if !e.isReady {
		e.notHeld.Message = "it is not Ready"
	}
	return false
}

// replaceFirst moves a pod as the keeper does: its replacement is Ready before it goes. If the pod cannot move, that
// returns why.
func (p *play) replaceFirst(original *pod, cause move.Cause) (whyNot move.Blocker) {
	snapshot, next := p.snapshotFor(original.app), p.successorOf(original)
	if !p.AssumesRoom {
		snapshot.Explain = true
		snapshot.Place = func(request move.PlacementRequest) move.PlacementResult {
			p.beginDecision()
			outcome, err := p.Cluster.ScheduleOn(p.ctx, next.Pod, request.Nodes, request.Original)
			p.check(err)
			return move.PlacementResult{Node: snapshot.Node(outcome.Node), Reason: outcome.Reason, Choice: outcome.Choice}
		}
	}
	// A blocker that passes in a moment only delays the move.
	a := move.Assess(snapshot, original.current(), cause)
	if obstacle := a.Obstacle(); obstacle != nil || a.Method == "" {
		return *cmp.Or(obstacle, &move.Blocker{Message: "it has no reason to move"})
	}
	if webhook := p.admit(next); webhook != nil {
		return move.Blocker{Code: move.ReplacementRefused, Message: "its replacement would be refused, because " + webhook.String() + " is down"}
	}
	var target *node
	switch {
	case p.AssumesRoom:
		target = p.spareNodeFor(next)
	case a.Target != nil:
		target = p.nodesByName[a.Target.Name]
	default:
		target = p.growFor(next)
	}
	if target == nil {
		return move.Blocker{Code: move.NoRoom, Message: "no node can be added for its replacement"}
	}
	p.create(next)
	p.bind(next, target)
	p.setReady(next, true)
	p.noteRestart(original)
	p.remove(original)
	return move.Blocker{}
}

// bringHome makes the keeper's moves to better pools, and then those that spread replicas.
func (p *play) bringHome(apps []*app) {
	for _, cause := range []move.Cause{move.ByKeeper, move.BySpread} {
		for _, a := range apps {
			if len(a.pods) == 0 || a.ready < len(a.pods) || p.ruleFor(a.pods[0].Pod) == nil {
				continue
			}
			for _, running := range a.pods {
				p.replaceFirst(running, cause)
			}
		}
	}
}

// snapshotFor returns the cluster as it is at this point of the play, for a decision about one workload.
func (p *play) snapshotFor(a *app) move.Snapshot {
	snapshot := p.Snapshot
	snapshot.Cluster = view{snapshot.Cluster, p, a}
	snapshot.Options = move.Options{Timeout: cmp.Or(p.Keeper.Timeout, move.DefaultTimeout)}
	return snapshot
}

// view implements move.Cluster. What no play changes comes from the embedded Cluster.
type view struct {
	move.Cluster
	play *play
	app  *app
}

func (v view) Node(name string) *v1.Node {
	if n := v.play.nodesByName[name]; n != nil {
		return n.Node
	}
	return nil
}

func (v view) Nodes() iter.Seq[*v1.Node] { return v.NodesOf(nil) }

// NodesOf returns the nodes of a pool, or all nodes if the pool is nil.
func (v view) NodesOf(pool *placement.Pool) iter.Seq[*v1.Node] {
	return func(yield func(*v1.Node) bool) {
		for _, n := range v.play.nodes {
			isWanted := !n.isDeleted && (pool == nil || n.pool == pool.Name)
			if isWanted && !yield(n.Node) {
				return
			}
		}
	}
}

func (v view) Namespace(name string) *v1.Namespace { return v.play.namespace(name) }

func (v view) PodsOf(ref workload.Ref) []*v1.Pod { return currentOf(v.play.appsByRef[ref].pods) }

func (v view) PodsIn(namespace string) (pods []*v1.Pod) {
	for _, a := range v.play.appsIn[namespace] {
		pods = append(pods, currentOf(a.pods)...)
	}
	return pods
}

func (v view) PodsOn(name string) []*v1.Pod { return currentOf(v.play.nodesByName[name].pods) }

// MovingPods returns none, because a play makes each move at once.
func (view) MovingPods(string) []*v1.Pod { return nil }

// Budgets returns only the budgets of the view's own workload.
func (v view) Budgets(string) []*policyv1.PodDisruptionBudget { return v.app.currentBudgets() }

func currentOf(pods []*pod) (current []*v1.Pod) {
	for _, p := range pods {
		current = append(current, p.current())
	}
	return current
}

package disruption

import (
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/words"
	"github.com/addon-scheduler/addon-scheduler/internal/move"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// pod is a pod as it is at this point of a play. The embedded object's node and status may be out of date.
type pod struct {
	*v1.Pod
	// cached is the object by which the simulated cluster knows the pod. origin is the real pod that it descends from.
	cached, origin *v1.Pod
	app            *app
	requests       placement.Resources
	// template is nil for a real pod.
	template *template
	// node is nil while the pod waits for one.
	node    *node
	isReady bool
	// isBroken says that the real pod was not Ready, so its successors do not become Ready either.
	isBroken bool
	// lastNode is where its predecessor ran.
	lastNode *node
	// isAdmitted says that no webhook stands in the way of its creation any more.
	isAdmitted bool
	// whyItWasCreated is set if its predecessor left for some other reason than the event itself.
	whyItWasCreated string
	// boundInStep counts the steps that had begun when it got its node.
	boundInStep int
}

// template is an admitted pod that new pods are copied from.
type template struct {
	*v1.Pod
	requests placement.Resources
	// suitableNodes says, by index, which nodes its taints and labels allow. It is filled as nodes are added.
	suitableNodes *[]bool
}

// current returns the pod as the API server would show it now.
func (p *pod) current() *v1.Pod {
	nodeName := p.Spec.NodeName
	if p.node != nil {
		nodeName = p.node.Name
	}
	if nodeName == p.Spec.NodeName && podutil.IsPodReady(p.Pod) == p.isReady {
		return p.Pod
	}
	current := *p.Pod
	current.Spec.NodeName, current.Status.Conditions = nodeName, nil
	if p.isReady {
		current.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
	}
	return &current
}

// hasController reports whether anything would replace the pod.
func (p *pod) hasController() bool { return p.app.ref.Kind != "Pod" }

func (p *play) templateFor(old *pod) *template {
	a := old.app
	switch {
	case a.template != nil:
		return a.template
	case old.template != nil:
		return old.template
	}
	next, _ := p.Source.Replacement(old.origin, p.owners)
	p.defaulter.Admit(next)
	t := &template{Pod: next, requests: placement.Requests(next)}
	if a.ref.Kind == "Deployment" {
		a.template = t
	}
	return t
}

// successorOf returns the pod that the controller creates in place of another. It has no node, and is not yet among its
// workload's pods.
func (p *play) successorOf(old *pod) *pod {
	t := p.templateFor(old)
	p.serial++
	object := *t.Pod
	object.Name = old.origin.Name + "-" + strconv.Itoa(p.serial)
	return &pod{Pod: &object, cached: &object, origin: old.origin, app: old.app, requests: t.requests, template: t, isBroken: old.isBroken, lastNode: old.node}
}

// create adds a pod to its workload.
func (p *play) create(created *pod) {
	before := created.app.pods
	created.app.pods = append(slices.Clip(before), created)
	p.onUndo(func() { created.app.pods = before })
	p.countPod(created.app, 1)
}

// bind puts a pod on a node, where it then takes up room.
func (p *play) bind(bound *pod, n *node) {
	before := n.pods
	bound.node, bound.boundInStep, n.pods = n, len(p.result.Steps), append(slices.Clip(before), bound)
	p.occupy(bound, n)
	p.onUndo(func() {
		p.vacate(bound, n)
		bound.node, n.pods = nil, before
	})
}

func (p *play) occupy(occupant *pod, n *node) {
	n.requested = n.requested.Plus(occupant.requests)
	if !p.AssumesRoom {
		p.check(p.Cluster.AddPod(p.ctx, occupant.cached, simulate.Outcome{Node: n.Name}))
	}
}

func (p *play) vacate(occupant *pod, n *node) {
	n.requested = n.requested.Minus(occupant.requests)
	if !p.AssumesRoom {
		p.check(p.Cluster.RemovePod(p.ctx, occupant.cached))
	}
}

// setReady changes a pod's readiness, and the counts that depend on it.
func (p *play) setReady(changed *pod, isReady bool) {
	if changed.isReady == isReady {
		return
	}
	set := func(isReady bool, change int) {
		changed.isReady = isReady
		changed.app.ready += change
		for _, b := range changed.app.budgets {
			b.healthy += change
		}
		for _, b := range changed.app.backends {
			b.ready += change
		}
	}
	change := -1
	if isReady {
		change = 1
	}
	set(isReady, change)
	p.onUndo(func() { set(!isReady, -change) })
	if !isReady {
		p.noteOutages(changed.app)
	}
}

// remove deletes a pod, and frees its room.
func (p *play) remove(removed *pod) {
	p.setReady(removed, false)
	a, n := removed.app, removed.node
	isRemoved := func(other *pod) bool { return other == removed }
	siblings, neighbours := a.pods, n.pods
	a.pods, n.pods, removed.node = slices.DeleteFunc(slices.Clone(siblings), isRemoved), slices.DeleteFunc(slices.Clone(neighbours), isRemoved), nil
	p.vacate(removed, n)
	p.onUndo(func() {
		a.pods, n.pods, removed.node = siblings, neighbours, n
		p.occupy(removed, n)
	})
	p.countPod(a, -1)
}

// restart removes a pod, and returns its successor. If the pod has a controller, that successor waits for a node. harm may
// give the reason.
func (p *play) restart(old *pod, harm Harm) *pod {
	next := p.successorOf(old)
	p.noteRestart(old)
	p.remove(old)
	p.noteShortfall(old.app, harm)
	if !old.hasController() {
		p.harm(old.app, Harm{Outcome: Pending, Cause: NoController, Why: "it is a bare pod, so nothing creates it again"})
		return next
	}
	p.create(next)
	p.waiting = append(p.waiting, next)
	return next
}

// noteRestart counts a pod that is about to be replaced, and the data that stays behind on its node.
func (p *play) noteRestart(old *pod) {
	p.fateOf(old.app).Restarts++
	p.noteLostData(old)
}

func (p *play) noteLostData(old *pod) {
	fate := p.fateOf(old.app)
	if old.app.isPerNode || workload.RunsToCompletion(old.origin) {
		return
	}
	for _, volume := range move.LocalData(old.origin, p.namespace(old.Namespace)) {
		fate.LostVolumes = words.AppendUnique(fate.LostVolumes, volume.Name)
	}
}

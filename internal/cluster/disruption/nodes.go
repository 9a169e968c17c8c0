package disruption

import (
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/placement/taints"
)

// node is a node as it is at this point of a play.
type node struct {
	*v1.Node
	// healthy is the node without a cordon or any taint that passes, and like is the real node that it was copied from.
	healthy *v1.Node
	like    *node
	index   int
	pool    string
	// zone and kind are its indexes in Simulation.zones and Simulation.kinds.
	zone, kind             int
	allocatable, requested placement.Resources
	pods                   []*pod
	// daemons holds the pods that belonged to a real node before any event.
	daemons []*pod
	// isOpen says that it exists and takes new pods.
	isOpen, isLost, isDeleted bool
}

// nodeKind is what two nodes share if either would do as the model for a new one.
type nodeKind struct {
	pool, group, zone string
	allocatable       placement.Resources
}

func indexIn[K string | nodeKind](indexes map[K]int, key K) int {
	if _, isKnown := indexes[key]; !isKnown {
		indexes[key] = len(indexes)
	}
	return indexes[key]
}

func (s *Simulation) newNode(object *v1.Node) *node {
	zone := object.Labels[v1.LabelTopologyZone]
	n := &node{
		Node: object, healthy: object, index: len(s.nodes), pool: s.Cluster.Policy("").PoolOf(object).Name, zone: indexIn(s.zones, zone),
		allocatable: placement.ResourcesOf(object.Status.Allocatable), isOpen: !taints.IsLeaving(object),
	}
	n.kind = indexIn(s.kinds, nodeKind{n.pool, placement.NodeGroupOf(object).Value, zone, n.allocatable})
	if !n.isOpen {
		n.healthy = new(*object)
		n.healthy.Spec.Unschedulable, n.healthy.Status.Conditions = false, nil
		n.healthy.Spec.Taints = slices.DeleteFunc(slices.Clone(object.Spec.Taints), func(taint v1.Taint) bool { return taints.IsLifecycleKey(taint.Key) })
	}
	n.like, s.nodes = n, append(s.nodes, n)
	return n
}

func (n *node) room() placement.Resources { return n.allocatable.Minus(n.requested) }

func (n *node) hasRoomFor(requests placement.Resources) bool { return isWithin(requests, n.room()) }

// isWithin reports whether the room is enough for the requests. Like the scheduler, it ignores what is not requested.
func isWithin(requests, room placement.Resources) bool {
	return requests.MilliCPU <= max(room.MilliCPU, 0) && requests.Memory <= max(room.Memory, 0) && requests.Pods <= room.Pods
}

// nodesNamed returns those of the nodes that exist.
func (p *play) nodesNamed(names []string) (nodes []*node) {
	for _, name := range names {
		if n := p.nodesByName[name]; n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (p *play) updateNode(n *node, object *v1.Node) {
	set := func(object *v1.Node) {
		n.Node, n.isOpen = object, !taints.IsLeaving(object)
		if !p.AssumesRoom {
			p.Cluster.UpdateNode(p.ctx, object)
		}
	}
	before := n.Node
	set(object)
	p.onUndo(func() { set(before) })
}

// withTaints returns a copy of the node that has more taints.
func withTaints(object *v1.Node, more ...v1.Taint) *v1.Node {
	changed := *object
	changed.Spec.Taints = slices.Concat(object.Spec.Taints, more)
	return &changed
}

func (p *play) cordon(nodes []*node) {
	for _, n := range nodes {
		if !n.Spec.Unschedulable {
			cordoned := withTaints(n.Node, v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule})
			cordoned.Spec.Unschedulable = true
			p.updateNode(n, cordoned)
		}
	}
}

// addNodeLike adds a copy of a node, with a copy of each pod that belongs to that node.
func (p *play) addNodeLike(other *node) *node {
	p.serial++
	object := other.healthy.DeepCopy()
	object.Name = other.like.Name + "-new-" + strconv.Itoa(p.serial)
	metav1.SetMetaDataLabel(&object.ObjectMeta, v1.LabelHostname, object.Name)
	n := p.newNode(object)
	n.like, p.nodesByName[n.Name] = other.like, n
	p.check(p.Cluster.AddNode(p.ctx, object, other.like.Name))
	p.onUndo(func() {
		p.nodes = p.nodes[:n.index]
		p.forgetSuitabilityFrom(n.index)
		p.dropNode(n)
	})
	for _, daemon := range other.like.daemons {
		object := new(*daemon.Pod)
		copied := &pod{Pod: object, cached: object, origin: daemon.origin, app: daemon.app, requests: daemon.requests}
		p.create(copied)
		p.bind(copied, n)
		p.setReady(copied, !daemon.isBroken)
	}
	return n
}

// deleteNode deletes a node. Its pods are deleted with it, whatever their budgets.
func (p *play) deleteNode(n *node) {
	for _, left := range n.pods {
		if left.app.isPerNode {
			p.noteRestart(left)
			p.remove(left)
		} else {
			p.restart(left, Harm{})
		}
	}
	p.waiting = slices.DeleteFunc(p.waiting, func(next *pod) bool { return next.app.isPerNode && next.lastNode == n })
	wasOpen := n.isOpen
	p.dropNode(n)
	p.onUndo(func() {
		n.isOpen, n.isDeleted, p.nodesByName[n.Name] = wasOpen, false, n
		p.check(p.Cluster.AddNode(p.ctx, n.Node, n.like.Name))
	})
}

func (p *play) dropNode(n *node) {
	n.isOpen, n.isDeleted = false, true
	delete(p.nodesByName, n.Name)
	p.check(p.Cluster.RemoveNodes(p.ctx, n.Node))
}

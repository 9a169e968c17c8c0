package fit

import (
	"hash/maphash"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// replicaIndex finds a controller's pods without a walk over every pod. It is parallel to the snapshot.
type replicaIndex []nodeReplicas

type nodeReplicas struct {
	// generation is that of the NodeInfo that was read.
	generation  int64
	controllers []uint64
}

var seed = maphash.MakeSeed()

// controllerOf goes by name, because the pods of a plan or a dump need not have UIDs.
func controllerOf(pod *v1.Pod) (hash uint64, has bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return 0, false
	}
	return maphash.Comparable(seed, [...]string{pod.Namespace, owner.Kind, owner.Name}), true
}

// nodesOf returns the nodes that have a lasting pod of the pod's controller, other than replaced.
func (x *replicaIndex) nodesOf(pod, replaced *v1.Pod, index *Index) iter.Seq[*v1.Node] {
	*x = slices.Grow(*x, max(0, len(index.nodes)-len(*x)))[:len(index.nodes)]
	controller, _ := controllerOf(pod)
	return func(yield func(*v1.Node) bool) {
		for i, node := range index.nodes {
			known := &(*x)[i]
			if known.generation != index.generations[i] {
				known.read(index.snapshot[i])
			}
			first := slices.Index(known.controllers, controller)
			if first < 0 || replaced != nil && node.Name == replaced.Spec.NodeName && !slices.Contains(known.controllers[first+1:], controller) {
				continue
			}
			if !yield(node) {
				return
			}
		}
	}
}

func (r *nodeReplicas) read(info fwk.NodeInfo) {
	r.generation, r.controllers = info.GetGeneration(), r.controllers[:0]
	for _, pod := range info.GetPods() {
		if controller, has := controllerOf(pod.GetPod()); has && pod.GetPod().DeletionTimestamp == nil {
			r.controllers = append(r.controllers, controller)
		}
	}
}

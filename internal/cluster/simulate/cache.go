package simulate

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addon-scheduler/addon-scheduler/internal/lists"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
)

// AddPod adds the pod to the outcome's node, where it then uses resources. It does nothing if the outcome has no node.
func (c *Cluster) AddPod(ctx context.Context, pod *v1.Pod, outcome Outcome) error {
	if outcome.Node == "" {
		return nil
	}
	return c.addPodToNode(ctx, pod, outcome.Node)
}

func (c *Cluster) addPodToNode(ctx context.Context, pod *v1.Pod, node string) error {
	bound := *pod
	// The scheduler's cache is keyed by UID, which a pod from a file may lack.
	bound.UID, bound.Spec.NodeName = types.UID(strconv.Itoa(len(c.sourcePods))), node
	c.sourcePods = append(c.sourcePods, pod)
	c.hasRequiredAntiAffinity = c.hasRequiredAntiAffinity || len(fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity)) > 0
	c.cachedPods[pod] = &bound
	c.podsByController[controllerRefOf(pod)]++
	return c.scheduler.Cache.AddPod(klog.FromContext(ctx), &bound)
}

// RemovePod removes the pod from its node, if it is on one. Pods are identified by pointer, not by name.
func (c *Cluster) RemovePod(ctx context.Context, pod *v1.Pod) error {
	cachedPod := c.cachedPods[pod]
	if cachedPod == nil {
		return nil
	}
	delete(c.cachedPods, pod)
	c.podsByController[controllerRefOf(pod)]--
	if hasHostPorts(pod) {
		return c.removeAndKeepSharedPorts(ctx, cachedPod)
	}
	return c.scheduler.Cache.RemovePod(klog.FromContext(ctx), cachedPod)
}

// removeAndKeepSharedPorts removes a pod, and then marks its neighbours' host ports as used again. The scheduler's cache frees
// a port when any pod that has it is removed, but here a preemptor may already be on the node while its victim terminates.
func (c *Cluster) removeAndKeepSharedPorts(ctx context.Context, cachedPod *v1.Pod) error {
	logger, cache := klog.FromContext(ctx), c.scheduler.Cache
	before, err := cache.GetNode(cachedPod.Spec.NodeName)
	if err != nil {
		return err
	}
	err = cache.RemovePod(logger, cachedPod)
	for _, info := range before.Pods {
		if neighbour := info.GetPod(); neighbour.UID != cachedPod.UID && hasHostPorts(neighbour) {
			err = errors.Join(err, cache.UpdatePod(logger, neighbour, neighbour))
		}
	}
	return err
}

func hasHostPorts(pod *v1.Pod) bool { return len(schedulerutil.GetHostPorts(pod)) > 0 }

// AddNode adds a node, with the CSI drivers of the existing node that like names. Nodes and NodesOf do not include it.
func (c *Cluster) AddNode(ctx context.Context, node *v1.Node, like string) error {
	c.byName[node.Name] = node
	c.scheduler.Cache.AddNode(klog.FromContext(ctx), node)
	csiNodes := c.scheduler.Informers.Storage().V1().CSINodes()
	if drivers, err := csiNodes.Lister().Get(like); err == nil {
		return csiNodes.Informer().GetStore().Update(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: drivers.Spec})
	}
	return nil
}

// UpdateNode replaces a node with another version of it. Nodes and NodesOf go on returning the one that was read.
func (c *Cluster) UpdateNode(ctx context.Context, node *v1.Node) {
	c.scheduler.Cache.UpdateNode(klog.FromContext(ctx), c.byName[node.Name], node)
	c.byName[node.Name] = node
}

// RemoveNodes removes nodes from the scheduler's cache. If a node is added back, its pods count again.
func (c *Cluster) RemoveNodes(ctx context.Context, nodes ...*v1.Node) (err error) {
	logger := klog.FromContext(ctx)
	for _, node := range nodes {
		err = errors.Join(err, c.scheduler.Cache.RemoveNode(logger, node))
	}
	// A snapshot notices removed nodes only while it has more nodes than the cache, so it must be updated before any
	// node is added.
	return errors.Join(err, c.scheduler.Cache.UpdateSnapshot(logger, c.scheduler.Snapshot))
}

// KeepOnly takes every other node out of the cluster, and out of Nodes and NodesOf, until restore is called.
func (c *Cluster) KeepOnly(ctx context.Context, kept sets.Set[*v1.Node]) (restore func() error, err error) {
	all, byPool := c.Nodes, c.byPool
	removed := slices.DeleteFunc(slices.Clone(all), kept.Has)
	c.Nodes, c.byPool = lists.Filter(all, kept.Has), map[*placement.Pool][]*v1.Node{}
	for pool, nodes := range byPool {
		c.byPool[pool] = lists.Filter(nodes, kept.Has)
	}
	return func() (err error) {
		c.Nodes, c.byPool = all, byPool
		for _, node := range removed {
			err = errors.Join(err, c.AddNode(ctx, node, node.Name))
		}
		return err
	}, c.RemoveNodes(ctx, removed...)
}

// HasPod reports whether the pod is on a node in the simulation.
func (c *Cluster) HasPod(pod *v1.Pod) bool { return c.cachedPods[pod] != nil }

// SourcePod returns the original of a pod that was copied into the scheduler's cache.
func (c *Cluster) SourcePod(cachedPod *v1.Pod) *v1.Pod {
	// The UID is always a number, since addPodToNode wrote it.
	i, _ := strconv.Atoi(string(cachedPod.UID))
	return c.sourcePods[i]
}

// Requested returns the total requests and the number of the pods on a node. It returns zero for an unknown node.
func (c *Cluster) Requested(node string) placement.Resources {
	info, err := c.scheduler.Cache.GetNode(node)
	if err != nil {
		return placement.Resources{}
	}
	return placement.Resources{MilliCPU: info.Requested.MilliCPU, Memory: info.Requested.Memory, Pods: int64(len(info.Pods))}
}

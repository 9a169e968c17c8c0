package simulate

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/addon-scheduler/addon-scheduler/internal/fit"
)

// Obstacles returns, for each node, what the pod's own scheduler holds against it: nothing if it fits.
func (c *Cluster) Obstacles(ctx context.Context, pod *v1.Pod) (map[string][]string, error) {
	if err := c.scheduler.Cache.UpdateSnapshot(klog.FromContext(ctx), c.scheduler.Snapshot); err != nil {
		return nil, err
	}
	nodes, err := c.scheduler.Snapshot.List()
	if err != nil {
		return nil, err
	}
	f, state, candidate := c.framework(pod.Spec.SchedulerName), (&fit.Query{Open: allOpen(c.RuleFor(pod))}).NewState(), *pod
	candidate.Spec.NodeName = ""
	_, before, _ := f.RunPreFilterPlugins(ctx, state, new(candidate))
	obstacles := map[string][]string{}
	for _, node := range nodes {
		status := before
		if status.IsSuccess() {
			// A nomination overrides pool order, which would otherwise hide every later pool.
			candidate.Status.NominatedNodeName = node.Node().Name
			status = f.RunFilterPlugins(ctx, state, &candidate, node)
		}
		if !status.IsSuccess() {
			obstacles[node.Node().Name] = status.Reasons()
		}
	}
	return obstacles, nil
}

package addonplacement

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/addon-scheduler/addon-scheduler/internal/metrics"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/podwriter"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
)

// PostBind counts the placement, and explains it if it is not in the first pool.
func (pl *plugin) PostBind(_ context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) {
	c, status := readCycle(state)
	if status != nil || c.Rule == nil {
		return
	}
	node, err := pl.nodes.Get(nodeName)
	if err != nil {
		return
	}
	pool := pl.policy.PoolOf(node)
	metrics.Placements.WithLabelValues(c.Rule.Name, pool.Name).Inc()
	if pool != c.Rule.Pools[0] {
		why := c.explain(c.Rule.PositionOf(pool, taints.Leaving(node)))
		pl.writer.Event(pod, v1.EventTypeNormal, podwriter.ReasonFallback, fmt.Sprintf("Placed in pool %s by rule %s: %s", pool.Name, c.Rule.Name, why))
	}
}

// explain says why the pools before a position did not get the pod.
func (c *cycle) explain(position placement.Position) string {
	var parts []string
	switch {
	case !c.Rule.Strict:
		parts = append(parts, "the order is Preferred, and this node scored highest")
	case int(position) > len(c.choice.PassedOver) || position != c.choice.Position && position <= c.Rule.Unlisted():
		parts = append(parts, "the pod was nominated to this node")
	default:
		for i, pool := range c.Rule.Pools[:max(0, min(position, c.Rule.Unlisted()))] {
			parts = append(parts, pool.Name+": "+c.choice.PassedOver[i])
		}
	}
	if c.withheld != "" {
		parts = append(parts, c.withheld)
	}
	return strings.Join(parts, "; ")
}

package fit

import (
	"fmt"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
)

// class is all that Filter and Score need to know of a node. Thousands of nodes share a handful, so
// taints are matched once for each class in a cycle, not once for each node.
type class struct {
	pool       *placement.Pool
	leaving    bool
	OS         placement.OS
	hard, soft []v1.Taint

	// memo is the serial of the last Candidate that asked, shifted left, plus 1 if a taint blocked it.
	// Workers that race to fill it write the same value.
	memo atomic.Uint64

	key   string
	users int
}

func newClass(policy *placement.Policy, node *v1.Node) *class {
	c := &class{pool: policy.PoolOf(node), leaving: taints.Leaving(node), OS: placement.OSOf(node)}
	key := fmt.Appendf(nil, "%d %t %d", c.pool.Index, c.leaving, c.OS)
	for _, taint := range node.Spec.Taints {
		key = fmt.Appendf(key, " %q%q%q", taint.Key, taint.Value, taint.Effect)
		if taints.Hard(taint.Effect) {
			c.hard = append(c.hard, taint)
		} else {
			c.soft = append(c.soft, taint)
		}
	}
	c.key = string(key)
	return c
}

// Blocks reports whether the pod does not tolerate one of the hard taints.
func (c *class) Blocks(pod *Candidate) bool {
	memo := c.memo.Load()
	if memo>>1 != pod.serial {
		if memo = pod.serial << 1; pod.Tolerance.Blocking(c.hard) != nil {
			memo++
		}
		c.memo.Store(memo)
	}
	return memo&1 == 1
}

// SoftTaints counts the PreferNoSchedule taints that the pod does not tolerate.
func (c *class) SoftTaints(pod *Candidate) int64 { return pod.Tolerance.CountSoft(c.soft) }

// Position returns the nodes' place in a rule's order.
func (c *class) Position(rule *placement.Rule) placement.Position {
	return rule.PositionOf(c.pool, c.leaving)
}

// KeepsHeadroom reports whether one of the nodes would still have its headroom with the pod on it.
func (c *class) KeepsHeadroom(pod *Candidate, node fwk.NodeInfo) bool {
	total, used := node.GetAllocatable(), node.GetRequested()
	return c.pool.Headroom.KeptBy(pod.Requests,
		placement.Room{MilliCPU: total.GetMilliCPU(), Memory: total.GetMemory(), Pods: int64(total.GetAllowedPodNumber())},
		placement.Room{MilliCPU: used.GetMilliCPU(), Memory: used.GetMemory(), Pods: int64(len(node.GetPods()))})
}

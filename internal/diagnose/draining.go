package diagnose

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/addon-scheduler/addon-scheduler/internal/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/taintkeys"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
)

// stuckAfter is cluster-autoscaler's default for the longest graceful termination.
const stuckAfter = 10 * time.Minute

// DrainingNode is a node whose drain is stuck.
type DrainingNode struct {
	Name   string           `json:"name"`
	Pool   string           `json:"pool"`
	Since  time.Time        `json:"since"`
	Age    string           `json:"age"`
	HeldBy []TerminatingPod `json:"heldBy"`
}

// TerminatingPod holds a drain up.
type TerminatingPod struct {
	Namespace          string `json:"namespace"`
	Name               string `json:"name"`
	GracePeriodSeconds int64  `json:"gracePeriodSeconds"`
}

func gracePeriod(pod *v1.Pod) time.Duration {
	seconds := ptr.Deref(cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds), v1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(min(seconds, math.MaxInt32)) * time.Second
}

// findDrainingNodes lists the nodes whose drain has taken too long, or whose pods' grace periods say it will.
func (c *Checkup) findDrainingNodes(now time.Time) {
	terminating := map[string][]*v1.Pod{}
	for _, pod := range objects.All[*v1.Pod](c.source.Set) {
		if pod.DeletionTimestamp != nil && simulate.Running(pod) {
			terminating[pod.Spec.NodeName] = append(terminating[pod.Spec.NodeName], pod)
		}
	}
	for _, node := range c.cluster.Nodes {
		pods := terminating[node.Name]
		since := drainStart(node, pods)
		if !taints.Draining(node) || since.IsZero() ||
			now.Sub(since) < stuckAfter && !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return gracePeriod(pod) > stuckAfter }) {
			continue
		}
		found := DrainingNode{Name: node.Name, Pool: c.cluster.PoolOf(node.Name), Since: since.UTC(), Age: duration.HumanDuration(max(0, now.Sub(since))), HeldBy: []TerminatingPod{}}
		for _, pod := range pods {
			found.HeldBy = append(found.HeldBy, TerminatingPod{Namespace: pod.Namespace, Name: pod.Name, GracePeriodSeconds: int64(gracePeriod(pod).Seconds())})
		}
		slices.SortStableFunc(found.HeldBy, func(a, b TerminatingPod) int { return cmp.Compare(b.GracePeriodSeconds, a.GracePeriodSeconds) })
		c.Draining = append(c.Draining, found)
	}
	slices.SortStableFunc(c.Draining, func(a, b DrainingNode) int { return a.Since.Compare(b.Since) })
}

// drainStart goes by an autoscaler's taint, else by the deletion of the node, as with Karpenter, or
// of its first pod. It is zero for a node that is only cordoned.
func drainStart(node *v1.Node, terminating []*v1.Pod) (start time.Time) {
	for _, taint := range node.Spec.Taints {
		if seconds, err := strconv.ParseUint(taint.Value, 10, 32); err == nil && taint.Key == taintkeys.ToBeDeleted {
			return time.Unix(int64(seconds), 0)
		}
		if taint.TimeAdded != nil && strings.HasPrefix(taint.Key, "karpenter.sh/disrupt") {
			return taint.TimeAdded.Time
		}
	}
	if node.DeletionTimestamp != nil {
		return node.DeletionTimestamp.Time
	}
	for _, pod := range terminating {
		// deletionTimestamp is when the grace period ends.
		if deleted := pod.DeletionTimestamp.Add(-gracePeriod(pod)); start.IsZero() || deleted.Before(start) {
			start = deleted
		}
	}
	return start
}

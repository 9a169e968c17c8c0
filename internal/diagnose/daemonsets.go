package diagnose

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
)

// MissedPool is a pool that taints keep a DaemonSet out of.
type MissedPool struct {
	Namespace   string          `json:"namespace"`
	Name        string          `json:"name"`
	Pool        string          `json:"pool"`
	Nodes       int             `json:"nodes"`
	Tolerations []v1.Toleration `json:"tolerations"`
}

// findMissedPools lists the DaemonSets that only taints keep out of a pool.
func (c *Checkup) findMissedPools() {
	policy, daemonSets := c.cluster.Policy(""), objects.All[*appsv1.DaemonSet](c.source.Set)
	if len(daemonSets) == 0 && !c.source.Live() {
		c.Notes = append(c.Notes, "The --cluster files hold no DaemonSets, so none was checked.")
	}
	for _, pool := range policy.InDisplayOrder() {
		nodes := slices.DeleteFunc(slices.Clone(c.cluster.NodesOf(pool)), taints.Leaving)
		for _, set := range daemonSets {
			tolerant := *set
			tolerant.Spec.Template.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
			tolerance := taints.Tolerance{Own: set.Spec.Template.Spec.Tolerations, Waived: tolerant.Spec.Template.Spec.Tolerations}
			missed := MissedPool{Namespace: set.Namespace, Name: set.Name, Pool: pool.Name}
			for _, node := range nodes {
				if len(node.Spec.Taints) > 0 && !workload.RunsDaemon(set, node) && workload.RunsDaemon(&tolerant, node) {
					missed.Nodes++
					missed.Tolerations = tolerance.AppendUnwritten(missed.Tolerations, node.Spec.Taints)
				}
			}
			// Some of the regular nodes are often tainted for one team, on purpose.
			if missed.Nodes > 0 && (pool.Name != v1alpha1.PoolRegular || missed.Nodes == len(nodes)) {
				c.DaemonSets = append(c.DaemonSets, missed)
			}
		}
	}
}

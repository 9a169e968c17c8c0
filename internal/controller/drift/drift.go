// Package drift counts where running add-ons are, so that their leaving the first pool shows in the metrics.
package drift

import (
	"context"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/addon-scheduler/addon-scheduler/internal/metrics"
	"github.com/addon-scheduler/addon-scheduler/internal/needs"
	"github.com/addon-scheduler/addon-scheduler/internal/nslabels"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/profiles"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// period is short beside any alert's wait, and long beside the tens of milliseconds that 50,000 pods take.
const period = 10 * time.Second

// Census counts from the informers' caches. Only the leader may run it.
type Census struct {
	Profiles   profiles.List
	Pods       corelisters.PodLister
	Namespaces corelisters.NamespaceLister
	Nodes      *profiles.Nodes
}

// Run counts until the context ends.
func (c *Census) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { c.publish() }, period)
}

// place is a series of the gauges. Two profiles may use the same names.
type place struct{ rule, pool string }

func (c *Census) publish() {
	running, away := map[place]float64{}, map[string]float64{}
	for pod := range needs.PodsIn(c.Pods) {
		policy := c.Profiles.For(pod.Spec.SchedulerName).Policy()
		rule := policy.RuleFor(pod, nslabels.NamespaceOf(pod, c.Namespaces))
		if rule == nil || pod.DeletionTimestamp != nil {
			continue
		}
		node, err := c.Nodes.Get(pod.Spec.NodeName)
		if err != nil {
			continue
		}
		pool := policy.PoolOf(node)
		if running[place{rule.Name, pool.Name}]++; pool != rule.Pools[0] && c.belongsIn(rule.Pools[0], pod) {
			away[rule.Name]++
		}
	}
	for _, profile := range c.Profiles {
		for _, rule := range profile.Policy().Rules {
			metrics.Away.WithLabelValues(rule.Name).Set(away[rule.Name])
			for _, pool := range profile.Policy().Pools {
				metrics.Running.WithLabelValues(rule.Name, pool.Name).Set(running[place{rule.Name, pool.Name}])
			}
		}
	}
}

// belongsIn leaves out the pods that nobody could or would bring there, which would keep an alert firing.
func (c *Census) belongsIn(pool *placement.Pool, pod *v1.Pod) bool {
	if kind := workload.Of(pod).Kind; placement.AsksToStay(pod) != "" || kind == "Pod" || strings.HasSuffix(kind, "Job") {
		return false
	}
	selector, poolIsGone := nodeaffinity.GetRequiredNodeAffinity(pod), true
	for node := range c.Nodes.Of(pool) {
		if selected, _ := selector.Match(node); selected {
			return true
		}
		poolIsGone = false
	}
	return poolIsGone
}

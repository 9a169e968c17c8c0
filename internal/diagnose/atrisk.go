package diagnose

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addon-scheduler/addon-scheduler/internal/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
)

const riskSpot, riskDraining = "spot", "draining"

// AddonsAtRisk run on nodes that may go away.
type AddonsAtRisk struct {
	PodGroup
	Risk string `json:"risk"`
}

// findAddonsAtRisk also returns how many add-ons run in each pool.
func (c *Checkup) findAddonsAtRisk() words.Tally {
	byPool := words.Tally{}
	groupPods(objects.All[*v1.Pod](c.source.Set), func(pod *v1.Pod) string {
		node := c.cluster.Node(pod.Spec.NodeName)
		if node == nil || !simulate.Running(pod) || c.cluster.RuleFor(pod) == nil {
			return ""
		}
		pool := c.cluster.PoolOf(node.Name)
		byPool[pool]++
		switch {
		case taints.Draining(node):
			return riskDraining
		case pool == v1alpha1.PoolSpot:
			return riskSpot
		}
		return ""
	}, func(group PodGroup, risk string, _ *v1.Pod) { c.AtRisk = append(c.AtRisk, AddonsAtRisk{group, risk}) })
	return byPool
}

func (c *Checkup) findForeignArchitectures() {
	ours, seen := c.cluster.Policy("").Tolerations(), sets.New[workload.Ref]()
	for _, pod := range objects.All[*v1.Pod](c.source.Set) {
		if ref := workload.Of(pod); !seen.Has(ref) && c.cluster.RuleFor(pod) != nil {
			seen.Insert(ref)
			if warning := c.cluster.ArchitectureWarning(workload.GuessedReplacement(pod, ours)); warning != "" {
				c.Warnings = append(c.Warnings, warning)
			}
		}
	}
}

// findInexactRules warns of each never that the gate cannot write as node affinity.
func (c *Checkup) findInexactRules() {
	if routing, _ := c.source.Routing(); routing != placement.ByGate {
		return
	}
	policy := c.source.Policies[0]
	for _, rule := range policy.Rules {
		if _, exact := policy.Narrow(&v1.Pod{}, rule, c.cluster.Nodes); !exact {
			c.Warnings = append(c.Warnings, fmt.Sprintf("Node labels cannot say all that rule %s lists under never, so the default scheduler may use those nodes when no other has room. "+
				"Give the pools nodeSelectors that match all their nodes, or set routing.mode: SchedulerName.", rule.Name))
		}
	}
}

// Package diagnose finds what keeps pods from where they belong, and what would help.
package diagnose

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/inventory"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/taintkeys"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
)

// Checkup is the state of a whole cluster. Its JSON is that of kubectl addons doctor.
type Checkup struct {
	Pools      []PoolSummary    `json:"pools"`
	Scheduler  inventory.Status `json:"scheduler"`
	Routing    inventory.Status `json:"routing"`
	Pending    []PendingPods    `json:"pending"`
	AtRisk     []AddonsAtRisk   `json:"addonsAtRisk"`
	DaemonSets []MissedPool     `json:"daemonSets"`
	Draining   []DrainingNode   `json:"drainingNodes"`
	// Warnings do not change the exit code.
	Warnings []string `json:"warnings,omitempty"`
	Notes    []string `json:"notes,omitempty"`

	source  *inventory.Inventory
	cluster *simulate.Cluster
}

// PoolSummary counts what is in a pool.
type PoolSummary struct {
	Name    string `json:"name"`
	Nodes   int    `json:"nodes"`
	Leaving int    `json:"leaving"`
	Addons  int    `json:"addons"`
	// Taints counts the nodes that carry each, leaving out those that mark a node as going away.
	Taints words.Tally `json:"taints"`
}

// Check examines a cluster.
func Check(ctx context.Context, s *inventory.Inventory, now time.Time) (*Checkup, error) {
	err := s.ListForCheckup(ctx)
	if err != nil {
		return nil, err
	}
	c := &Checkup{source: s, Pending: []PendingPods{}, AtRisk: []AddonsAtRisk{}, DaemonSets: []MissedPool{}, Draining: []DrainingNode{}}
	if c.cluster, err = s.Simulate(ctx, func(*v1.Pod) bool { return false }); err != nil {
		return nil, err
	}
	c.Notes = append([]string{"The rules are from " + s.ConfigOrigin + "."}, s.Notes...)

	c.summarisePools(c.findAddonsAtRisk())
	c.Scheduler, c.Routing = s.SchedulerStatus(now), s.RoutingStatus()
	c.findMissedPools()
	c.findInexactRules()
	c.findForeignArchitectures()
	c.findDrainingNodes(now)
	return c, c.findPending(ctx, now)
}

func (c *Checkup) summarisePools(addons words.Tally) {
	for _, pool := range c.cluster.Policy("").InDisplayOrder() {
		nodes := c.cluster.NodesOf(pool)
		summary := PoolSummary{Name: pool.Name, Nodes: len(nodes), Addons: addons[pool.Name], Taints: words.Tally{}}
		for _, node := range nodes {
			if taints.Leaving(node) {
				summary.Leaving++
			}
			for _, taint := range node.Spec.Taints {
				if !taintkeys.GoingAway(taint.Key) {
					summary.Taints[taint.ToString()]++
				}
			}
		}
		c.Pools = append(c.Pools, summary)
	}
}

// HasFindings leaves out add-ons on spot, which is where their rule may send them.
func (c *Checkup) HasFindings() bool {
	return c.Scheduler.Problem || c.Routing.Problem || len(c.Pending)+len(c.DaemonSets)+len(c.Draining) > 0 ||
		slices.ContainsFunc(c.AtRisk, func(a AddonsAtRisk) bool { return a.Risk == riskDraining })
}

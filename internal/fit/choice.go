package fit

import (
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
)

// Anywhere is the position of a Choice that narrows nothing.
const Anywhere placement.Position = -2

// Choice is the result of a search.
type Choice struct {
	// Position is the first in the rule's order that has a node for the pod, or Anywhere if none has:
	// narrowing then would cost preemption its candidates.
	Position placement.Position
	// PassedOver says why each position before it did not do.
	PassedOver []string
	// KeepsHeadroom says that the pod may take only a node that it leaves its headroom.
	KeepsHeadroom bool
	// WriteFirst, if set, is what the pod must be given before the pool at Position can be tried.
	WriteFirst []v1.Toleration
}

// Explain says why the pools before a position did not get the pod.
func (c Choice) Explain(rule *placement.Rule, position placement.Position) string {
	switch {
	case !rule.Strict:
		return "the order is Preferred, and this node scored highest"
	case int(position) > len(c.PassedOver) || position != c.Position && position <= rule.Unlisted():
		return "the pod was nominated to this node"
	}
	var parts []string
	for i, pool := range rule.Pools[:max(0, min(position, rule.Unlisted()))] {
		parts = append(parts, pool.Name+": "+c.PassedOver[i])
	}
	return strings.Join(parts, "; ")
}

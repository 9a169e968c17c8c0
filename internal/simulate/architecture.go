package simulate

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
)

// Architectures returns those that only marking takes a pod to, and those that it would meet unmarked, or neither.
// Nothing in a pod tells which ones its images were built for.
func (c *Cluster) Architectures(pod *v1.Pod) (foreign, usual []string) {
	rule := c.RuleFor(pod)
	if rule == nil || len(c.architectures) < 2 || namesArchitecture(pod) {
		return nil, nil
	}
	selector, own := nodeaffinity.GetRequiredNodeAffinity(pod), taints.Tolerance{Own: pod.Spec.Tolerations}
	marked, unmarked := sets.New[string](), sets.New[string]()
	for _, pool := range c.Policy(pod.Spec.SchedulerName).Pools {
		for _, node := range c.NodesOf(pool) {
			switch selected, _ := selector.Match(node); {
			case !selected:
			case pool == rule.Pools[0]:
				marked.Insert(node.Labels[v1.LabelArchStable])
			case own.Blocking(node.Spec.Taints) == nil:
				unmarked.Insert(node.Labels[v1.LabelArchStable])
			}
		}
	}
	foreign, usual = sets.List(marked.Difference(unmarked).Delete("")), sets.List(unmarked.Delete(""))
	if len(foreign) == 0 || len(usual) == 0 {
		return nil, nil
	}
	return foreign, usual
}

func namesArchitecture(pod *v1.Pod) bool {
	inTerm := func(term v1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r v1.NodeSelectorRequirement) bool { return r.Key == v1.LabelArchStable })
	}
	return pod.Spec.NodeSelector[v1.LabelArchStable] != "" || slices.ContainsFunc(placement.RequiredTerms(pod), inTerm)
}

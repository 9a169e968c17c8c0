package simulate

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// ArchitectureWarning says if marking takes a pod to processors that it would not meet otherwise, or
// returns "". Nothing in a pod tells which ones its images were built for.
func (c *Cluster) ArchitectureWarning(pod *v1.Pod) string {
	rule := c.RuleFor(pod)
	if rule == nil || len(c.architectures) < 2 || namesArchitecture(pod) {
		return ""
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
	foreign, usual := sets.List(marked.Difference(unmarked).Delete("")), sets.List(unmarked.Delete(""))
	if len(foreign) == 0 || len(usual) == 0 {
		return ""
	}
	return fmt.Sprintf("%s/%s would run on %s unmarked, but pool %s has %s nodes. If its images are not built for those, give it the nodeSelector %s: %s.",
		pod.Namespace, workload.Of(pod), words.Some(usual), rule.Pools[0].Name, words.Some(foreign), v1.LabelArchStable, usual[0])
}

func namesArchitecture(pod *v1.Pod) bool {
	inTerm := func(term v1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r v1.NodeSelectorRequirement) bool { return r.Key == v1.LabelArchStable })
	}
	return pod.Spec.NodeSelector[v1.LabelArchStable] != "" || slices.ContainsFunc(placement.RequiredTerms(pod), inTerm)
}

package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/taintkeys"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
)

func (e *Explanation) findNearMisses() {
	add := func(text string) { e.NearMisses = words.AppendNew(e.NearMisses, text) }
	if name := e.candidate.Spec.SchedulerName; e.cluster.SchedulerMeantBy(name) != "" {
		add(fmt.Sprintf("No scheduler is named %s; is it %s?", name, e.cluster.SchedulerMeantBy(name)))
	}
	if miss := missedMark(e.pod.Labels); miss != "" && e.rule == nil {
		add("The pod " + miss)
	}
	if miss := missedMark(e.namespace.Labels); miss != "" && e.rule == nil {
		add("The namespace " + miss)
	}
	if e.pod.Labels[v1alpha1.AddonLabel] == "true" && e.rule == nil && !e.cluster.Policy(e.candidate.Spec.SchedulerName).TrustPodLabel {
		add("The pod's own mark does not count, because trustPodLabel is false.")
	}
	for _, toleration := range e.candidate.Spec.Tolerations {
		if !validOperator(toleration) {
			add(fmt.Sprintf("The toleration of %s has operator: %s. Write Equal or Exists.", toleration.Key, toleration.Operator))
		}
		for _, taint := range e.blocking {
			if miss := e.missedTaint(toleration, taint); miss != "" && validOperator(toleration) {
				add(fmt.Sprintf("The toleration %s misses the taint %s: %s.", taints.Describe([]v1.Toleration{toleration}), taint.ToString(), miss))
			}
		}
	}
}

// missedMark describes a label that was meant as the mark but is none, if there is one.
func missedMark(labels map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		value := labels[key]
		if key == v1alpha1.AddonLabel && value != "true" && value != "false" || key != v1alpha1.AddonLabel && words.Similar(key, v1alpha1.AddonLabel) {
			return fmt.Sprintf("has the label %s=%s, but only %s=true marks.", key, value, v1alpha1.AddonLabel)
		}
	}
	return ""
}

// missedTaint says how a toleration that was meant for a taint fails to match it, if it was.
func (e *Explanation) missedTaint(toleration v1.Toleration, taint v1.Taint) string {
	switch {
	case !words.Similar(toleration.Key, taint.Key) || taintkeys.GoingAway(toleration.Key):
		return ""
	case toleration.Key == taint.Key && toleration.Effect != "" && toleration.Effect != taint.Effect && (toleration.Operator == v1.TolerationOpExists || toleration.Value == taint.Value):
		return "the effect differs"
	case e.opensSomeNode(toleration): // it is meant for that node, and this one is another team's
		return ""
	case toleration.Key != taint.Key:
		return "the key is spelt differently"
	}
	return "the value differs"
}

func (e *Explanation) opensSomeNode(toleration v1.Toleration) bool {
	tolerance := taints.Tolerance{Own: []v1.Toleration{toleration}}
	return slices.ContainsFunc(e.cluster.Nodes, func(node *v1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return tolerance.Tolerates(&taint) })
	})
}

func validOperator(toleration v1.Toleration) bool {
	return slices.Contains([]v1.TolerationOperator{v1.TolerationOpEqual, v1.TolerationOpExists, v1.TolerationOpLt, v1.TolerationOpGt},
		cmp.Or(toleration.Operator, v1.TolerationOpEqual))
}

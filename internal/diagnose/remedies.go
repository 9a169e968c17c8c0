package diagnose

import (
	"encoding/json"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
)

// remedy is a change to try, and how to make it.
type remedy struct {
	Fix
	pod           *v1.Pod
	markNamespace bool
}

// remedies lists changes from the smallest up: mend what was meant, mark the namespace, tolerate a node.
func (e *Explanation) remedies() []remedy {
	var meant, others []remedy
	seen := map[string]bool{}
	tolerance := e.tolerance()
	for _, node := range e.cluster.Nodes {
		blocking := untolerated(tolerance, node)
		if key := fmt.Sprint(blocking); !seen[key] && !taints.Leaving(node) {
			seen[key] = true
			if r, mends := e.tolerate(blocking); mends {
				meant = append(meant, r)
			} else if len(blocking) > 0 {
				others = append(others, r)
			}
		}
	}
	slices.SortStableFunc(others, func(a, b remedy) int { return len(a.pod.Spec.Tolerations) - len(b.pod.Spec.Tolerations) })
	if e.rule != nil {
		return append(meant, others...)
	}

	if optedOut := e.pod.Labels[v1alpha1.AddonLabel] == "false"; optedOut || missedMark(e.pod.Labels) != "" {
		marked := e.candidate.DeepCopy()
		marked.Labels = labels.Merge(marked.Labels, labels.Set{v1alpha1.AddonLabel: "true"})
		meant = append(meant, remedy{pod: marked, Fix: e.patchTemplate("Correct the pod's mark", fmt.Sprintf(`{"metadata":{"labels":{%q:"true"}}}`, v1alpha1.AddonLabel), Fix{
			Advice: "Correct the pod's mark:", Paste: []string{words.Shell("kubectl", "label", "pod", e.pod.Name, "-n", e.pod.Namespace, v1alpha1.AddonLabel+"=true", "--overwrite")},
		})})
	}
	mark := remedy{pod: e.candidate, markNamespace: true, Fix: Fix{Advice: "Mark its namespace:", Paste: []string{words.MarkCommand(e.pod.Namespace)}}}
	return slices.Concat(meant, []remedy{mark}, others)
}

// tolerate returns the remedy that tolerates these taints, and whether it mends a toleration that
// was meant for one of them.
func (e *Explanation) tolerate(blocking []v1.Taint) (r remedy, mends bool) {
	var kept, added []v1.Toleration
	for _, toleration := range e.candidate.Spec.Tolerations {
		missed := slices.ContainsFunc(blocking, func(taint v1.Taint) bool { return e.missedTaint(toleration, taint) != "" })
		mends = mends || missed || !validOperator(toleration) && len(blocking) == 0
		if validOperator(toleration) && !workload.FromAdmission(toleration) {
			kept = append(kept, toleration)
		}
	}
	for i := range blocking {
		added = append(added, taints.Exact(&blocking[i]))
	}
	r.pod = e.candidate.DeepCopy()
	r.pod.Spec.Tolerations = slices.Concat(kept, added)

	// Tolerations always encode. A pod's own may only be added to, so its patch keeps them all.
	forTemplate, _ := json.Marshal(r.pod.Spec.Tolerations)
	forPod, _ := json.Marshal(slices.Concat(e.pod.Spec.Tolerations, added))
	advice := "Correct its tolerations"
	if len(added) > 0 {
		advice = "Tolerate " + taints.Describe(added)
	}
	r.Fix = e.patchTemplate(advice, fmt.Sprintf(`{"spec":{"tolerations":%s}}`, forTemplate), Fix{Advice: advice + ":", Paste: []string{
		words.Shell("kubectl", "patch", "pod", e.pod.Name, "-n", e.pod.Namespace, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"tolerations":%s}}`, forPod)),
	}})
	return r, mends
}

// patchTemplate returns a fix that patches the workload's pod template, or forPod if it has none
// that can be changed.
func (e *Explanation) patchTemplate(advice, patch string, forPod Fix) Fix {
	w := workload.Of(e.pod)
	switch {
	case slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, w.Kind):
		paste := []string{words.Shell("kubectl", "patch", w.String(), "-n", w.Namespace, "--type=merge", "-p", `{"spec":{"template":`+patch+`}}`)}
		if w.Kind == "StatefulSet" { // its rollout would wait for this pod to be ready
			paste = append(paste, e.replacePod()...)
		}
		return Fix{Advice: advice + ", here and where the workload is defined:", Paste: paste}
	case e.fromTemplate:
		return Fix{Advice: advice + ": put this in the pod template, and create the " + w.Kind + " again:", Paste: []string{patch}}
	}
	return forPod
}

func (e *Explanation) replacePod() []string {
	if e.fromTemplate {
		return nil
	}
	return []string{words.Shell("kubectl", "delete", "pod", e.pod.Name, "-n", e.pod.Namespace)}
}

package fit

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

func prefersSpreading(pod *v1.Pod) bool {
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
		return true
	}
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == v1.ScheduleAnyway
	})
}

func countPodsOf(controller *metav1.OwnerReference, node fwk.NodeInfo) (count int) {
	if controller == nil {
		return 0
	}
	for _, info := range node.GetPods() {
		if owner := metav1.GetControllerOfNoCopy(info.GetPod()); owner != nil && owner.UID == controller.UID && info.GetPod().DeletionTimestamp == nil {
			count++
		}
	}
	return count
}

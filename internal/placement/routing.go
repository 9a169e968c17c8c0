package placement

import (
	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/pending"
)

// Routes reports whether admission hands an add-on to addon-scheduler as it is created. The chart's
// policy says the same in CEL, and a test holds it to this.
func Routes(pod *v1.Pod, preemptingPods bool) bool {
	_, isMirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	return pod.Spec.SchedulerName == v1.DefaultSchedulerName && pod.Spec.NodeName == "" && !isMirror &&
		pod.Spec.SchedulingGroup == nil && (preemptingPods || !pending.MayPreempt(pod))
}

package workload

import (
	v1 "k8s.io/api/core/v1"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
)

// Replacement returns the pod that would be created in place of a running one.
func Replacement(pod *v1.Pod) *v1.Pod {
	next := &v1.Pod{ObjectMeta: *pod.ObjectMeta.DeepCopy(), Spec: *pod.Spec.DeepCopy()}
	next.Spec.NodeName = ""
	if Of(pod).Kind == "DaemonSet" && pod.Spec.NodeName != "" {
		next.Spec.Affinity = daemonutil.ReplaceDaemonSetPodNodeNameNodeAffinity(next.Spec.Affinity, pod.Spec.NodeName)
	}
	return next
}

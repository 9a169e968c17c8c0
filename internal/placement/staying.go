package placement

import (
	v1 "k8s.io/api/core/v1"
)

// StayingAnnotations are the ways in which a pod asks not to be moved.
var StayingAnnotations = []string{"addon-scheduler.io/rehome", safeToEvict, doNotDisrupt}

const safeToEvict, doNotDisrupt = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"

// AsksToStay returns the annotation by which the pod does so, as key=value, or "".
func AsksToStay(pod *v1.Pod) string {
	for _, key := range StayingAnnotations {
		// Karpenter's takes true or a duration.
		if value, has := pod.Annotations[key]; has && (value == "false") != (key == doNotDisrupt) {
			return key + "=" + value
		}
	}
	return ""
}

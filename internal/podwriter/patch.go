package podwriter

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// change is one write to a pod's spec.
type change struct {
	tolerations []v1.Toleration
	// purpose ends the sentence of the Event.
	purpose string
}

func (c change) empty() bool { return len(c.tolerations) == 0 }

func (c change) storedIn(pod *v1.Pod) bool {
	return !c.empty() && len(Exactly(c.tolerations)(pod.Spec.Tolerations)) == 0
}

// appendPatch applies only to the same pod, still unbound, with the list as it was read. It cannot
// test resourceVersion instead: the scheduler's own status writes have moved that on by PreBind.
const appendPatch = `[
{"op":"test","path":"/metadata/uid","value":%s},
{"op":"test","path":"/spec/nodeName","value":null},
{"op":"test","path":"/spec/tolerations","value":%s},
{"op":"add","path":"/spec/tolerations","value":%s}]`

func (w *Writer) patch(ctx context.Context, pod *v1.Pod, c change) (*v1.Pod, error) {
	// Strings and tolerations always encode. Concat returns nil for an empty list, which encodes as
	// the null that matches an absent field.
	uid, _ := json.Marshal(pod.UID)
	before, _ := json.Marshal(slices.Concat(pod.Spec.Tolerations))
	after, _ := json.Marshal(slices.Concat(pod.Spec.Tolerations, c.tolerations))
	return w.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.JSONPatchType,
		fmt.Appendf(nil, appendPatch, uid, before, after), metav1.PatchOptions{FieldManager: "addon-scheduler"})
}

package move

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"
)

const (
	// HandoverAnnotation holds a Handover, which is all the state that a move has.
	HandoverAnnotation = "addon-scheduler.io/move"
	// fieldManager lets the chart's policy tell what we wrote from what other people's webhooks added.
	fieldManager = "addon-scheduler-rehome"
	// patience is how long after its deadline a move is still left to whoever asked for it.
	patience = time.Minute
)

// Cause is who asked for a move.
type Cause string

// The causes.
const (
	ByKeeper Cause = "keeper"
	ByDrain  Cause = "drain"
	ByRehome Cause = "rehome"
)

// Handover is a move, replacement first. The pod's controller becomes its Deployment, so it serves on while its
// ReplicaSet, which is one short, makes another. An orphan would do that too, but kubectl drain refuses those.
type Handover struct {
	ReplicaSet string    `json:"replicaSet"`
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	By         Cause     `json:"by"`
	Until      time.Time `json:"until"`
	// Available is how many of the ReplicaSet's pods were, and Better how many were in a better pool than this one.
	Available int `json:"available"`
	Better    int `json:"better"`
}

// HandoverOf returns the move that the pod is in.
func HandoverOf(pod *v1.Pod) (h Handover, is bool) {
	if h, is = recordOn(pod); !is {
		return h, false
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return h, owner != nil && owner.Kind == "Deployment" && pod.DeletionTimestamp == nil
}

func recordOn(pod *v1.Pod) (h Handover, has bool) {
	text, has := pod.Annotations[HandoverAnnotation]
	if !has {
		return h, false
	}
	var record Handover
	err := json.Unmarshal([]byte(text), &record)
	return record, err == nil
}

// Abandoned reports whether whoever asked for the move should have ended it by now.
func (h Handover) Abandoned(now time.Time) bool { return now.After(h.Until.Add(patience)) }

// HeldADrain reports whether an eviction of the pod has lately waited in vain. A drainer that comes back less
// often than a move lasts would otherwise be held each time.
func HeldADrain(pod *v1.Pod, now time.Time) bool {
	h, has := recordOn(pod)
	return has && h.By == ByDrain && now.Sub(h.Until) < remembered
}

// handOver leaves a move that has begun as it is: two replicas can be asked at once, and a reply can be lost.
func handOver(ctx context.Context, client kubernetes.Interface, pod *v1.Pod, set *appsv1.ReplicaSet, h Handover) (stored *v1.Pod, err error) {
	record, _ := json.Marshal(h) // times and strings always encode
	deployment := metav1.GetControllerOfNoCopy(set)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if stored, err = (Live{client}).Pod(ctx, pod.Namespace, pod.Name); err != nil {
			return err
		}
		if stored.UID != pod.UID || stored.DeletionTimestamp != nil {
			return apierrors.NewNotFound(v1.Resource("pods"), pod.Name)
		}
		if _, begun := HandoverOf(stored); !begun {
			stored, err = setController(ctx, client, pod, stored.ResourceVersion, "Deployment", deployment.Name, deployment.UID, new(string(record)))
		}
		return err
	})
	return stored, err
}

// HandBack undoes a move at any step. The ReplicaSet then removes the pod that it has too many, and takes one that
// is not Ready first. If it has gone, the garbage collector removes this one.
func HandBack(ctx context.Context, client kubernetes.Interface, pod *v1.Pod) error {
	return handBack(ctx, client, pod, nil)
}

func handBack(ctx context.Context, client kubernetes.Interface, pod *v1.Pod, record *string) error {
	h, _ := HandoverOf(pod)
	_, err := setController(ctx, client, pod, "", "ReplicaSet", h.ReplicaSet, h.UID, record)
	return err
}

// setController fails for another pod of the name, one that has a third controller by now, or one that is past
// version, unless that is "". It leaves out blockOwnerDeletion, which can take a right to the owner.
func setController(ctx context.Context, client kubernetes.Interface, pod *v1.Pod, version, kind, name string, uid types.UID, record *string) (*v1.Pod, error) {
	owner, _ := json.Marshal(metav1.OwnerReference{APIVersion: "apps/v1", Kind: kind, Name: name, UID: uid, Controller: new(true)})
	annotations, _ := json.Marshal(map[string]*string{HandoverAnnotation: record})
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"resourceVersion":%q,"annotations":%s,"ownerReferences":[{"$patch":"delete","uid":%q},%s]}}`,
		pod.UID, version, annotations, metav1.GetControllerOfNoCopy(pod).UID, owner)
	return client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
}

// UnderWay returns the pods of a namespace, or with "" of all, that are handed over.
func UnderWay(ctx context.Context, client kubernetes.Interface, namespace string) (pods []*v1.Pod, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Pods(namespace).List(ctx, options)
	})
	pages.PageBufferSize = 1 // the uninstall hook has little memory
	err = pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if _, is := HandoverOf(item.(*v1.Pod)); is {
			pods = append(pods, item.(*v1.Pod))
		}
		return nil
	})
	return pods, err
}

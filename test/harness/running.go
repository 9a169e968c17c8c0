package harness

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// Running counts the Ready pods of each app in a namespace. If RunPods returned it, it also stands in for the kubelets,
// and makes the pods seem to run.
type Running struct {
	mu sync.Mutex
	// ready holds the Ready pods of each app, and fewest their lowest number since Watch.
	ready  map[string]sets.Set[types.UID]
	fewest map[string]int
	// Starts, if set, reports whether RunPods may make a pod Ready now.
	Starts atomic.Pointer[func(*v1.Pod) bool]
	// StartUp, if set, is the time.Duration for which RunPods waits before it makes a bound pod Ready.
	StartUp atomic.Int64
}

// RunPods reports each bound pod of the namespace Ready after a moment, until the test ends.
func (e *Env) RunPods(namespace string) *Running {
	e.Helper()
	return e.follow(namespace, true)
}

// WatchPods only counts the Ready pods, from now on. It is for a cluster that has kubelets.
func (e *Env) WatchPods(namespace string) *Running {
	e.Helper()
	r := e.follow(namespace, false)
	r.Watch()
	return r
}

// follow starts counting the namespace's Ready pods. If standIn is set, it also makes each bound pod Ready.
func (e *Env) follow(namespace string, standIn bool) *Running {
	e.Helper()
	r := &Running{ready: map[string]sets.Set[types.UID]{}, fewest: map[string]int{}}
	start := func(pod *v1.Pod) {
		// The poll fails only when the test ends.
		_ = wait.PollUntilContextCancel(e.Context(), interval, true, func(ctx context.Context) (bool, error) {
			if starts := r.Starts.Load(); starts != nil && !(*starts)(pod) {
				return false, nil
			}
			_, err := e.Client.CoreV1().Pods(namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, statusPatch(pod, v1.PodRunning, v1.ConditionTrue), metav1.PatchOptions{}, "status")
			return err == nil || apierrors.IsNotFound(err), nil
		})
	}
	changed := func(pod *v1.Pod) {
		r.count(pod, podutil.IsPodReady(pod) && pod.DeletionTimestamp == nil)
		if standIn && pod.Spec.NodeName != "" && pod.Status.Phase == v1.PodPending {
			time.AfterFunc(cmp.Or(time.Duration(r.StartUp.Load()), 3*interval), func() { start(pod) })
		}
	}
	factory := informers.NewSharedInformerFactoryWithOptions(e.Client, 0, informers.WithNamespace(namespace))
	handler, err := factory.Core().V1().Pods().TypedInformer().AddTypedEventHandler(coreinformers.PodHandlerFuncs{
		AddFunc: changed, UpdateFunc: func(_, pod *v1.Pod) { changed(pod) },
		DeleteFunc: func(deleted cache.DeletedObject[*v1.Pod]) {
			if deleted.OptionalObj != nil {
				r.count(deleted.OptionalObj, false)
			}
		},
	})
	e.Must(err)
	factory.Start(e.Context().Done())
	cache.WaitForCacheSync(e.Context().Done(), handler.HasSynced)
	return r
}

func (r *Running) count(pod *v1.Pod, ready bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	app := pod.Labels["app"]
	if r.ready[app] == nil {
		r.ready[app] = sets.New[types.UID]()
	}
	r.ready[app].Delete(pod.UID)
	if ready {
		r.ready[app].Insert(pod.UID)
	}
	r.fewest[app] = min(r.fewest[app], len(r.ready[app]))
}

// Watch resets Fewest to the number of pods that are Ready now.
func (r *Running) Watch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for app, pods := range r.ready {
		r.fewest[app] = len(pods)
	}
}

// Fewest returns the least number of Ready pods that an app has had since Watch.
func (r *Running) Fewest(app string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fewest[app]
}

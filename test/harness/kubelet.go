package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/component-helpers/apimachinery/lease"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/clock"

	"github.com/addon-scheduler/addon-scheduler/test/controlplane"
)

// Kubelet stands in for the kubelets of one namespace. It runs each bound pod's container as a local process, with the
// pod's arguments, files and service account, and reports the result of its readiness probe.
type Kubelet struct {
	env       *Env
	namespace string
	polling   context.Context
	// StopPolling stops the polling and probing, which would count in a benchmark. The containers keep running.
	StopPolling context.CancelFunc

	mu         sync.Mutex
	containers map[types.UID]*Container
	allow      func(*v1.Pod) bool
	intercept  func(pod string, w http.ResponseWriter, r *http.Request, next http.Handler)
}

// Container is the local process that a Kubelet runs for a pod.
type Container struct {
	*controlplane.Process
	Pod *v1.Pod

	webhookPort string
	// ready is the result of the last probe, lost is set by Lose, and stopping is set once SIGTERM is on its way.
	ready, lost, stopping atomic.Bool
	// reported is the status that the API server was last given.
	reported string
}

// ReleasedTag is the image tag that stands for the binary of the last release.
const ReleasedTag = ":released"

// startKubelet runs a Kubelet until the test ends.
func (e *Env) startKubelet(namespace string) *Kubelet {
	k := &Kubelet{env: e, namespace: namespace, containers: map[types.UID]*Container{}}
	var loop sync.WaitGroup
	k.polling, k.StopPolling = context.WithCancel(e.Context())
	loop.Go(func() {
		wait.UntilWithContext(k.polling, func(ctx context.Context) {
			if err := k.syncAll(ctx); err != nil && ctx.Err() == nil {
				e.Log("kubelet:", err)
			}
		}, 2*interval)
	})
	e.Cleanup(func() {
		loop.Wait()
		for _, c := range k.containers {
			c.Kill()
			if e.Failed() {
				e.Logf("%s logged:\n%s", c.Pod.Name, c.LogTail())
			}
		}
	})
	return k
}

// Allow lets only the pods that allow accepts start from now on, as if the others' image could not be pulled. A nil
// function allows all.
func (k *Kubelet) Allow(allow func(*v1.Pod) bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.allow = allow
}

// Intercept sends the API requests of the containers that start from now on through intercept, which is also given the
// pod's name. See Interceptor.
func (k *Kubelet) Intercept(intercept func(pod string, w http.ResponseWriter, r *http.Request, next http.Handler)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.intercept = intercept
}

// Containers returns the containers that match, whether they still run or not.
func (k *Kubelet) Containers(match func(*Container) bool) []*Container {
	k.mu.Lock()
	all := slices.Collect(maps.Values(k.containers))
	k.mu.Unlock()
	return slices.DeleteFunc(all, func(c *Container) bool { return !match(c) })
}

// Ready reports whether the container runs, and passed its last probe.
func (c *Container) Ready() bool {
	_, exited := c.ExitCode()
	return c.ready.Load() && !exited
}

// Lose kills the container as the loss of its node would: the pod's status is never updated again.
func (c *Container) Lose() {
	c.lost.Store(true)
	c.Kill()
}

// Heartbeat renews the Lease of a node, until the function that it returns is called.
func (e *Env) Heartbeat(node string) (stop func()) {
	ctx, stop := context.WithCancel(e.Context())
	go lease.NewController(clock.RealClock{}, e.Client, node, 40, nil, 5*time.Second, node, v1.NamespaceNodeLease, nil).Run(ctx)
	return stop
}

func (k *Kubelet) syncAll(ctx context.Context) error {
	pods, err := k.env.Client.CoreV1().Pods(k.namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	if err != nil {
		return err
	}
	for i := range pods.Items {
		if syncErr := k.sync(ctx, &pods.Items[i]); !apierrors.IsNotFound(syncErr) {
			err = errors.Join(err, syncErr)
		}
	}
	return err
}

// sync starts or stops the pod's container, and reports its status. It never restarts a container, so that one that a
// test has killed stays down.
func (k *Kubelet) sync(ctx context.Context, pod *v1.Pod) (err error) {
	pods := k.env.Client.CoreV1().Pods(k.namespace)
	k.mu.Lock()
	c := k.containers[pod.UID]
	allowed := c != nil || k.allow == nil || k.allow(pod)
	k.mu.Unlock()
	switch {
	case c != nil && c.lost.Load():
		return nil
	case pod.DeletionTimestamp != nil:
		if c != nil {
			if _, exited := c.ExitCode(); !exited {
				c.ready.Store(false)
				if !c.stopping.Swap(true) {
					go c.Terminate()
				}
				return nil
			}
		}
		return pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
	case !allowed:
		return nil
	case c == nil:
		if c, err = k.start(ctx, pod); err != nil {
			return err
		}
		k.mu.Lock()
		k.containers[pod.UID] = c
		k.mu.Unlock()
	}

	phase, ready := v1.PodRunning, v1.ConditionFalse
	code, exited := c.ExitCode()
	if probe := pod.Spec.Containers[0].ReadinessProbe; !exited && probe != nil {
		if _, err := c.Get(ctx, probe.HTTPGet.Path); err == nil {
			ready = v1.ConditionTrue
		}
	} else if exited && pod.Spec.RestartPolicy == v1.RestartPolicyNever {
		phase = map[bool]v1.PodPhase{true: v1.PodSucceeded, false: v1.PodFailed}[code == 0]
	}
	c.ready.Store(ready == v1.ConditionTrue)
	if status := statusPatch(pod, phase, ready); string(status) != c.reported {
		_, err = pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, status, metav1.PatchOptions{}, "status")
		if err == nil {
			c.reported = string(status)
		}
	}
	return err
}

// statusPatch returns a strategic merge patch that sets a pod's phase, Ready condition and start time, as a kubelet would.
// The pod counts as having started when it was bound.
func statusPatch(pod *v1.Pod, phase v1.PodPhase, ready v1.ConditionStatus) []byte {
	started := pod.CreationTimestamp
	if _, bound := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); bound != nil {
		started = bound.LastTransitionTime
	}
	return fmt.Appendf(nil, `{"status":{"phase":%q,"startTime":%q,"conditions":[{"type":"Ready","status":%q}]}}`, phase, started.UTC().Format(time.RFC3339), ready)
}

// Package inmemory runs the real scheduler's loop over client-go's fake API server, for tests that must run under the
// race detector. Start with New, or with Assess for a test of the keeper.
package inmemory

import (
	"context"
	"testing"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"

	"github.com/addon-scheduler/addon-scheduler/internal/config"
	"github.com/addon-scheduler/addon-scheduler/internal/forecast"
	"github.com/addon-scheduler/addon-scheduler/test/fixture"
)

// Namespace is the name of a namespace that exists in every Cluster.
const Namespace = "apps"

// Cluster is our scheduler at its defaults, and the objects that it watches.
type Cluster struct {
	*testing.T
	*forecast.Scheduler
	// Ours holds the scheduler's profiles that run our plugin.
	Ours   forecast.Profiles
	Client *fake.Clientset
}

// New returns a Cluster of these nodes. It schedules nothing until Start is called.
func New(t *testing.T, nodes ...fixture.NodeBuilder) *Cluster {
	objects := []runtime.Object{fixture.Namespace(Namespace)}
	for _, node := range nodes {
		objects = append(objects, node.Node)
	}
	return holding(t, objects)
}

// holding returns a Cluster of these objects. It makes a Binding set the pod's node, which the fake client does not do.
func holding(t *testing.T, objects []runtime.Object) *Cluster {
	c := &Cluster{T: t}
	cfg, err := config.Load("")
	c.Must(err)
	c.Scheduler, err = forecast.NewScheduler(c.Context(), cfg, config.Registry(), objects...)
	c.Must(err)
	c.Must(c.WaitForHandlersSync(c.Context()))
	c.Ours = forecast.ProfilesOf(cfg.Profiles, c.Profiles)
	c.Client = c.Ours[0].Framework.ClientSet().(*fake.Clientset)
	c.Client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		binding, is := action.(clienttesting.CreateAction).GetObject().(*v1.Binding)
		if !is {
			return false, nil, nil
		}
		patch := []byte(`{"spec":{"nodeName":"` + binding.Target.Name + `"}}`)
		return clienttesting.ObjectReaction(c.Client.Tracker())(clienttesting.NewPatchAction(action.GetResource(), Namespace, binding.Name, types.MergePatchType, patch))
	})
	return c
}

// Context returns a context that ends with the test, and whose logger discards everything.
func (c *Cluster) Context() context.Context { return klog.NewContext(c.T.Context(), logr.Discard()) }

// Start runs the scheduling loop until the test ends.
func (c *Cluster) Start() { go c.Scheduler.Run(c.Context()) }

// Must fails the test on an error.
func (c *Cluster) Must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// Add stores a pod at generation 1. It bypasses the client, so Calls does not list it.
func (c *Cluster) Add(pod fixture.PodBuilder) {
	c.Helper()
	pod.Generation = 1
	c.Must(c.Client.Tracker().Add(pod.Pod))
}

// Await returns the named pod once the scheduler's informer shows it as wanted.
func (c *Cluster) Await(name string, wanted func(*v1.Pod) bool) (pod *v1.Pod) {
	c.Helper()
	if wait.PollUntilContextTimeout(c.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		pod, _ = c.Informers.Core().V1().Pods().Lister().Pods(Namespace).Get(name)
		return pod != nil && wanted(pod), nil
	}) != nil {
		c.Fatalf("%s is still %v", name, pod)
	}
	return pod
}

// Bound reports whether the pod has a node. It is a condition for Await.
func Bound(pod *v1.Pod) bool { return pod.Spec.NodeName != "" }

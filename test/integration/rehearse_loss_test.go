package integration

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/addon-scheduler/addon-scheduler/test/harness"
	"github.com/addon-scheduler/addon-scheduler/test/popular"
)

func TestRehearsedLossWithoutTheKeeper(t *testing.T) {
	onRandomClusters(t, installBesideTheNodeController(t, "--set=replicas=1"), checkTheLossOfANode)
}

func TestRehearsedLossWithTheKeeper(t *testing.T) {
	onRandomClusters(t, installBesideTheNodeController(t, "--set=replicas=1,rehome.beforeEviction=true,rehome.afterNodeLoss=true"), checkTheLossOfANode)
}

func installBesideTheNodeController(t *testing.T, values string) *harness.Installation {
	options := underTest()
	options.MoreControllers = "node-lifecycle-controller,taint-eviction-controller"
	in := prepare(t, options)
	in.Install(values)
	in.Heartbeat("home")
	return in
}

// checkTheLossOfANode rehearses the loss of a node, and then stops its heartbeat.
func checkTheLossOfANode(c *randomCluster) {
	c.addNodes()
	heartbeats := map[string]func(){}
	for _, pool := range c.pools {
		for _, node := range pool {
			heartbeats[node.Name] = c.Heartbeat(node.Name)
		}
	}
	c.addWorkloads(func(_, _ string, _ popular.Workload, spec *v1.PodSpec) {
		// A pod on a dead node stays terminating.
		spec.TerminationGracePeriodSeconds = new(int64(30))
		// Half the workloads set their own wait, and the others get the default.
		if draw := c.random.IntN(6); draw < 3 {
			wait := []*int64{new(int64(1)), new(int64(10)), nil}[draw]
			spec.Tolerations = append(spec.Tolerations, v1.Toleration{Key: v1.TaintNodeUnreachable, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute, TolerationSeconds: wait})
		}
	})
	doomed := slices.Sorted(maps.Keys(heartbeats))[c.random.IntN(len(heartbeats))]
	foreseen, lost := c.rehearse("node", doomed), c.podsToEvictFrom(doomed)
	for _, pod := range lost {
		c.cutTheDefaultWait(pod)
	}

	heartbeats[doomed]()
	c.Eventually(func() error {
		for _, pod := range c.podsToEvictFrom(doomed) {
			if podutil.IsPodReady(&pod) || pod.DeletionTimestamp == nil && !waitsForEver(pod) {
				return fmt.Errorf("%s has yet to be evicted", pod.Name)
			}
		}
		return nil
	})
	c.Logf("Node %s has died with %d pods.", doomed, len(lost))
	c.deadNode = doomed
	c.settle()
	c.wantAsForeseen(foreseen, nil)
}

// cutTheDefaultWait spares the test most of the five minutes for which a pod tolerates a dead node by default. The pod still
// leaves after all those that have a shorter wait.
func (c *randomCluster) cutTheDefaultWait(pod v1.Pod) {
	i := slices.IndexFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool {
		return t.Key == v1.TaintNodeUnreachable && ptr.Deref(t.TolerationSeconds, 0) == 300
	})
	if i >= 0 {
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/tolerations/%d/tolerationSeconds","value":20}]`, i)
		_, err := c.Client.CoreV1().Pods(pod.Namespace).Patch(c.Context(), pod.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
		c.Must(err)
	}
}

func waitsForEver(pod v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool { return t.Key == v1.TaintNodeUnreachable && t.TolerationSeconds == nil })
}

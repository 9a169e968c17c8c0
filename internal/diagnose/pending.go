package diagnose

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/addon-scheduler/addon-scheduler/internal/controller/gate"
	"github.com/addon-scheduler/addon-scheduler/internal/inventory"
	"github.com/addon-scheduler/addon-scheduler/internal/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/pending"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
)

// PendingPods wait for a node, for one cause.
type PendingPods struct {
	PodGroup
	// Rule is empty if the pods are not marked.
	Rule  string `json:"rule"`
	Cause string `json:"cause"`
}

// findPending lists the pods that taints keep Pending, and the Pending pods that are ours to place.
func (c *Checkup) findPending(ctx context.Context, now time.Time) (err error) {
	admission, onTaints := simulate.NewAdmission(c.source.Set), map[string]bool{}
	groupPods(objects.All[*v1.Pod](c.source.Set), func(pod *v1.Pod) string {
		if placement.Gated(pod) && len(pod.Spec.SchedulingGates) == 1 && pod.DeletionTimestamp == nil &&
			(c.Scheduler.State != inventory.StateLeading || now.Sub(pod.CreationTimestamp.Time) > gate.StandbyWait) {
			return "held by the gate " + placement.Gate
		}
		if err != nil || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 || podutil.IsPodTerminal(pod) {
			return ""
		}
		candidate := pod.DeepCopy()
		admission.Admit(candidate)
		constraints := constraintsOf(candidate)
		if _, known := onTaints[constraints]; !known {
			onTaints[constraints], err = c.blockedByTaints(ctx, candidate)
		}
		ours, rejected := c.cluster.Ours(pod.Spec.SchedulerName), pending.Unschedulable(pod) != nil
		switch {
		case !rejected && c.cluster.SchedulerMeantBy(pod.Spec.SchedulerName) != "":
			return "no scheduler is named " + pod.Spec.SchedulerName
		case ours && !rejected && c.Scheduler.State != inventory.StateLeading:
			return "waits for " + pod.Spec.SchedulerName
		case onTaints[constraints]:
			return "taints"
		case rejected && c.cluster.RuleFor(pod) != nil:
			return "no node fits, taints aside"
		}
		return ""
	}, func(group PodGroup, cause string, first *v1.Pod) {
		found := PendingPods{PodGroup: group, Cause: cause}
		if rule := c.cluster.RuleFor(first); rule != nil {
			found.Rule = rule.Name
		}
		c.Pending = append(c.Pending, found)
	})
	return err
}

// constraintsOf is equal for pods that fit the same nodes, so that a thousand alike are simulated once. It
// leaves out labels, which matter only to another pod's anti-affinity.
func constraintsOf(pod *v1.Pod) string {
	spec := v1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity, Tolerations: pod.Spec.Tolerations, TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
		Overhead: resource.PodRequests(pod, resource.PodResourcesOptions{})}
	for _, container := range pod.Spec.Containers {
		spec.Containers = append(spec.Containers, v1.Container{Ports: container.Ports})
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			spec.Volumes = append(spec.Volumes, volume)
		}
	}
	text, _ := json.Marshal(spec) // a PodSpec always encodes
	return pod.Namespace + string(text)
}

func (c *Checkup) blockedByTaints(ctx context.Context, pod *v1.Pod) (bool, error) {
	asItIs, err := c.cluster.TryUnaided(ctx, pod)
	if err != nil || asItIs.Node != "" {
		return false, err
	}
	tolerant := *pod
	tolerant.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
	outcome, err := c.cluster.TryUnaided(ctx, &tolerant)
	if err != nil {
		return false, fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return outcome.Node != "", nil
}

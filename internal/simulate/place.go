package simulate

import (
	"context"
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
)

// Way is how addon-scheduler takes part in a pod's placement.
type Way string

// The ways. A pod that the default scheduler places unaided has none.
const (
	Named   Way = "named"
	Routed  Way = "routed"
	Rescued Way = "rescued"
)

// Outcome is where a pod goes.
type Outcome struct {
	// Node is empty if the pod stays Pending, and Reason then says why.
	Node   string
	Reason string
	Way    Way
}

// TryUnaided returns where the default scheduler alone would put the pod. It changes nothing.
func (c *Cluster) TryUnaided(ctx context.Context, pod *v1.Pod) (Outcome, error) {
	return c.decide(ctx, v1.DefaultSchedulerName, pod, "")
}

// Try returns where the pod would go with the chart's default routing and rescue. Waits are taken to
// pass with no node added, and any other scheduler to behave as the default one. It changes nothing.
func (c *Cluster) Try(ctx context.Context, pod *v1.Pod) (Outcome, error) {
	rule, policy := c.RuleFor(pod), c.Policy(pod.Spec.SchedulerName)
	profile, way := pod.Spec.SchedulerName, Way("")
	switch {
	case c.Ours(profile):
		way = Named
	case rule != nil && placement.Routes(pod, false):
		profile, way = c.profiles[0].Name, Routed
	}
	outcome, err := c.decide(ctx, profile, pod, way)
	if rule == nil || !policy.WriteTolerations {
		return outcome, err
	}

	if way == "" {
		way = Rescued
	}
	patched := *pod
	open, _ := rule.Open(placement.Wait{For: placement.Forever})
	for _, pool := range rule.Tainted[:open] {
		if err != nil || outcome.Node != "" {
			break
		}
		nodes := slices.Values(c.NodesOf(pool))
		missing := pool.Missing(patched.Spec.Tolerations, nodes)
		if !c.Ours(profile) && c.profiles.For(profile).Needs().Trap(&patched, missing, nodes) != "" {
			continue
		}
		patched.Spec.Tolerations = slices.Concat(patched.Spec.Tolerations, missing)
		outcome, err = c.decide(ctx, profile, new(patched), way)
	}
	return outcome, err
}

// Occupy gives the pod its room on the outcome's node, if it has one.
func (c *Cluster) Occupy(ctx context.Context, pod *v1.Pod, outcome Outcome) error {
	if outcome.Node == "" {
		return nil
	}
	return c.occupy(ctx, pod, outcome.Node)
}

// Vacate frees the room of a pod that was running when the Cluster was made.
func (c *Cluster) Vacate(ctx context.Context, pod *v1.Pod) error {
	if c.occupants[pod] == nil {
		return nil
	}
	return c.scheduler.Cache.RemovePod(klog.FromContext(ctx), c.occupants[pod])
}

// askKubelet makes the checks that a kubelet makes of a pod that names its node.
func (c *Cluster) askKubelet(pod *v1.Pod) (Outcome, error) {
	name := pod.Spec.NodeName
	if c.byName[name] == nil {
		return Outcome{Reason: "its nodeName, " + name + ", does not exist"}, nil
	}
	node, err := c.scheduler.Cache.GetNode(name)
	if err != nil {
		return Outcome{}, err
	}
	rejected := Outcome{Reason: "the kubelet of its nodeName, " + name + ", would reject it: "}
	if failures := scheduler.AdmissionCheck(pod, node, false); len(failures) > 0 {
		if rejected.Reason += failures[0].Reason; failures[0].InsufficientResource != nil {
			rejected.Reason += failures[0].InsufficientResource.Reason
		}
		return rejected, nil
	}
	tolerance := taints.Tolerance{Own: pod.Spec.Tolerations}
	for _, taint := range node.Node().Spec.Taints {
		if taint.Effect == v1.TaintEffectNoExecute && !tolerance.Tolerates(&taint) {
			rejected.Reason += "taint " + taint.ToString()
			return rejected, nil
		}
	}
	return Outcome{Node: name}, nil
}

func (c *Cluster) decide(ctx context.Context, profile string, pod *v1.Pod, way Way) (Outcome, error) {
	switch {
	case len(pod.Spec.SchedulingGates) > 0:
		return Outcome{Reason: "held by scheduling gate " + pod.Spec.SchedulingGates[0].Name}, nil
	case pod.Spec.NodeName != "":
		return c.askKubelet(pod)
	}
	if err := c.addController(pod); err != nil {
		return Outcome{}, err
	}
	node, err := c.scheduler.Decide(ctx, repeatable{c.framework(profile)}, pod)
	if _, noFit := errors.AsType[*framework.FitError](err); noFit || errors.Is(err, scheduler.ErrNoNodesAvailable) {
		return Outcome{Reason: strings.TrimSuffix(err.Error(), "."), Way: way}, nil
	}
	return Outcome{Node: node, Way: way}, err
}

func (c *Cluster) framework(profile string) framework.Framework {
	if f, ok := c.scheduler.Profiles[profile]; ok {
		return f
	}
	return c.scheduler.Profiles[v1.DefaultSchedulerName]
}

// Obstacles returns, for each node, what the pod's own scheduler holds against it: nothing if it fits.
func (c *Cluster) Obstacles(ctx context.Context, pod *v1.Pod) (map[string][]string, error) {
	if err := c.scheduler.Cache.UpdateSnapshot(klog.FromContext(ctx), c.scheduler.Snapshot); err != nil {
		return nil, err
	}
	nodes, err := c.scheduler.Snapshot.List()
	if err != nil {
		return nil, err
	}
	f, state, candidate := c.framework(pod.Spec.SchedulerName), framework.NewCycleState(), *pod
	candidate.Spec.NodeName = ""
	_, before, _ := f.RunPreFilterPlugins(ctx, state, new(candidate))
	obstacles := map[string][]string{}
	for _, node := range nodes {
		status := before
		if status.IsSuccess() {
			// A nomination overrides pool order, which would otherwise hide every later pool.
			candidate.Status.NominatedNodeName = node.Node().Name
			status = f.RunFilterPlugins(ctx, state, &candidate, node)
		}
		if !status.IsSuccess() {
			obstacles[node.Node().Name] = status.Reasons()
		}
	}
	return obstacles, nil
}

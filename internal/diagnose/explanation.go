package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/addon-scheduler/addon-scheduler/internal/inventory"
	"github.com/addon-scheduler/addon-scheduler/internal/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/pending"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
)

// Explanation is the answer of kubectl addons explain.
type Explanation struct {
	// Facts and Pools are tables.
	Facts, Pools [][]string
	NearMisses   []string
	Fix          Fix
	Notes        []string

	source  *inventory.Inventory
	cluster *simulate.Cluster
	// pod is as it was read, and candidate is the same waiting for a node.
	pod, candidate *v1.Pod
	namespace      *v1.Namespace
	// fromTemplate says that the workload has no pod, so one was made up.
	fromTemplate bool
	rule         *placement.Rule

	// blocking holds each taint that keeps the pod off some node, in the order of the pools.
	blocking []v1.Taint
}

// Explain says why the target's pod is where it is, and finds the smallest fix.
func Explain(ctx context.Context, source *inventory.Inventory, target workload.Ref) (e *Explanation, err error) {
	e = &Explanation{source: source}
	if err := e.findPod(ctx, target); err != nil {
		return nil, err
	}
	e.namespace, e.candidate = e.source.Namespace(e.pod.Namespace), workload.Unbound(e.pod)
	e.Notes = simulate.NewAdmission(e.source.Set).Admit(e.candidate)
	if e.cluster, err = e.source.Simulate(ctx, func(pod *v1.Pod) bool { return pod == e.pod }); err != nil {
		return nil, err
	}
	e.rule = e.cluster.RuleFor(e.candidate)

	e.describePod()
	if err := e.describePools(ctx); err != nil {
		return nil, err
	}
	e.findNearMisses()
	if e.Fix, err = e.smallestFix(ctx); err != nil {
		return nil, err
	}
	e.Notes = slices.Concat(source.Notes, e.Notes)
	return e, nil
}

// findPod picks one of the target's pods, a Pending one if it has any, or else makes one from its template.
func (e *Explanation) findPod(ctx context.Context, target workload.Ref) error {
	for _, pod := range objects.All[*v1.Pod](e.source.Set) {
		owner := metav1.GetControllerOfNoCopy(pod)
		belongs := workload.Of(pod) == target || pod.Namespace == target.Namespace &&
			(target.Kind == "Pod" && pod.Name == target.Name || owner != nil && owner.Kind == target.Kind && owner.Name == target.Name)
		if belongs && (!podutil.IsPodTerminal(pod) || target.Kind == "Pod") && (e.pod == nil || e.pod.Spec.NodeName != "" && pod.Spec.NodeName == "") {
			e.pod = pod
		}
	}
	if e.pod != nil {
		return nil
	}

	object, err := e.source.Workload(ctx, target)
	if err != nil {
		return err
	}
	_, pods, err := workload.Expand(object, objects.All[*v1.Node](e.source.Set))
	if len(pods) == 0 {
		return cmp.Or(err, fmt.Errorf("%s asks for no pods", target))
	}
	e.pod, e.fromTemplate = pods[0], target.Kind != "Pod"
	return nil
}

func (e *Explanation) describePod() {
	name, state := e.pod.Namespace+"/"+e.pod.Name, "Pending, and no scheduler has reported on it"
	if ref := workload.Of(e.pod); e.fromTemplate {
		name, state = e.pod.Namespace+"/"+ref.String(), "has no pod; this is what its template would give"
	} else if ref.Kind != "Pod" {
		name += ", of " + ref.String()
	}
	if node := e.pod.Spec.NodeName; node != "" {
		state = fmt.Sprintf("on node %s, in pool %s", node, cmp.Or(e.cluster.PoolOf(node), "unknown"))
	} else if pending.Unschedulable(e.pod) != nil {
		state = "Pending, Unschedulable"
	} else if gates := e.pod.Spec.SchedulingGates; len(gates) > 0 {
		state = "Pending, held by the scheduling gate " + gates[0].Name
	}

	addon := "no: neither it nor its namespace is marked, and no rule matches"
	switch {
	case e.rule != nil:
		addon = fmt.Sprintf("yes, by rule %s: pools %s", e.rule.Name, placement.PoolNames(e.rule.Pools))
	case placement.OwnedByDaemonSet(e.pod):
		addon = "no: DaemonSet pods never are"
	case e.pod.Labels[v1alpha1.AddonLabel] == "false":
		addon = "no: it opts out with " + v1alpha1.AddonLabel + "=false"
	}
	e.Facts = [][]string{{"Pod:", name}, {"State:", state}, {"Add-on:", addon}, {"Scheduler:", e.candidate.Spec.SchedulerName}, {"Rules from:", e.source.ConfigOrigin}}
}

func (e *Explanation) describePools(ctx context.Context) error {
	obstacles, err := e.cluster.Obstacles(ctx, e.candidate)
	if err != nil {
		return err
	}
	tolerance := e.tolerance()
	policy := e.cluster.Policy(e.candidate.Spec.SchedulerName)
	e.Pools = [][]string{{"POOL", "NODES", "FIT", "WHAT BLOCKS THE REST"}}
	for _, pool := range policy.InDisplayOrder() {
		nodes, fit, blocks := e.cluster.NodesOf(pool), 0, words.Tally{}
		for _, node := range nodes {
			if len(obstacles[node.Name]) == 0 {
				fit++
			}
			for _, reason := range obstacles[node.Name] {
				if !strings.Contains(reason, "untolerated taint") {
					blocks[reason]++
					continue
				}
				// The framework's message does not say which.
				for _, taint := range untolerated(tolerance, node) {
					blocks["taint "+taint.ToString()]++
					if !slices.Contains(e.blocking, taint) && !taints.Leaving(node) {
						e.blocking = append(e.blocking, taint)
					}
				}
			}
		}
		e.Pools = append(e.Pools, []string{pool.Name, strconv.Itoa(len(nodes)), strconv.Itoa(fit), blocks.String()})
	}
	return nil
}

// tolerance is what the pod's own scheduler lets it tolerate.
func (e *Explanation) tolerance() taints.Tolerance {
	tolerance := taints.Tolerance{Own: e.candidate.Spec.Tolerations}
	if e.rule != nil && e.cluster.Ours(e.candidate.Spec.SchedulerName) {
		tolerance.Waived = e.rule.AllWaivers()
	}
	return tolerance
}

func untolerated(tolerance taints.Tolerance, node *v1.Node) []v1.Taint {
	var found []v1.Taint
	for _, taint := range node.Spec.Taints {
		if taints.Hard(taint.Effect) && !tolerance.Tolerates(&taint) {
			taint.TimeAdded = nil
			found = append(found, taint)
		}
	}
	return found
}

package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/words"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
)

// probe is the result of testing routing in one namespace with a dry-run pod. The installed objects cannot show whether
// routing works: the API server may not reach the webhook, and a provider may have excluded a namespace from it.
type probe struct {
	namespace string
	result    probeResult
	// err is the last dry run's error, if no pod was admitted.
	err error
}

// probeParallelism is high because each dry run takes up to two seconds if a webhook does not answer.
const probeParallelism = 16

type probeResult int

const (
	unchecked probeResult = iota
	routed
	notRouted
)

// DryRun returns the pod as admission would store it now. The cluster must be live.
func (s *Inventory) DryRun(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	return workload.DryRun(ctx, s.request.Client, pod)
}

// probeRouting tests routing with a dry-run pod in each namespace that has add-ons, or is marked for them. It does so
// only once, and only if routing is installed and a replica is ready.
func (s *Inventory) probeRouting(ctx context.Context) {
	routing, via := s.installedRouting()
	canRoute := via != "" && s.readyReplicas() > 0
	if s.memory.probes != nil || s.request.IgnoreInstalled || !canRoute {
		return
	}
	s.request.Progress("Asking the API server whether it routes")
	samples := s.routableSamples(routing)
	names := slices.Sorted(maps.Keys(samples))
	s.memory.probes = make([]probe, len(names))
	workqueue.ParallelizeUntil(ctx, probeParallelism, len(names), func(i int) {
		p, sample := &s.memory.probes[i], samples[names[i]]
		p.namespace = names[i]
		// Two pods are tried, because an image policy may refuse the minimal one, and a full quota the real add-on.
		for _, pod := range []*v1.Pod{workload.ProbePod(p.namespace, sample.Labels), sample} {
			var admitted *v1.Pod
			admitted, p.err = s.DryRun(ctx, pod)
			switch {
			case p.err != nil:
				continue
			case placement.IsGated(admitted) || routing != placement.ByGate && admitted.Spec.SchedulerName == installName:
				p.result = routed
			case placement.Admission{Routing: routing}.TreatmentOf(admitted).IsRouted():
				p.result = notRouted
			}
			return
		}
	})
}

// routableSamples returns one add-on pod that should be routed, for each namespace that has or would have one.
func (s *Inventory) routableSamples(routing placement.Routing) map[string]*v1.Pod {
	samples, admission := map[string]*v1.Pod{}, placement.Admission{Routing: routing, Lifelines: s.Setup().Lifelines}
	offer := func(pod *v1.Pod) {
		namespace := objects.Get[*v1.Namespace](s.Set, "", pod.Namespace)
		isRoutable := admission.TreatmentOf(pod).IsRouted()
		if samples[pod.Namespace] == nil && isRoutable && s.Policies[0].RuleFor(pod, namespace) != nil {
			samples[pod.Namespace] = pod
		}
	}
	// Checking the labels first avoids copying every pod in the cluster.
	mayBeAnAddon := func(object objects.Object) bool {
		meta := metav1.ObjectMeta{Namespace: object.GetNamespace(), Labels: workload.TemplateLabels(object)}
		return s.Policies[0].RuleFor(&v1.Pod{ObjectMeta: meta}, objects.Get[*v1.Namespace](s.Set, "", meta.Namespace)) != nil
	}
	for _, object := range s.Items() {
		if _, makesPods := workload.RefTo(object); makesPods && samples[object.GetNamespace()] == nil && mayBeAnAddon(object) {
			sample := workload.UnboundCopy(workload.SamplePod(object))
			sample.Spec.SchedulerName, sample.Spec.SchedulingGates = cmp.Or(sample.Spec.SchedulerName, v1.DefaultSchedulerName), nil
			offer(sample)
		}
	}
	for _, namespace := range objects.All[*v1.Namespace](s.Set) {
		offer(workload.ProbePod(namespace.Name, nil))
	}
	if len(samples) == 0 {
		offer(workload.ProbePod(s.request.Namespace, map[string]string{v1alpha1.AddonLabel: "true"}))
	}
	return samples
}

func (s *Inventory) namespacesWithResult(wanted probeResult) (namespaces []string) {
	for _, p := range s.memory.probes {
		if p.result == wanted {
			namespaces = append(namespaces, p.namespace)
		}
	}
	return namespaces
}

// probedStatus returns the status of installed routing, judged by the dry runs. The phrase who ends in "the policy" or
// "the webhook", and how comes from DescribeRouting.
func (s *Inventory) probedStatus(who, how string) Status {
	works, fails, unknown := s.namespacesWithResult(routed), s.namespacesWithResult(notRouted), s.namespacesWithResult(unchecked)
	switch {
	case len(works) == 0 && len(fails) > 0:
		return Status{State: StateFailing, Problem: true, Detail: fmt.Sprintf("%s should route %s, but a dry run in %s was not routed", who, how, words.JoinFirstFew(fails))}
	case len(works) == 0:
		return Status{State: "unchecked", Detail: fmt.Sprintf("%s should route %s; that was not checked, %s", who, how, s.uncheckedReason())}
	}
	status := Status{State: stateActive, Detail: who + " routes " + how}
	if len(fails) > 0 {
		status.Detail += ", but not in " + words.JoinFirstFew(fails)
	}
	if len(unknown) > 0 {
		status.Detail += fmt.Sprintf("; %s not checked, %s", words.JoinFirstFew(unknown), s.uncheckedReason())
	}
	return status
}

func (s *Inventory) uncheckedReason() string {
	i := slices.IndexFunc(s.memory.probes, func(p probe) bool { return p.err != nil })
	switch {
	case !s.IsLive() || s.request.IgnoreInstalled:
		return "because that takes a dry run on the live cluster, with its installed rules"
	case i < 0:
		return "because there is no routable add-on to test with"
	case workload.IsDryRunForbidden(s.memory.probes[i].err):
		return "because this account may not create pods in a dry run"
	default:
		return "because the dry run was refused: " + s.memory.probes[i].err.Error()
	}
}

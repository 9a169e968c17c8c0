package rehome

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/addon-scheduler/addon-scheduler/internal/inventory"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// judge fills in what would happen to the workload. The moves that it allows take their room in the simulation.
func (s *survey) judge(ctx context.Context, w *Workload) error {
	count, movable := replicasOf(w.object)
	if !movable {
		w.Stays = whyNeverMoved(w)
		return nil
	}
	method, whyDowntime := s.methodFor(w)
	waiting, blocked := count.unsettled(w.pods), s.blocker(w, method, whyDowntime)

	for _, pod := range w.away {
		spared := cmp.Or(waiting, s.whySpared(pod))
		move, whyNot, err := s.tryMove(ctx, w, pod, method, spared == "" && blocked == "")
		switch {
		case err != nil:
			return err
		case whyNot != nil:
			// The pods still to come are no further from home, so they would fare no better.
			w.Stays, w.NeedsAttention = whyNot.text, whyNot.needsAPerson && spared == ""
			return nil
		case spared != "":
			w.Stays = spared
			if waiting != "" {
				w.Better = append(w.Better, move)
				return nil
			}
		case blocked != "":
			w.Better, w.Stays, w.NeedsAttention = append(w.Better, move), blocked, true
			return nil
		default:
			w.Better, w.Method = append(w.Better, move), method
		}
	}
	return nil
}

func whyNeverMoved(w *Workload) string {
	switch {
	case w.Kind == "Pod":
		return "nothing would re-create a bare pod"
	case strings.HasSuffix(w.Kind, "Job"):
		return "a Job is left to finish"
	case workload.IsKind(w.Kind):
		return "its " + w.Kind + " was not read, so its replacement is unknown"
	}
	return "only its " + w.Kind + " knows what would replace it"
}

// blocker returns what keeps the workload from moving until a person acts, or "".
func (s *survey) blocker(w *Workload, method Method, whyDowntime string) string {
	if failed, known := s.failures[keyOf(w.Ref())]; known {
		return fmt.Sprintf("a move %s ago did not help, and is not tried again for a day: %s", duration.HumanDuration(s.now.Sub(failed.At)), failed.Why)
	}
	if held := s.held[w.Ref()]; held != "" || method == Restart {
		return held
	}
	if method == Downtime && !s.AllowDowntime {
		return "it has one replica, and " + whyDowntime + "; --allow-downtime moves it"
	}
	against := s.budgetAgainst(w.away[0])
	w.heldByBudget = against != ""
	return against
}

func (s *survey) whySpared(pod *v1.Pod) string {
	if annotation := placement.AsksToStay(pod); annotation != "" {
		return "it has the annotation " + annotation
	}
	if s.now.Sub(pod.CreationTimestamp.Time) < s.MinAge && s.MinAge > 0 {
		return fmt.Sprintf("its pod is younger than --min-age, %s", s.MinAge)
	}
	return ""
}

// obstacle is why a replacement would be no better off.
type obstacle struct {
	text string
	// needsAPerson says that more room would not help.
	needsAPerson bool
}

// tryMove places the pod's replacement. If that is better and keep is set, the simulation goes on from there.
func (s *survey) tryMove(ctx context.Context, w *Workload, pod *v1.Pod, method Method, keep bool) (Move, *obstacle, error) {
	next, leaving := s.replacement(w, pod, method)
	if err := errors.Join(s.cluster.Vacate(ctx, pod), s.occupy(ctx, leaving, pod.Spec.NodeName)); err != nil {
		return Move{}, nil, err
	}
	outcome, err := s.cluster.Try(ctx, next)
	if err = errors.Join(err, s.cluster.Vacate(ctx, leaving)); err != nil {
		return Move{}, nil, err
	}
	move := Move{Pod: pod.Name, From: s.cluster.PoolOf(pod.Spec.NodeName), To: s.cluster.PoolOf(outcome.Node), pod: pod, distance: s.distance(w.rule, pod.Spec.NodeName)}
	whyNot := s.obstacleTo(w, pod, next, outcome)
	if whyNot == nil && keep {
		return move, nil, s.occupy(ctx, next, outcome.Node)
	}
	return move, whyNot, s.occupy(ctx, pod, pod.Spec.NodeName)
}

func (s *survey) occupy(ctx context.Context, pod *v1.Pod, node string) error {
	if pod == nil {
		return nil
	}
	return s.cluster.Occupy(ctx, pod, simulate.Outcome{Node: node})
}

// replacement returns the new pod, and the old one as it is while that is placed, or nil if it is gone by then.
func (s *survey) replacement(w *Workload, pod *v1.Pod, method Method) (next, leaving *v1.Pod) {
	leaving = new(*pod)
	if method == Restart { // a new ReplicaSet makes it
		next = workload.Replacement(pod, w.object)
		next.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "restarted"
		next.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: w.Name + "-restarted", UID: "restarted", Controller: new(true)}}
	} else {
		next = workload.Replacement(pod, s.owners.OwnerOf(pod))
		leaving.DeletionTimestamp = &metav1.Time{Time: s.now}
		if w.Kind == "StatefulSet" {
			leaving = nil
		}
	}
	s.admission.Admit(next)
	return next, leaving
}

func (s *survey) obstacleTo(w *Workload, pod, next *v1.Pod, outcome simulate.Outcome) *obstacle {
	rule, routed := s.cluster.RuleFor(next), outcome.Way != simulate.Named
	if idle := s.source.Idle(s.now, routed); idle != "" {
		return &obstacle{idle, true}
	}
	switch {
	case rule == nil:
		return &obstacle{"its replacement would be no add-on: the mark is not in its template", true}
	case routed && outcome.Way != simulate.Routed:
		routing, _ := s.source.Routing()
		return &obstacle{"its replacement would not be routed: routing is " + inventory.DescribeRouting(routing), true}
	case outcome.Node == "":
		return &obstacle{text: "its replacement would stay Pending: " + outcome.Reason}
	}
	node := s.cluster.Node(outcome.Node)
	if taints.Leaving(node) || distanceOf(rule, node) >= s.distance(rule, pod.Spec.NodeName) {
		return &obstacle{text: "no better pool would take it: " + outcome.Choice.Explain(rule, rule.PositionOf(rule.Policy.PoolOf(node), taints.Leaving(node)))}
	}
	architecture := node.Labels[v1.LabelArchStable]
	if !slices.ContainsFunc(w.pods, func(pod *v1.Pod) bool {
		return s.cluster.Node(pod.Spec.NodeName).Labels[v1.LabelArchStable] == architecture
	}) {
		return &obstacle{"its replacement would go to " + cmp.Or(architecture, "an unknown architecture") + ", on which no replica runs; if its images allow that, restart it by hand", true}
	}
	return nil
}

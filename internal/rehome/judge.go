package rehome

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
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
		move, whyNot, err := s.tryMove(ctx, w, pod, method, spared == "" && blocked == "" && s.eachAlone == nil)
		switch {
		case err != nil:
			return err
		case whyNot != nil:
			w.Stays, w.NeedsAttention = whyNot.text, whyNot.needsAPerson && spared == ""
			// The pods still to come are no further from home, so only their zone or volume could set them apart.
			if whyNot.needsAPerson || !workload.HasClaims(pod) && pod.Spec.Affinity == nil && len(pod.Spec.TopologySpreadConstraints) == 0 {
				return nil
			}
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
	if failed, known := s.failures[w.Ref().Qualified()]; known {
		return fmt.Sprintf("a move %s ago did not help, and is not tried again for a day: %s", duration.HumanDuration(s.now.Sub(failed.At)), failed.Why)
	}
	if held := s.held[w.Ref()]; held != "" || method == Restart {
		return held
	}
	if against := s.budgetAgainst(w.away[0]); against != "" {
		w.heldByBudget = true
		return against
	}
	if method == Downtime && !s.AllowDowntime {
		return "it has one replica, and " + whyDowntime + "; --allow-downtime moves it"
	}
	return ""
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

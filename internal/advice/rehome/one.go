package rehome

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/away"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/move"
	"github.com/addon-scheduler/addon-scheduler/internal/placement/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/podwriter"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

const (
	pollEvery = 500 * time.Millisecond
	// lastWords is how long an interrupted run may take to leave things in order.
	lastWords = 10 * time.Second
)

func (r *run) moveOne(ctx context.Context, w *away.Workload) (err error) {
	result := Result{Namespace: w.Namespace, Kind: w.Kind, Workload: w.Name, Move: w.Better[0], Method: w.Method}
	name, pod := w.Ref().Qualified(), result.Leaving.Pod
	r.Tell(fmt.Sprintf("%s: moving %s from %s to %s (%s)", name, result.Pod, result.From, result.To, w.Method))
	ending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWords, cancel) })()

	if w.Method == away.Replace {
		pod, err = r.mover().Begin(ending, pod, move.ByRehome, r.Timeout)
	} else {
		err = move.Evict(ctx, r.Client, pod)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), r.refused(w, err))
	}
	var outcome move.Outcome
	if w.Method == away.Replace {
		outcome, err = r.finish(ctx, ending, pod)
	} else {
		outcome = r.awaitEvicted(ctx, w)
	}
	if outcome = result.Leaving.Excuse(outcome, func() bool { return r.shrunkSinceSurvey(ending, result.Leaving) }); outcome.Node != nil {
		result.Landed = result.Leaving.Rule.Policy.PoolOf(outcome.Node).Name
	}
	result.Failure = outcome.Why
	r.results = append(r.results, result)
	r.Tell(name + ": " + cmp.Or(result.Failure, "Ready in "+result.Landed))
	if err := cmp.Or(err, r.memory.Record(ending, w.Ref(), outcome, time.Now()), ctx.Err()); err != nil || outcome.Result == move.Moved {
		return err
	}
	r.held[w.Ref()] = outcome.Why
	switch earlier := len(r.results) - 2; {
	case outcome.Node == nil && w.Method != away.Replace:
		return fmt.Errorf("%s is a pod short, and the same could befall the next", name)
	case earlier >= 0 && r.results[earlier].Failure != "":
		return errors.New("two moves in a row did not help")
	}
	return nil
}

// shrunkSinceSurvey reports whether a pool that is better for the pod has had a node go, or begin to leave.
func (r *run) shrunkSinceSurvey(ctx context.Context, pod move.Placed) bool {
	list, err := r.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false
	}
	now := map[types.UID]*v1.Node{}
	for i := range list.Items {
		now[list.Items[i].UID] = &list.Items[i]
	}
	return slices.ContainsFunc(objects.All[*v1.Node](r.source.Set), func(before *v1.Node) bool {
		node := now[before.UID]
		return pod.BetterOffOn(before) && (node == nil || taints.Leaving(node) && !taints.Leaving(before))
	})
}

// refused returns an error if the move may have begun, so that no other does.
func (r *run) refused(w *away.Workload, err error) error {
	name := w.Ref().Qualified()
	if podwriter.IsFault(err) && !apierrors.IsTooManyRequests(err) {
		return fmt.Errorf("moving %s: %w", name, err)
	}
	r.held[w.Ref()] = "the API server refused to move it: " + err.Error()
	r.Tell(name + ": " + r.held[w.Ref()])
	r.denied = r.denied || !apierrors.IsTooManyRequests(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err)
	return nil
}

func (r *run) mover() move.Mover {
	return move.Mover{Client: r.Client, View: move.Live{Client: r.Client}, Clock: clock.RealClock{}, Every: pollEvery, RuleFor: r.report.RuleFor}
}

// finish hands the pod back if the first context ends, or the move cannot be followed.
func (r *run) finish(ctx, ending context.Context, pod *v1.Pod) (move.Outcome, error) {
	outcome, err := r.mover().Finish(ctx, pod, false)
	if err != nil {
		outcome = move.Outcome{Result: move.Cancelled, Why: "it was undone, and the old pod serves on"}
		if err := move.HandBack(ending, r.Client, pod); err != nil && !apierrors.IsNotFound(err) {
			outcome.Why = "it could not be undone, so run kubectl addons release: " + err.Error()
		}
		return outcome, err
	}
	if outcome.Result == move.Failed {
		outcome.Why += "; the old pod serves on"
	}
	r.awaitCount(ctx, workload.Of(pod))
	return outcome, nil
}

// awaitCount gives the Deployment's status a moment, or the next survey would take it to be rolling out.
func (r *run) awaitCount(ctx context.Context, ref workload.Ref) {
	_ = wait.PollUntilContextTimeout(ctx, pollEvery/5, lastWords/2, true, func(ctx context.Context) (bool, error) { // that survey says what is wrong
		object, err := workload.Get(ctx, r.Client, ref)
		count, _ := move.ReplicasOf(object)
		return !count.Short(), err
	})
}

func (r *run) awaitEvicted(ctx context.Context, w *away.Workload) move.Outcome {
	tried := w.Better[0]
	node, err := move.AwaitReplacement(ctx, r.Client, w.Ref(), w.Running, r.Timeout)
	switch {
	case ctx.Err() != nil:
		return move.Outcome{Result: move.Cancelled, Why: "it was still under way, and finishes by itself"}
	case err != nil && w.Method == away.Downtime:
		return move.Outcome{Result: move.Failed, Why: err.Error() + "; it has no other pod"}
	case err != nil:
		return move.Outcome{Result: move.Failed, Why: err.Error() + "; its other pods were left alone"}
	case !tried.Leaving.BetterOffOn(node):
		return move.NoBetter(tried.Leaving.Rule, node)
	}
	return move.Outcome{Result: move.Moved, Node: node}
}

// leftovers returns the pods of the moves that nobody else will end, unless another run holds the Lease.
func (r *run) leftovers() []*v1.Pod {
	return slices.DeleteFunc(objects.All[*v1.Pod](r.source.Set), func(pod *v1.Pod) bool {
		h, is := move.HandoverOf(pod)
		return !is || h.By != move.ByRehome && !h.Abandoned(time.Now()) || r.Namespace != "" && pod.Namespace != r.Namespace
	})
}

func (r *run) finishLeftovers(ctx context.Context) error {
	for _, pod := range r.leftovers() {
		outcome, err := r.mover().Finish(ctx, pod, false)
		if err != nil {
			return err
		}
		r.awaitCount(ctx, workload.Of(pod))
		r.Tell(fmt.Sprintf("%s: an earlier move of %s has ended: %s", workload.Of(pod).Qualified(), pod.Name, cmp.Or(outcome.Why, "it is replaced")))
	}
	return nil
}

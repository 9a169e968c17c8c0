package keeper

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/addon-scheduler/addon-scheduler/internal/metrics"
	"github.com/addon-scheduler/addon-scheduler/internal/move"
	"github.com/addon-scheduler/addon-scheduler/internal/podwriter"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// The reasons of the Events.
const (
	reasonMoving    = "Moving"
	reasonMoved     = "Moved"
	reasonFailed    = "MoveFailed"
	reasonCancelled = "MoveCancelled"
	reasonPaused    = "KeeperPaused"
)

// refusedPause is the wait after the API server has let a move end in no way.
const refusedPause = 10 * time.Second

var purposes = map[move.Cause]string{move.ByKeeper: "a better pool has room", move.ByDrain: "its node is being drained", move.ByRehome: "kubectl addons rehome has asked for it"}

// followIfMoving is how every move comes to the leader, whoever began it and whenever.
func (k *Keeper) followIfMoving(ctx context.Context, pod *v1.Pod) {
	h, is := move.HandoverOf(pod)
	if !is {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	// An event may be older than the cache, and be of a move that has ended.
	if now, err := k.view.Pod(ctx, pod.Namespace, pod.Name); err != nil || now != pod || k.followed[pod.UID] {
		return
	}
	k.followed[pod.UID] = true
	go func() {
		outcome := k.follow(ctx, pod, h)
		k.mu.Lock()
		delete(k.followed, pod.UID)
		select {
		case k.awaited[pod.UID] <- outcome:
		default:
		}
		k.mu.Unlock()
		if now, err := k.view.Pod(ctx, pod.Namespace, pod.Name); err == nil && ctx.Err() == nil {
			k.followIfMoving(ctx, now)
		}
	}()
}

func (k *Keeper) anyMoving() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.followed) > 0
}

func (k *Keeper) follow(ctx context.Context, pod *v1.Pod, h move.Handover) (outcome move.Outcome) {
	k.tell(ctx, pod, v1.EventTypeNormal, reasonMoving, "Starting a replacement for pod "+pod.Name+", which serves on, because "+purposes[h.By])
	if wait.PollUntilContextCancel(ctx, refusedPause, true, func(ctx context.Context) (_ bool, err error) {
		if outcome, err = k.mover.Finish(ctx, pod, h.By == move.ByRehome); err != nil && ctx.Err() == nil {
			k.tell(ctx, pod, v1.EventTypeWarning, reasonFailed, "Will keep trying: "+err.Error())
		}
		return outcome.Result != "", nil
	}) != nil {
		return outcome
	}

	movesHome := h.By == move.ByKeeper && k.Automatic
	node, err := k.Nodes.Get(pod.Spec.NodeName)
	if old := (move.Placed{Pod: pod, Node: node, Rule: k.ruleFor(pod)}); movesHome && err == nil && old.Rule != nil {
		outcome = old.Excuse(outcome, func() bool { return k.room.shrunkSince(old, h.Until.Add(-k.Timeout)) })
	}
	metrics.Moves.WithLabelValues(string(h.By), string(outcome.Result)).Inc()
	switch text := "The move of pod " + pod.Name + " has ended: "; {
	case outcome.Result == move.Failed:
		k.tell(ctx, pod, v1.EventTypeWarning, reasonFailed, text+outcome.Why)
	case outcome.Result == move.Cancelled:
		k.tell(ctx, pod, v1.EventTypeNormal, reasonCancelled, text+outcome.Why)
	case outcome.Node == nil:
		k.tell(ctx, pod, v1.EventTypeNormal, reasonMoved, text+"its ReplicaSet needs it no more")
	default:
		pool := k.Profiles.For(pod.Spec.SchedulerName).Policy().PoolOf(outcome.Node)
		k.tell(ctx, pod, v1.EventTypeNormal, reasonMoved, text+"its replacement runs on node "+outcome.Node.Name+", in pool "+pool.Name)
	}
	if movesHome {
		k.remember(ctx, workload.Of(pod), outcome)
	}
	return outcome
}

// tell records an Event on the Deployment of a pod that is handed over.
func (k *Keeper) tell(ctx context.Context, pod *v1.Pod, eventType, reason, text string) {
	owner := metav1.GetControllerOfNoCopy(pod)
	k.record(ctx, &v1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID}, pod, eventType, reason, text)
}

func (k *Keeper) record(ctx context.Context, regarding *v1.ObjectReference, pod *v1.Pod, eventType, reason, text string) {
	klog.FromContext(ctx).Info(text, "reason", reason, "object", klog.KRef(regarding.Namespace, regarding.Name))
	var related runtime.Object
	if pod != nil { // or the Events of two pods would count as one
		related = pod
	}
	k.Profiles[0].Framework.EventRecorder().Eventf(regarding, related, eventType, reason, "Moving", "%s", podwriter.Note(text))
}

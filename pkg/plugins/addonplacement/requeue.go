package addonplacement

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

// namespaceRelabelled stands in for a hint, because the scheduler has no event for namespaces.
func (pl *plugin) namespaceRelabelled(pod *v1.Pod, old *v1.Namespace) {
	if pl.policy.RuleFor(pod, old) != pl.ruleFor(pod) {
		pl.requeue(pod)
	}
}

func (pl *plugin) requeue(pod *v1.Pod) {
	if pod.Spec.SchedulerName == pl.framework.ProfileName() {
		pl.framework.Activate(klog.FromContext(pl.lifetime), map[string]*v1.Pod{string(pod.UID): pod})
	}
}

// wait is kept for an add-on to which some pool is not yet open.
type wait struct {
	since time.Time
	timer *time.Timer
}

func stopWaiting(_ *v1.Pod, w wait) { w.timer.Stop() }

func (pl *plugin) requeueAfter(pod *v1.Pod, delay time.Duration) {
	pl.waits.Update(pod, func(w *wait) {
		if w.timer != nil {
			w.timer.Reset(delay)
			return
		}
		*w = wait{since: time.Now(), timer: time.AfterFunc(delay, func() { pl.requeue(pod) })}
	})
}

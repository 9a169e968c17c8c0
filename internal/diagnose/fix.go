package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/pending"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
	"github.com/addon-scheduler/addon-scheduler/internal/words"
)

// Fix is what to do.
type Fix struct {
	Advice string
	// Paste is lines for a terminal or a manifest.
	Paste []string
}

// smallestFix returns the first remedy under which the scheduler places the pod.
func (e *Explanation) smallestFix(ctx context.Context) (Fix, error) {
	if e.pod.Spec.NodeName != "" {
		return Fix{Advice: "None is needed: it has a node."}, nil
	}
	if gates := placement.WithoutGate(e.pod); len(gates) == 0 && placement.Gated(e.pod) {
		return Fix{
			Advice: "addon-scheduler holds it at its gate, normally for under a second, or up to 30 while a claim binds. If it stays, check that a replica runs and whether a write was refused. The last command lets it go with no tolerations:",
			Paste:  append(e.checkOnUs(), words.Shell("kubectl", "addons", "release", "-n", e.pod.Namespace)),
		}, nil
	} else if len(gates) > 0 {
		return Fix{Advice: fmt.Sprintf("No scheduler tries it until the controller that set the scheduling gate %s removes it.", gates[0].Name)}, nil
	}
	if claim, problem := e.stuckClaim(); claim != "" {
		return Fix{Advice: fmt.Sprintf("Its claim %s %s, and no node fits without it:", claim, problem), Paste: []string{words.Shell("kubectl", "describe", "pvc", claim, "-n", e.pod.Namespace)}}, nil
	}
	meant := e.cluster.SchedulerMeantBy(e.candidate.Spec.SchedulerName)
	if meant == "" {
		return e.placementFix(ctx)
	}
	rename := e.patchTemplate("Correct the scheduler's name", fmt.Sprintf(`{"spec":{"schedulerName":%q}}`, meant), Fix{
		Advice: "Correct the scheduler's name where the pod is defined, and create it again:", Paste: []string{"schedulerName: " + meant},
	})
	e.candidate.Spec.SchedulerName = meant
	if outcome, err := e.cluster.Try(ctx, e.candidate); err != nil || outcome.Node != "" {
		return rename, err
	}
	more, err := e.placementFix(ctx)
	return Fix{Advice: strings.TrimSuffix(rename.Advice, ":") + ". That alone is not enough. " + more.Advice, Paste: append(more.Paste, rename.Paste...)}, err
}

// stuckClaim returns a claim that is missing or waits for a provisioner. The simulation left it out.
func (e *Explanation) stuckClaim() (name, problem string) {
	admission := simulate.NewAdmission(e.source.Set)
	readClaims := e.source.KnowsAbsent("persistentvolumeclaims") || len(objects.All[*v1.PersistentVolumeClaim](e.source.Set)) > 0 && !e.source.Live()
	for _, volume := range e.pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil || e.fromTemplate || !admission.Unknowable(e.pod.Namespace, volume) {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		switch claim := objects.Get[*v1.PersistentVolumeClaim](e.source.Set, e.pod.Namespace, name); {
		case claim == nil && readClaims:
			return name, "does not exist"
		case claim != nil && claim.Spec.VolumeName == "":
			return name, "is not bound"
		}
	}
	return "", ""
}

func (e *Explanation) placementFix(ctx context.Context) (Fix, error) {
	asItIs, err := e.cluster.Try(ctx, e.candidate)
	if err != nil || asItIs.Node != "" && !slices.ContainsFunc(e.candidate.Spec.Tolerations, func(t v1.Toleration) bool { return !validOperator(t) }) {
		return e.fitsAlready(asItIs), err
	}

	for _, r := range e.remedies() {
		try := e.cluster.Try
		if r.markNamespace {
			try = e.cluster.TryMarked
		}
		outcome, err := try(ctx, r.pod)
		if err != nil {
			return Fix{}, err
		}
		if outcome.Node != "" {
			r.Advice = fmt.Sprintf("It would go to pool %s. %s", e.cluster.PoolOf(outcome.Node), r.Advice)
			if outcome.Way == simulate.Routed && r.markNamespace && !e.cluster.Policy("").WriteTolerations {
				r.Paste = append(r.Paste, e.replacePod()...) // nothing is rescued, and only a new pod is routed
			}
			if outcome.Way != "" && e.notInstalled() {
				e.Notes = append(e.Notes, "The fix needs addon-scheduler, which is not installed.")
			} else if outcome.Way != "" && !e.source.ShowsInstallation(e.cluster) {
				e.Notes = append(e.Notes, "The fix needs addon-scheduler to be installed.")
			}
			return r.Fix, nil
		}
	}
	return e.fixBeyondTaints(ctx)
}

// fixBeyondTaints finds what the taints hide, since the scheduler reports only a node's first obstacle.
func (e *Explanation) fixBeyondTaints(ctx context.Context) (Fix, error) {
	tolerating := func(more ...v1.Taint) (simulate.Outcome, error) {
		pod := e.candidate.DeepCopy()
		for i := range more {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, taints.Exact(&more[i]))
		}
		return e.cluster.Try(ctx, pod)
	}
	outcome, err := tolerating(v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule})
	if err != nil || outcome.Node != "" {
		return Fix{Advice: fmt.Sprintf("It fits node %s, which is cordoned. If that node is staying:", outcome.Node), Paste: []string{words.Shell("kubectl", "uncordon", outcome.Node)}}, err
	}
	outcome, err = tolerating(e.blocking...)
	reason := outcome.Reason
	if len(e.blocking) > 0 {
		reason = "With the taints tolerated, " + reason
	}
	return Fix{Advice: "No mark or toleration helps. " + reason + ". Add a node that fits, or ask for less."}, err
}

func (e *Explanation) notInstalled() bool {
	return e.source.KnowsAbsent("deployments") && !e.source.ShowsInstallation(e.cluster)
}

func (e *Explanation) fitsAlready(outcome simulate.Outcome) Fix {
	pool := e.cluster.PoolOf(outcome.Node)
	switch name := e.candidate.Spec.SchedulerName; {
	case !slices.Contains(e.cluster.SchedulerNames(), name) && pending.Unschedulable(e.pod) == nil:
		return Fix{Advice: fmt.Sprintf("Check that a scheduler named %s runs, or name another: %s.", name, words.Some(e.cluster.SchedulerNames()))}
	case outcome.Way == "":
		return Fix{Advice: fmt.Sprintf("None is needed: it fits in pool %s, and its scheduler should place it at its next attempt.", pool)}
	case e.notInstalled():
		return Fix{Advice: fmt.Sprintf("Install addon-scheduler, which would place it in pool %s.", pool)}
	}
	return Fix{
		Advice: fmt.Sprintf("addon-scheduler should place it in pool %s. If it does not, check that it runs, and whether a write was refused:", pool),
		Paste:  e.checkOnUs(),
	}
}

func (e *Explanation) checkOnUs() []string {
	return []string{"kubectl addons doctor", words.Shell("kubectl", "events", "-n", e.pod.Namespace, "--for", "pod/"+e.pod.Name)}
}

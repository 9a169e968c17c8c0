// Package podwriter is the only code that writes to a pod's spec.
package podwriter

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/addon-scheduler/addon-scheduler/internal/metrics"
	"github.com/addon-scheduler/addon-scheduler/internal/podnotes"
	"github.com/addon-scheduler/addon-scheduler/internal/taints"
)

// The reasons of the Events on an add-on.
const (
	ReasonAdded    = "TolerationsAdded"
	ReasonRefused  = "TolerationsRefused"
	ReasonFallback = "PoolFallback"
)

const (
	// Status codes do not tell a refusal from a fault: a whitelist answers 500, and a lost race 422.
	// So this many failures in a row are taken as a refusal.
	failuresPerRefusal = 3
	retryPause         = 100 * time.Millisecond
)

// ErrGone means that the pod no longer waits for a node: it was bound, deleted or replaced.
var ErrGone = errors.New("the pod no longer waits for a node")

// Writer appends tolerations to unbound pods, and remembers which pods the API server refused them to.
type Writer struct {
	client   kubernetes.Interface
	recorder events.EventRecorder
	refusals *podnotes.Notes[refusals]
	role     role
	clock    clock.Clock
}

// New returns a Writer. It watches pods only to forget those that are bound or gone.
func New(client kubernetes.Interface, recorder events.EventRecorder, pods coreinformers.TypedPodInformer, clock clock.Clock) (*Writer, error) {
	refusals, err := podnotes.New(pods, func(refusals) {})
	return &Writer{client: client, recorder: recorder, refusals: refusals, clock: clock}, err
}

// ForRescue returns the Writer for rescue, which spends another client's rate limit.
func (w *Writer) ForRescue(client kubernetes.Interface) *Writer {
	return &Writer{client: client, recorder: w.recorder, refusals: w.refusals, role: rescuing, clock: w.clock}
}

// Missing returns what a pod with the given tolerations still lacks. Add asks again after each
// re-read, which is why nothing is written twice.
type Missing func(own []v1.Toleration) []v1.Toleration

// Exactly returns a Missing that asks for those of wanted that the pod does not have yet.
func Exactly(wanted []v1.Toleration) Missing {
	return func(own []v1.Toleration) []v1.Toleration {
		return slices.DeleteFunc(slices.Clone(wanted), func(t v1.Toleration) bool { return taints.Covered(own, t) })
	}
}

// Add appends the missing tolerations and returns the pod as stored. purpose ends the sentence of
// the Event. Any error but ErrGone and the context's is a refusal.
func (w *Writer) Add(ctx context.Context, pod *v1.Pod, missing Missing, purpose string) (*v1.Pod, error) {
	failuresLeft := failuresPerRefusal
	if w.Refusal(pod).count > 0 {
		failuresLeft = 1
	}
	for added := missing(pod.Spec.Tolerations); len(added) > 0; added = missing(pod.Spec.Tolerations) {
		stored, writeErr := w.patch(ctx, pod, added)
		if writeErr == nil && len(Exactly(added)(stored.Spec.Tolerations)) > 0 {
			return nil, w.refused(ctx, pod, added, errors.New("it took the write, but admission removed them"))
		}
		if writeErr == nil {
			w.written(ctx, stored, added, purpose)
			return stored, nil
		}

		stored, readErr := w.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case apierrors.IsNotFound(readErr) || readErr == nil && stored.UID != pod.UID:
			return abandon()
		case readErr != nil:
		case containsAll(stored.Spec.Tolerations, added): // only the reply was lost
			w.written(ctx, stored, added, purpose)
			return stored, nil
		case stored.Spec.NodeName != "" || stored.DeletionTimestamp != nil:
			return abandon()
		case !equality.Semantic.DeepEqual(stored.Spec.Tolerations, pod.Spec.Tolerations): // another writer came first
			if pod = stored; len(missing(pod.Spec.Tolerations)) == 0 {
				metrics.Writes.WithLabelValues(metrics.Abandoned).Inc()
			}
			continue
		}

		if failuresLeft--; failuresLeft == 0 {
			return nil, w.refused(ctx, pod, added, writeErr)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-w.clock.After(retryPause):
		}
	}
	return pod, nil
}

func (w *Writer) written(ctx context.Context, pod *v1.Pod, added []v1.Toleration, purpose string) {
	w.refusals.Drop(pod)
	metrics.Writes.WithLabelValues(metrics.Written).Inc()
	note := "Added tolerations " + taints.Describe(added) + " " + purpose
	klog.FromContext(ctx).V(2).Info(note, "pod", klog.KObj(pod))
	w.Event(pod, v1.EventTypeNormal, ReasonAdded, note)
}

// Event records an Event on the pod, cut to the length that the API server accepts.
func (w *Writer) Event(pod *v1.Pod, eventType, reason, note string) {
	const maxNoteBytes = 1024
	if len(note) > maxNoteBytes {
		note = strings.ToValidUTF8(note[:maxNoteBytes], "")
	}
	w.recorder.Eventf(pod, nil, eventType, reason, "Scheduling", "%s", note)
}

func abandon() (*v1.Pod, error) {
	metrics.Writes.WithLabelValues(metrics.Abandoned).Inc()
	return nil, ErrGone
}

func containsAll(list, wanted []v1.Toleration) bool {
	return !slices.ContainsFunc(wanted, func(t v1.Toleration) bool { return !slices.Contains(list, t) })
}

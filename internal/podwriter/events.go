package podwriter

import (
	"strings"

	v1 "k8s.io/api/core/v1"
)

// The reasons of the Events on an add-on.
const (
	ReasonAdded    = "TolerationsAdded"
	ReasonRefused  = "TolerationsRefused"
	ReasonWithheld = "PoolWithheld"
	ReasonFallback = "PoolFallback"
)

// Event records an Event on the pod, cut to the length that the API server accepts.
func (w *Writer) Event(pod *v1.Pod, eventType, reason, note string) {
	const maxNoteBytes = 1024
	if len(note) > maxNoteBytes {
		note = strings.ToValidUTF8(note[:maxNoteBytes], "")
	}
	w.recorder.Eventf(pod, nil, eventType, reason, "Scheduling", "%s", note)
}

package inventory

import (
	"context"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/objects"
)

// Memory is for a command that loads a live cluster again and again. Each Load then reuses what the earlier ones have
// learnt, and asks the API server next to nothing. Only one Inventory may use it at a time.
type Memory struct {
	*objects.Mirror
	// probes and webhook hold the results of the dry runs that test routing and evictions. They are nil until those are made.
	probes  []probe
	webhook *WebhookCheck
}

// NewMemory returns a Memory that follows the cluster until the context ends.
func NewMemory(ctx context.Context) *Memory { return &Memory{Mirror: objects.NewMirror(ctx)} }

// Refresh forgets all that no watch keeps up to date, so that the next Load asks for it again.
func (m *Memory) Refresh() {
	m.ForgetUnwatched()
	m.probes, m.webhook = nil, nil
}

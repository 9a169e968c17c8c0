package inventory

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/move"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// WebhookCheck is the result of testing the eviction webhook with dry runs. The installed objects cannot show whether
// it works: a firewall may block the API server, and a provider may have excluded a namespace from the webhook.
type WebhookCheck struct {
	// Reached and Unreached name the tested namespaces whose evictions do and do not reach the webhook.
	Reached, Unreached []string
	// UncheckedReason is a clause that says why some namespace is in neither list, or "".
	UncheckedReason string
}

// HasEvictionWebhook reports whether addon-scheduler is installed with rehome.beforeEviction.
func (s *Inventory) HasEvictionWebhook() bool {
	return s.Settings().Keeper.BeforeEviction
}

// CheckEvictionWebhook makes a dry-run eviction in addon-scheduler's namespace, and in each that has add-ons. It does
// nothing unless the cluster is live, the webhook is enabled and a replica is ready.
func (s *Inventory) CheckEvictionWebhook(ctx context.Context) WebhookCheck {
	if !s.HasEvictionWebhook() || !s.IsLive() || s.readyReplicas() == 0 {
		return WebhookCheck{}
	}
	if s.memory.webhook == nil {
		s.memory.webhook = new(s.probeEvictionWebhook(ctx))
	}
	return *s.memory.webhook
}

func (s *Inventory) probeEvictionWebhook(ctx context.Context) (check WebhookCheck) {
	namespaces := sets.New(s.deployment.Namespace)
	for _, pod := range objects.All[*v1.Pod](s.Set) {
		if s.Policies[0].RuleFor(pod, objects.Get[*v1.Namespace](s.Set, "", pod.Namespace)) != nil {
			namespaces.Insert(pod.Namespace)
		}
	}
	s.request.Progress("Asking the API server whether it reaches the eviction webhook")
	names := sets.List(namespaces)
	reached, errs := make([]bool, len(names)), make([]error, len(names))
	workqueue.ParallelizeUntil(ctx, probeParallelism, len(names), func(i int) {
		reached[i], errs[i] = move.ProbeWebhook(ctx, s.request.Client, names[i])
	})
	for i, name := range names {
		switch {
		case workload.IsDryRunForbidden(errs[i]):
			check.UncheckedReason = "this account may not evict pods in a dry run"
		case errs[i] != nil:
			check.UncheckedReason = "the dry run was refused: " + errs[i].Error()
		case reached[i]:
			check.Reached = append(check.Reached, name)
		default:
			check.Unreached = append(check.Unreached, name)
		}
	}
	return check
}

// IsUnreached reports whether evictions in the namespace are known not to reach the webhook.
func (c WebhookCheck) IsUnreached(namespace string) bool {
	return slices.Contains(c.Unreached, namespace)
}

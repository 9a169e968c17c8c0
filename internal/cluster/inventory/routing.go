package inventory

import (
	"cmp"
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/configfile"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

const (
	policiesResource = "mutatingadmissionpolicies"
	bindingsResource = "mutatingadmissionpolicybindings"
	webhooksResource = "mutatingwebhookconfigurations"
	daemonSetPolicy  = installName + "-daemonsets"
)

func (s *Inventory) listRouting(ctx context.Context) error {
	const without = "how pods are routed is unknown"
	admission, named := s.request.Client.AdmissionregistrationV1().RESTClient(), "metadata.name="+installName
	// Only advice depends on the DaemonSet policy, so errors are ignored. An account that moves pods need not be able
	// to read it.
	_, _ = s.List(ctx, objects.Query{Client: admission, Resource: policiesResource, FieldSelector: "metadata.name=" + daemonSetPolicy, Mirror: s.memory.Mirror}, s.request.Progress)
	return s.list(ctx,
		objects.Query{Client: admission, Resource: policiesResource, FieldSelector: named, ImpactIfForbidden: without},
		objects.Query{Client: admission, Resource: bindingsResource, ImpactIfForbidden: without},
		objects.Query{Client: admission, Resource: webhooksResource, FieldSelector: named, ImpactIfForbidden: without})
}

// installedRouting returns the installed routing mode, and whether it works via the "policy" or the "webhook". Both
// results are empty if neither was found.
func (s *Inventory) installedRouting() (routing placement.Routing, via string) {
	if webhook := objects.Get[*admissionv1.MutatingWebhookConfiguration](s.Set, "", installName); webhook != nil {
		return placement.Routing(webhook.Annotations[configfile.RoutingAnnotation]), "webhook"
	}
	policy := objects.Get[*admissionv1.MutatingAdmissionPolicy](s.Set, "", installName)
	bound := slices.ContainsFunc(objects.All[*admissionv1.MutatingAdmissionPolicyBinding](s.Set), func(b *admissionv1.MutatingAdmissionPolicyBinding) bool {
		return b.Spec.PolicyName == installName
	})
	if policy == nil || !bound && s.IsFullyListed(bindingsResource) {
		return "", ""
	}
	return placement.Routing(policy.Annotations[configfile.RoutingAnnotation]), "policy"
}

func (s *Inventory) isAdmissionFullyListed() bool {
	return s.IsFullyListed(policiesResource) && s.IsFullyListed(bindingsResource) && s.IsFullyListed(webhooksResource)
}

// HasDaemonSetPolicy reports whether the MutatingAdmissionPolicy that implements the all-pools label was found.
func (s *Inventory) HasDaemonSetPolicy() bool {
	return objects.Get[*admissionv1.MutatingAdmissionPolicy](s.Set, "", daemonSetPolicy) != nil
}

// IsTooOldForAdmissionPolicies reports whether the cluster is known to be older than 1.36, and so to lack
// MutatingAdmissionPolicies. If the API server could not be asked, the newest kubelet's version decides.
func (s *Inventory) IsTooOldForAdmissionPolicies() bool {
	if s.IsFullyListed(policiesResource) || s.HasDaemonSetPolicy() {
		return s.listResults[policiesResource] == objects.NotServed
	}
	newest := -1
	for _, node := range objects.All[*v1.Node](s.Set) {
		if kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err == nil {
			newest = max(newest, int(kubelet.Minor()))
		}
	}
	return newest >= 0 && newest < 36
}

// IsDaemonSetPolicyMissing reports whether the DaemonSet policy is known to be absent, so that the all-pools label has
// no effect.
func (s *Inventory) IsDaemonSetPolicyMissing() bool {
	return !s.HasDaemonSetPolicy() && (s.IsFullyListed(policiesResource) || s.IsTooOldForAdmissionPolicies())
}

// Setup returns how addon-scheduler is installed, or how the chart would install it with the assumed values.
func (s *Inventory) Setup() simulate.Setup {
	routing, _ := s.installedRouting()
	switch {
	case routing != "":
	case s.deployment != nil && s.isAdmissionFullyListed():
		routing = placement.Unrouted
	case !s.isAdmissionFullyListed():
		routing = s.installed.Routing
	}
	setup := simulate.Setup{Routing: routing, RescueDisabled: s.rescueDisabled, UnroutedNamespaces: s.namespacesWithResult(notRouted)}
	if !slices.Contains(placement.RoutingModes, routing) || s.request.IgnoreInstalled {
		setup.Routing, setup.RoutingAssumed = cmp.Or(s.assumedRouting, s.Policies[0].DefaultRouting()), true
	}
	for _, replica := range s.schedulerPods() {
		if setup.Lifelines == nil && workload.IsActive(replica) {
			setup.Lifelines = placement.LifelinesOn(replica)
		}
	}
	return setup
}

// Simulate returns a simulation of the cluster, without the pods for which leaveOut returns true. It is usable until
// the context ends.
func (s *Inventory) Simulate(ctx context.Context, leaveOut func(*v1.Pod) bool) (*simulate.Cluster, error) {
	return simulate.NewCluster(ctx, s.Config, s.Set, s.Setup(), leaveOut)
}

// DescribeRouting returns a phrase, such as "by gate", that completes the sentence "Routing is ...".
func DescribeRouting(routing placement.Routing) string {
	switch routing {
	case placement.Unrouted:
		return "off"
	case placement.ByGate:
		return "by gate"
	case placement.ByName:
		return "by scheduler name, except for pods that may preempt"
	}
	return "by scheduler name"
}

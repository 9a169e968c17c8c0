// Package plan works out where pods would go, today and with addon-scheduler.
package plan

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/addon-scheduler/addon-scheduler/internal/inventory"
	"github.com/addon-scheduler/addon-scheduler/internal/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
)

// Request is the changes to assume.
type Request struct {
	Manifests *objects.Set
	Taints    []NewTaint
	// Marks are namespaces that get the add-on label.
	Marks    []string
	Progress func(text string)
}

// NewTaint is a taint for the nodes that a selector matches.
type NewTaint struct {
	Selector labels.Selector
	Taint    v1.Taint
}

// Plan says where pods would go. Its JSON is that of kubectl addons plan.
type Plan struct {
	Pods   []*Pod         `json:"pods"`
	Taints []AssumedTaint `json:"taints,omitempty"`
	// MarkNamespaces are those whose marking would place a pod that is Pending.
	MarkNamespaces []string `json:"markNamespaces,omitempty"`
	Warnings       []string `json:"warnings,omitempty"`
	Notes          []string `json:"notes,omitempty"`

	source   *inventory.Inventory
	replaced workloads
	// EvictsReplaced is set if a taint evicts a running pod that the files replace.
	EvictsReplaced bool `json:"-"`
	// PendingAfterMarks counts the pods that MarkNamespaces would not help.
	PendingAfterMarks int `json:"-"`
	progress          func(string)
}

// AssumedTaint is a NewTaint, and how many nodes got it.
type AssumedTaint struct {
	Taint    string `json:"taint"`
	Selector string `json:"selector"`
	Nodes    int    `json:"nodes"`
}

// Pod is one pod of the plan.
type Pod struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Workload  string `json:"workload"`
	Name      string `json:"name"`
	// The outcome with addon-scheduler.
	Outcome
	Rule  string       `json:"rule,omitempty"`
	Way   simulate.Way `json:"way,omitempty"`
	Today Outcome      `json:"today"`
	// RunningOn and Evicted are set for a running pod that does not tolerate a new taint.
	RunningOn string `json:"runningOn,omitempty"`
	Evicted   bool   `json:"evicted,omitempty"`

	pod, running *v1.Pod
}

// Outcome is where a pod goes, or why it stays Pending.
type Outcome struct {
	Node   string `json:"node"`
	Pool   string `json:"pool"`
	Reason string `json:"reason,omitempty"`
}

func newPod(w workload.Ref, pod *v1.Pod) *Pod {
	return &Pod{Namespace: w.Namespace, Kind: w.Kind, Workload: w.Name, Name: pod.Name, pod: pod}
}

// Ref names the pod's workload.
func (p *Pod) Ref() workload.Ref {
	return workload.Ref{Namespace: p.Namespace, Kind: p.Kind, Name: p.Workload}
}

// HasFindings reports whether a pod stays Pending.
func (p *Plan) HasFindings() bool {
	return slices.ContainsFunc(p.Pods, func(pod *Pod) bool { return pod.Node == "" })
}

// Make applies the request to the inventory, and places the pods that this creates or displaces.
func Make(ctx context.Context, source *inventory.Inventory, request Request) (*Plan, error) {
	if len(request.Taints) > 0 {
		if err := source.ListWorkloads(ctx); err != nil {
			return nil, err
		}
	}
	p := &Plan{Pods: []*Pod{}, source: source, replaced: workloads{}, progress: request.Progress}
	p.Warnings = request.Manifests.Notes
	displaced, err := p.applyTaints(request.Taints)
	if err != nil {
		return nil, err
	}
	if err := p.addManifests(request.Manifests); err != nil {
		return nil, err
	}
	p.addDisplaced(displaced)
	p.admit()
	today, err := p.newCluster(ctx)
	if err != nil {
		return nil, err
	}
	p.markNamespaces(request.Marks)
	with, err := p.newCluster(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.place(ctx, today, with); err != nil {
		return nil, err
	}
	p.addWarnings(with)
	p.addAssumptions()
	if err := p.findNamespacesToMark(ctx, with); err != nil {
		return nil, err
	}
	return p, nil
}

// Additions is what the manifests of a request would bring to the cluster.
type Additions struct {
	// Pods have passed admission.
	Pods []*v1.Pod
	// Replaces reports whether a pod that exists belongs to a workload of the manifests.
	Replaces        func(*v1.Pod) bool
	Warnings, Notes []string
}

// Apply applies a request's manifests and marks to the inventory, and places nothing.
func Apply(source *inventory.Inventory, request Request) (Additions, error) {
	p := &Plan{source: source, replaced: workloads{}, Warnings: request.Manifests.Notes}
	if err := p.addManifests(request.Manifests); err != nil {
		return Additions{}, err
	}
	p.admit()
	for _, name := range request.Marks {
		p.labelNamespace(name, labels.Set{v1alpha1.AddonLabel: "true"})
	}
	added := Additions{Replaces: p.replaced.hold, Warnings: p.Warnings, Notes: p.Notes}
	for _, planned := range p.Pods {
		added.Pods = append(added.Pods, planned.pod)
	}
	return added, nil
}

package placement

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// term is requirements on a node's labels that must all hold.
type term []labels.Requirement

func termOf(selector labels.Selector) term {
	requirements, _ := selector.Requirements() // a validated selector has them
	return term(requirements)
}

func (t term) admits(node *v1.Node) bool {
	return !slices.ContainsFunc(t, func(r labels.Requirement) bool { return !r.Matches(labels.Set(node.Labels)) })
}

var opposites = map[selection.Operator]selection.Operator{
	selection.Equals: selection.NotIn, selection.In: selection.NotIn, selection.NotIn: selection.In,
	selection.Exists: selection.DoesNotExist, selection.DoesNotExist: selection.Exists,
}

// negated returns terms of which one holds wherever t does not.
func (t term) negated() (alternatives []term) {
	for _, r := range t {
		opposite, err := labels.NewRequirement(r.Key(), opposites[r.Operator()], r.ValuesUnsorted())
		utilruntime.Must(err)
		alternatives = append(alternatives, term{*opposite})
	}
	return alternatives
}

var nodeOperators = map[selection.Operator]v1.NodeSelectorOperator{
	selection.Equals: v1.NodeSelectorOpIn, selection.In: v1.NodeSelectorOpIn, selection.NotIn: v1.NodeSelectorOpNotIn,
	selection.Exists: v1.NodeSelectorOpExists, selection.DoesNotExist: v1.NodeSelectorOpDoesNotExist,
}

func (t term) expressions() (expressions []v1.NodeSelectorRequirement) {
	for _, r := range t {
		expressions = append(expressions, v1.NodeSelectorRequirement{Key: r.Key(), Operator: nodeOperators[r.Operator()], Values: slices.Concat(r.ValuesUnsorted())})
	}
	return expressions
}

const karpenterPool = "karpenter.sh/nodepool"

// karpenterKnows is the keys that Karpenter allows in the domains that it restricts.
var karpenterKnows = []string{karpenterPool, "karpenter.sh/capacity-type", v1.LabelOSStable, v1.LabelArchStable, v1.LabelTopologyZone, v1.LabelTopologyRegion}

// putsKarpenterOff reports whether Karpenter may ignore a pod that has the requirement, and so make no
// node for it. Up to 1.8 it restricts Kubernetes' own domains too.
func putsKarpenterOff(r labels.Requirement) bool {
	domain, _, _ := strings.Cut(r.Key(), "/")
	within := func(parents ...string) bool {
		return slices.ContainsFunc(parents, func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) })
	}
	return r.Key() == karpenterPool && r.Operator() == selection.DoesNotExist || !slices.Contains(karpenterKnows, r.Key()) &&
		within("karpenter.sh", "kubernetes.io", "k8s.io") && !within("node.kubernetes.io", "node-restriction.kubernetes.io", "kops.k8s.io")
}

// present is the cluster's nodes.
type present []*v1.Node

func (nodes present) carry(key string) bool {
	return slices.ContainsFunc(nodes, func(node *v1.Node) bool { return metav1.HasLabel(node.ObjectMeta, key) })
}

// lackLabelsOf reports whether the pool's nodes may well be known by a taint alone.
func (nodes present) lackLabelsOf(pool *Pool) bool {
	return len(pool.selectors) == 0 || pool.builtIn && !slices.ContainsFunc(pool.terms(), func(t term) bool { return nodes.carry(t[0].Key()) })
}

// forbid reports whether a term must not be written. A key that puts Karpenter off is worth the risk
// only where nodes have it, and none is Karpenter's.
func (nodes present) forbid(t term) bool {
	return slices.ContainsFunc(t, func(r labels.Requirement) bool {
		return putsKarpenterOff(r) && (!nodes.carry(r.Key()) || nodes.carry(karpenterPool))
	})
}

// allMatch reports whether each node meets one of the terms.
func (nodes present) allMatch(alternatives ...term) bool {
	return !slices.ContainsFunc(nodes, func(node *v1.Node) bool {
		return !slices.ContainsFunc(alternatives, func(t term) bool { return t.admits(node) })
	})
}

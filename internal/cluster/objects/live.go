package objects

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/words"
	"github.com/addon-scheduler/addon-scheduler/internal/placement/autoscaling"
)

// Query describes one list request to a live cluster.
type Query struct {
	Client        rest.Interface
	Resource      string
	FieldSelector string
	// Namespace, if set, limits the list to one namespace.
	Namespace string
	// FallbackNamespace, if set, is the namespace to list if the account may not list across all namespaces.
	FallbackNamespace string
	// ImpactIfForbidden is a clause that tells the user what is lost without this list, such as "default requests are
	// missing". If it is empty, the list is required and any failure is an error.
	ImpactIfForbidden string
	// Mirror, if set, answers the query from memory after the first time.
	Mirror *Mirror
}

func (q Query) list(ctx context.Context, progress func(string)) ([]Object, error) {
	if q.Mirror != nil {
		return q.Mirror.list(ctx, q, progress)
	}
	found, _, err := q.fetch(ctx, progress)
	return found, err
}

// fetch reads the matching objects from the API server, a page at a time, and returns them with the list's resourceVersion.
func (q Query) fetch(ctx context.Context, progress func(string)) (found []Object, version string, err error) {
	// These are atomic because the pager fetches in a goroutine of its own.
	var count atomic.Int64
	var listVersion atomic.Pointer[string]
	err = pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		progress(fmt.Sprintf("Reading %s: %d", q.Resource, count.Load()))
		page, err := q.request(options).Do(ctx).Get()
		if list, isList := page.(metav1.ListInterface); isList {
			listVersion.Store(new(list.GetResourceVersion()))
		}
		return page, err
	}).EachListItemWithAlloc(ctx, metav1.ListOptions{FieldSelector: q.FieldSelector}, func(item runtime.Object) error {
		dropUnusedFields(item.(Object))
		found = append(found, item.(Object))
		count.Add(1)
		return nil
	})
	return found, ptr.Deref(listVersion.Load(), ""), err
}

func (q Query) request(options metav1.ListOptions) *rest.Request {
	return q.Client.Get().UseProtobufAsDefault().NamespaceIfScoped(q.Namespace, q.Namespace != "").Resource(q.Resource).VersionedParams(&options, scheme.ParameterCodec)
}

// ListResult is the outcome of a Query.
type ListResult int

const (
	// Listed means that every matching object was read.
	Listed ListResult = iota
	// Forbidden means that the account may not list the resource, or may only in the FallbackNamespace.
	Forbidden
	// NotServed means that the cluster does not have the resource.
	NotServed
)

// List adds the objects that match the query to the set. If an optional list is forbidden, it adds a note and returns
// no error.
func (s *Set) List(ctx context.Context, q Query, progress func(string)) (ListResult, error) {
	found, err := q.list(ctx, progress)
	for _, object := range found {
		s.put(object)
	}

	switch {
	case err == nil:
		return Listed, nil
	case q.ImpactIfForbidden == "":
		return Forbidden, fmt.Errorf("listing %s, which this command requires: %w", q.Resource, err)
	case apierrors.IsNotFound(err):
		return NotServed, nil
	case !apierrors.IsForbidden(err):
		return Forbidden, fmt.Errorf("listing %s: %w", q.Resource, err)
	case q.FallbackNamespace != "":
		s.Notes = words.AppendUnique(s.Notes, fmt.Sprintf("Incomplete: this account may not list %s in all namespaces, so %s.", q.Resource, q.ImpactIfForbidden))
		// The note above is enough, so any note from the second attempt is discarded.
		notes := s.Notes
		q.Namespace, q.FallbackNamespace = q.FallbackNamespace, ""
		_, err = s.List(ctx, q, progress)
		s.Notes = notes
		return Forbidden, err
	}
	s.Notes = words.AppendUnique(s.Notes, fmt.Sprintf("Incomplete: this account may not list %s, so %s.", q.Resource, q.ImpactIfForbidden))
	return Forbidden, nil
}

// ListNodePools adds Karpenter's NodePools to the set, if the cluster has any. List the nodes first: a forbidden list
// earns a note only if some node is Karpenter's.
func (s *Set) ListNodePools(ctx context.Context, client rest.Interface) error {
	isForbidden, err := s.listAsJSON(ctx, client, autoscaling.NodePoolResource)
	if isForbidden && slices.ContainsFunc(All[*v1.Node](s), autoscaling.IsKarpenterNode) {
		s.Notes = append(s.Notes, "This account may not list Karpenter's NodePools, so their limits, and pools with no nodes, are unknown.")
	}
	return err
}

// ListAPIServices adds the APIServices to the set.
func (s *Set) ListAPIServices(ctx context.Context, client rest.Interface) error {
	isForbidden, err := s.listAsJSON(ctx, client, apiregistrationv1.SchemeGroupVersion.WithResource("apiservices"))
	if isForbidden {
		s.Notes = append(s.Notes, "Incomplete: this account may not list apiservices, so what depends on them is unknown.")
	}
	return err
}

// listAsJSON adds the objects of a resource that client-go has no type for. It is no error if the cluster lacks it.
func (s *Set) listAsJSON(ctx context.Context, client rest.Interface, resource schema.GroupVersionResource) (isForbidden bool, err error) {
	text, err := client.Get().AbsPath("apis", resource.Group, resource.Version, resource.Resource).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	switch {
	case err == nil:
		return false, Files{Progress: func(string) {}}.readStream(s, "the list of "+resource.Resource, bytes.NewReader(text))
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		return apierrors.IsForbidden(err), nil
	}
	return false, fmt.Errorf("listing %s: %w", resource.Resource, err)
}

// Package objects reads Kubernetes objects from files or from a live cluster into a Set. Start at Set, in set.go.
// Files.Read fills one from files, and Set.List from an API server.
package objects

import (
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/placement/autoscaling"
)

// Object is any typed Kubernetes object. A custom resource other than Karpenter's is a
// *metav1.PartialObjectMetadata.
type Object interface {
	metav1.Object
	runtime.Object
}

// Set holds objects in the order they were read. A later one replaces an earlier one of the same
// type, namespace and name, as it would in a cluster.
type Set struct {
	// Notes say what could not be read, or was ignored, and what follows from that.
	Notes []string

	items     []Object
	positions map[objectKey]int
}

type objectKey struct {
	goType reflect.Type
	// kind tells custom resources apart, since they share one Go type.
	kind            string
	namespace, name string
}

// Add adds an object, and reports whether it replaced another. It modifies the object, by clearing the fields that have
// no bearing on scheduling.
func (s *Set) Add(object Object) (replaced bool) {
	dropUnusedFields(object)
	return s.put(object)
}

// put is like Add, for an object whose unused fields have been cleared already.
func (s *Set) put(object Object) (replaced bool) {
	if s.positions == nil {
		s.positions = map[objectKey]int{}
	}
	id := objectKey{goType: reflect.TypeOf(object), namespace: object.GetNamespace(), name: object.GetName()}
	if custom, ok := object.(*metav1.PartialObjectMetadata); ok {
		id.kind = custom.Kind
	}
	if i, seen := s.positions[id]; seen && id.name != "" {
		s.items[i] = object
		return true
	}
	s.positions[id] = len(s.items)
	s.items = append(s.items, object)
	return false
}

// Namespace returns the named Namespace. If it was not read, it is added to the set, with only the name label that the
// API server gives every namespace.
func (s *Set) Namespace(name string) *v1.Namespace {
	namespace := Get[*v1.Namespace](s, "", name)
	if namespace == nil {
		namespace = &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelMetadataName: name}}}
		s.Add(namespace)
	}
	return namespace
}

// KnownNodes returns the nodes, followed by template nodes for those that Karpenter's NodePools could create.
func (s *Set) KnownNodes() placement.NodeSet {
	return append(All[*v1.Node](s), autoscaling.TemplateNodesOf(All[*autoscaling.NodePool](s))...)
}

// Items returns every object, in the order in which they were read. The caller must not modify the slice.
func (s *Set) Items() []Object { return slices.Clip(s.items) }

// All returns the objects of type T, in a new slice.
func All[T Object](s *Set) []T {
	var found []T
	for _, object := range s.items {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// Get returns the object of type T with this namespace and name, or nil.
func Get[T Object](s *Set, namespace, name string) (object T) {
	if i, found := s.positions[objectKey{goType: reflect.TypeFor[T](), namespace: namespace, name: name}]; found {
		return s.items[i].(T)
	}
	return object
}

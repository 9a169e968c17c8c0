package objects

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

// Mirror answers repeated queries from memory. It reads each list once, and keeps it up to date with a watch. If a watch
// ends, the next query reads the list again, and so reports any error of the API server.
type Mirror struct {
	// ctx outlives the queries, and ends the watches.
	ctx     context.Context
	changed chan struct{}

	mu    sync.Mutex
	lists map[listKey]*mirroredList
}

type listKey struct{ resource, namespace, fieldSelector string }

// mirroredList is the answer to one query.
type mirroredList struct {
	// objects is in the order of compareNames.
	objects []Object
	// err is set if the list is forbidden or not served.
	err       error
	isWatched bool
}

// NewMirror returns an empty Mirror, which watches until the context ends.
func NewMirror(ctx context.Context) *Mirror {
	return &Mirror{ctx: ctx, changed: make(chan struct{}, 1), lists: map[listKey]*mirroredList{}}
}

// Changed returns a channel that has a value whenever some query would get a new answer.
func (m *Mirror) Changed() <-chan struct{} { return m.changed }

// ForgetUnwatched drops the answers that no watch keeps up to date, such as a list that was forbidden.
func (m *Mirror) ForgetUnwatched() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.lists, func(_ listKey, list *mirroredList) bool { return !list.isWatched })
}

// list returns the objects that match the query. They are shared with later calls, so nothing may modify them.
func (m *Mirror) list(ctx context.Context, q Query, progress func(string)) ([]Object, error) {
	key := listKey{q.Resource, q.Namespace, q.FieldSelector}
	if known := m.copyOf(key); known != nil {
		return known.objects, known.err
	}
	found, version, err := q.fetch(ctx, progress)
	if isLasting := apierrors.IsForbidden(err) || apierrors.IsNotFound(err); err != nil && !isLasting {
		return nil, err
	}
	slices.SortFunc(found, compareNames)
	list := &mirroredList{objects: slices.Clone(found), err: err}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.lists[key], list.isWatched = list, err == nil
	if list.isWatched {
		go m.follow(q, version, key, list)
	}
	return found, err
}

func (m *Mirror) copyOf(key listKey) *mirroredList {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.lists[key]; known != nil {
		return &mirroredList{objects: slices.Clone(known.objects), err: known.err}
	}
	return nil
}

// follow applies every change after the version to the list, for as long as the watch lasts.
func (m *Mirror) follow(q Query, version string, key listKey, list *mirroredList) {
	watcher, err := q.request(metav1.ListOptions{Watch: true, ResourceVersion: version, FieldSelector: q.FieldSelector}).Watch(m.ctx)
	if err != nil {
		// The account may be allowed to list and not to watch. ForgetUnwatched then has the list read again.
		m.update(func() bool { list.isWatched = false; return false })
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, isObject := event.Object.(Object)
		if !isObject {
			break
		}
		dropUnusedFields(object)
		m.update(func() bool { return list.apply(event.Type, object) })
	}
	m.update(func() bool { delete(m.lists, key); return true })
}

// update makes a change under the lock, and announces it if change returns true.
func (m *Mirror) update(change func() (isNews bool)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if change() {
		select {
		case m.changed <- struct{}{}:
		default:
		}
	}
}

// apply makes the event's change, and reports whether it is worth announcing.
func (l *mirroredList) apply(event watch.EventType, object Object) (isNews bool) {
	i, exists := slices.BinarySearchFunc(l.objects, object, compareNames)
	switch {
	case !exists && event == watch.Deleted:
		return false
	case !exists:
		l.objects = slices.Insert(l.objects, i, object)
	case event == watch.Deleted:
		l.objects = slices.Delete(l.objects, i, i+1)
	default:
		before := l.objects[i]
		l.objects[i] = object
		return !isLeaseRenewal(before, object)
	}
	return true
}

// isLeaseRenewal reports whether the change is a leader's heartbeat, which comes every two seconds.
func isLeaseRenewal(before, after Object) bool {
	lease, isLease := before.(*coordinationv1.Lease)
	return isLease && ptr.Equal(lease.Spec.HolderIdentity, after.(*coordinationv1.Lease).Spec.HolderIdentity)
}

func compareNames(a, b Object) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

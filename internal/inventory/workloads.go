package inventory

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/addon-scheduler/addon-scheduler/internal/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// Workload returns the named object.
func (s *Inventory) Workload(ctx context.Context, ref workload.Ref) (metav1.Object, error) {
	if kind, _ := workload.KindCalled(ref.Kind); s.request.Client != nil {
		object, err := s.clientOf(kind).Get().Namespace(ref.Namespace).Resource(kind.Resource).Name(ref.Name).Do(ctx).Get()
		if err != nil {
			return nil, err
		}
		return object.(metav1.Object), nil
	}
	for _, object := range s.Items() {
		if found, _ := workload.RefTo(object); found == ref {
			return object, nil
		}
	}
	return nil, fmt.Errorf("the --cluster files hold no %s in namespace %s", ref, ref.Namespace)
}

func (s *Inventory) clientOf(kind workload.Kind) rest.Interface {
	switch kind.APIVersion {
	case appsv1.SchemeGroupVersion.String():
		return s.request.Client.AppsV1().RESTClient()
	case batchv1.SchemeGroupVersion.String():
		return s.request.Client.BatchV1().RESTClient()
	}
	return s.request.Client.CoreV1().RESTClient()
}

// RunningPods counts each workload's.
func (s *Inventory) RunningPods() map[workload.Ref]int {
	running := map[workload.Ref]int{}
	for _, pod := range objects.All[*v1.Pod](s.Set) {
		if simulate.Running(pod) {
			running[workload.Of(pod)]++
		}
	}
	return running
}

// ListWorkloads reads every object that makes pods.
func (s *Inventory) ListWorkloads(ctx context.Context) error {
	for _, kind := range workload.Kinds {
		if s.Live() && kind.Name != "Pod" {
			query := objects.Query{Client: s.clientOf(kind), Resource: kind.Resource, Fallback: s.request.Namespace, Without: "what replaces their pods is a guess"}
			if _, err := s.List(ctx, query, s.request.Progress); err != nil {
				return err
			}
		}
	}
	return nil
}

// Workloads holds objects that make pods.
type Workloads map[workload.Ref]metav1.Object

// Workloads returns those that have been read.
func (s *Inventory) Workloads() Workloads {
	all := Workloads{}
	for _, object := range s.Items() {
		if ref, isOne := workload.RefTo(object); isOne && ref.Kind != "Pod" {
			all[ref] = object
		}
	}
	return all
}

// OwnerOf returns the object from whose template the pod's replacement would come, or nil.
func (w Workloads) OwnerOf(pod *v1.Pod) metav1.Object {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return nil
	}
	return cmp.Or(w[workload.Ref{Namespace: pod.Namespace, Kind: owner.Kind, Name: owner.Name}], w[workload.Of(pod)])
}

package workload

import (
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Kind is a kind of object that makes pods, or is one.
type Kind struct {
	Name string
	// APIVersion is the only one under which clusters serve it.
	APIVersion string
	Resource   string

	shortName string
	read      func(metav1.Object) (blueprint, bool)
}

// blueprint is what a controller makes pods from.
type blueprint struct {
	template v1.PodTemplateSpec
	// replicas is how many pods run at once. nil means one.
	replicas *int32
}

// Kinds is the one list of them.
var Kinds = []Kind{
	kind("v1", "po", func(o *v1.Pod) blueprint {
		return blueprint{template: v1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}}
	}),
	kind("v1", "rc", func(o *v1.ReplicationController) blueprint {
		return blueprint{ptr.Deref(o.Spec.Template, v1.PodTemplateSpec{}), o.Spec.Replicas}
	}),
	kind("apps/v1", "deploy", func(o *appsv1.Deployment) blueprint { return blueprint{o.Spec.Template, o.Spec.Replicas} }),
	kind("apps/v1", "rs", func(o *appsv1.ReplicaSet) blueprint { return blueprint{o.Spec.Template, o.Spec.Replicas} }),
	kind("apps/v1", "sts", func(o *appsv1.StatefulSet) blueprint { return blueprint{o.Spec.Template, o.Spec.Replicas} }),
	kind("apps/v1", "ds", func(o *appsv1.DaemonSet) blueprint { return blueprint{template: o.Spec.Template} }),
	kind("batch/v1", "job", func(o *batchv1.Job) blueprint { return blueprint{o.Spec.Template, podsAtOnce(o.Spec, o.Spec.Suspend)} }),
	kind("batch/v1", "cj", func(o *batchv1.CronJob) blueprint {
		return blueprint{o.Spec.JobTemplate.Spec.Template, podsAtOnce(o.Spec.JobTemplate.Spec, o.Spec.Suspend)}
	}),
}

func kind[T metav1.Object](apiVersion, shortName string, read func(T) blueprint) Kind {
	name := reflect.TypeFor[T]().Elem().Name()
	return Kind{Name: name, APIVersion: apiVersion, Resource: strings.ToLower(name) + "s", shortName: shortName,
		read: func(object metav1.Object) (blueprint, bool) {
			if typed, ok := object.(T); ok {
				return read(typed), true
			}
			return blueprint{}, false
		}}
}

// describe goes by the Go type, because the items of a typed List carry no kind.
func describe(object metav1.Object) (Kind, blueprint, bool) {
	for _, kind := range Kinds {
		if blueprint, ok := kind.read(object); ok {
			return kind, blueprint, true
		}
	}
	return Kind{}, blueprint{}, false
}

// KindCalled finds a kind by any name that kubectl takes for it, such as deploy or deployment.apps.
func KindCalled(name string) (Kind, bool) {
	name, group, qualified := strings.Cut(strings.ToLower(name), ".")
	for _, kind := range Kinds {
		if (name == kind.shortName || name == kind.Resource || name+"s" == kind.Resource) && (!qualified || group+"/v1" == kind.APIVersion) {
			return kind, true
		}
	}
	return Kind{}, false
}

// IsKind reports whether objects of this kind make pods, or are pods.
func IsKind(name string) bool {
	return slices.ContainsFunc(Kinds, func(kind Kind) bool { return kind.Name == name })
}

func podsAtOnce(job batchv1.JobSpec, suspended *bool) *int32 {
	if ptr.Deref(suspended, false) {
		return new(int32(0))
	}
	parallelism := ptr.Deref(job.Parallelism, 1)
	return new(min(parallelism, ptr.Deref(job.Completions, parallelism)))
}

// TemplateLabels returns the labels that a workload gives its pods.
func TemplateLabels(object metav1.Object) map[string]string {
	_, blueprint, _ := describe(object)
	return blueprint.template.Labels
}

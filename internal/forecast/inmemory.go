package forecast

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// Scheduler is an in-memory kube-scheduler that has a fake client and no scheduling loop. It decides when asked, and
// binds nothing. The caller adds nodes and pods directly to its Cache.
type Scheduler struct {
	*scheduler.Scheduler
	Snapshot  *cache.Snapshot
	Informers informers.SharedInformerFactory
}

// NewScheduler returns a Scheduler that lives until the context ends. Its plugins can read the given
// objects: namespaces, volumes and the like. If there are nodes or pods among them, call WaitForHandlersSync,
// which may take 100 ms.
func NewScheduler(ctx context.Context, cfg *schedulerconfig.KubeSchedulerConfiguration, plugins frameworkruntime.Registry, objects ...runtime.Object) (*Scheduler, error) {
	client := fake.NewSimpleClientset(objects...)
	s := &Scheduler{Snapshot: cache.NewEmptySnapshot(), Informers: informers.NewSharedInformerFactory(client, 0)}
	var err error
	s.Scheduler, err = scheduler.New(ctx, client, s.Informers, nil,
		func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithProfiles(cfg.Profiles...),
		scheduler.WithExtenders(cfg.Extenders...),
		scheduler.WithParallelism(cfg.Parallelism),
		scheduler.WithPercentageOfNodesToScore(cfg.PercentageOfNodesToScore),
		scheduler.WithFrameworkOutOfTreeRegistry(plugins),
		scheduler.WithNodeInfoSnapshot(s.Snapshot))
	if err != nil {
		return nil, err
	}
	s.Informers.Start(ctx.Done())
	s.Informers.WaitForCacheSync(ctx.Done())
	return s, ctx.Err()
}

// RunCycle runs one scheduling cycle for a test or a benchmark, and returns the node. If none fits, the
// error is a *framework.FitError.
func (s *Scheduler) RunCycle(ctx context.Context, profile framework.Framework, pod *v1.Pod) (string, error) {
	if err := s.Cache.UpdateSnapshot(klog.FromContext(ctx), s.Snapshot); err != nil {
		return "", err
	}
	info, err := framework.NewPodInfo(pod)
	if err != nil {
		return "", err
	}
	result, err := s.SchedulePod(ctx, profile, framework.NewCycleState(), &framework.QueuedPodInfo{PodInfo: info})
	return result.SuggestedHost, err
}

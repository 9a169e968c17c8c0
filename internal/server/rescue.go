package server

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	schedulerappconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"

	"github.com/addon-scheduler/addon-scheduler/internal/nominations"
	"github.com/addon-scheduler/addon-scheduler/internal/profiles"
	"github.com/addon-scheduler/addon-scheduler/internal/rescue"
)

func (s *server) attachRescue(ctx context.Context, completed *schedulerappconfig.CompletedConfig, sched *scheduler.Scheduler) error {
	ours := profiles.Of(completed.ComponentConfig.Profiles, sched.Profiles)
	if len(ours) == 0 {
		klog.FromContext(ctx).Info("No profile enables AddonPlacement, so no pod is treated as an add-on")
		return nil
	}
	if err := nominations.Follow(klog.FromContext(ctx), sched, completed.InformerFactory.Core().V1().Pods()); err != nil {
		return err
	}
	// A client of its own has a rate limit of its own, so a flood of rescues cannot starve binding.
	restConfig := rest.AddUserAgent(rest.CopyConfig(completed.KubeConfig), "rescue")
	restConfig.Timeout = requestTimeout
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	nodes, err := ours.IndexNodes(completed.InformerFactory.Core().V1().Nodes())
	if err != nil {
		return err
	}
	controller, err := rescue.New(rescue.Config{
		Client: client, Informers: completed.InformerFactory, Profiles: ours, Nodes: nodes, Clock: clock.RealClock{}, Writes: s.rescue,
		IsBinding: func(pod *v1.Pod) bool {
			assumed, _ := sched.Cache.IsAssumedPod(pod) // fails only for a pod with no UID
			return assumed
		},
	})
	if err != nil {
		return err
	}

	// app.Run has no hook for the leader, but only a leader with synced caches asks for a pod.
	start := sync.OnceFunc(func() { go controller.Run(ctx) })
	next := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		start()
		return next(logger)
	}
	return nil
}

// Package controller holds what the loops of the gate and of rescue share.
package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// workers is enough to keep a client's rate limit busy at 80 ms a call.
const workers = 16

// Work calls handle for the queue's pods until the context ends, and never for one pod twice at once.
// handle returns how long to wait before it sees the pod again, or 0 if an event will tell.
func Work(ctx context.Context, queue workqueue.TypedDelayingInterface[cache.ObjectName], handle func(context.Context, cache.ObjectName) time.Duration) {
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for {
				name, shutDown := queue.Get()
				if shutDown {
					return
				}
				if wait := handle(ctx, name); wait > 0 {
					queue.AddAfter(name, wait)
				}
				queue.Done(name)
			}
		})
	}
	<-ctx.Done()
	queue.ShutDown()
	group.Wait()
}

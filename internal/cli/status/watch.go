package status

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/addon-scheduler/addon-scheduler/internal/cli/command"
	"github.com/addon-scheduler/addon-scheduler/internal/cli/terminal"
)

const (
	// refreshPeriod is how often the dry runs are repeated, and whatever cannot be watched is read again.
	refreshPeriod = 10 * time.Second
	// retryPeriod takes its place after an error.
	retryPeriod = time.Second
	// A cluster that never stops changing keeps the command busy for workPerSecond. After a calm, it works for up to
	// workBurst without a pause.
	workPerSecond = 200 * time.Millisecond
	workBurst     = time.Second
)

// watch works out the status again whenever the cluster changes, and prints the differences, until the context ends.
func watch(ctx context.Context, o *command.Options, last report) error {
	refresh := time.NewTimer(refreshPeriod)
	defer refresh.Stop()
	work := rate.NewLimiter(rate.Limit(workPerSecond.Milliseconds()), int(workBurst.Milliseconds()))
	notTooOften := rate.Sometimes{Interval: refreshPeriod}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-refresh.C:
			o.Memory.Refresh()
			refresh.Reset(refreshPeriod)
		case <-o.Memory.Changed():
		}
		began := time.Now()
		next, err := read(ctx, o, last.namespace, began)
		next.before = &last
		switch {
		// The watch goes on, because an API server comes and goes during an upgrade, which is when people watch.
		case err != nil:
			notTooOften.Do(func() { fmt.Fprintln(o.ErrOut, "error:", terminal.PrintableLines(err.Error())) })
			refresh.Reset(retryPeriod)
		case len(next.changes()) > 0:
			if err := o.PrintReport(next); err != nil {
				return err
			}
			last = next
			last.before = nil
		}
		_ = work.WaitN(ctx, int(min(time.Since(began), workBurst).Milliseconds())) // It fails only once the context has ended.
	}
}

package cli

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the same logins as kubectl
	"k8s.io/klog/v2"
)

// Main is Run with the process's own streams and clock.
func Main(args []string) int {
	klog.SetLogger(logr.Discard()) // the scheduler's log is not for this terminal
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(1500 << 20) // a soft limit: near it, collect sooner rather than double the heap
	}
	return Run(context.Background(), args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}, time.Now())
}

// Command kube is etcd, upstream's control-plane programs and kubectl in one binary, which links once
// instead of five times. The first argument picks the program.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/server/v3/etcdmain"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // upstream's binaries export these too
	kubectl "k8s.io/kubectl/pkg/cmd"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
)

func main() {
	os.Args = os.Args[1:]
	var command *cobra.Command
	switch {
	case len(os.Args) == 0:
	case os.Args[0] == "etcd":
		etcdmain.Main(os.Args)
		return
	case os.Args[0] == "kube-apiserver":
		command = apiserver.NewAPIServerCommand()
	case os.Args[0] == "kube-controller-manager":
		command = controllermanager.NewControllerManagerCommand()
	case os.Args[0] == "kubectl":
		command = kubectl.NewDefaultKubectlCommand()
	case os.Args[0] == "kube-scheduler":
		command = scheduler.NewSchedulerCommand()
	}
	if command == nil {
		fmt.Fprintln(os.Stderr, "usage: kube etcd|kube-apiserver|kube-controller-manager|kube-scheduler|kubectl [flags]")
		os.Exit(2)
	}
	os.Exit(cli.Run(command))
}

// Package command holds what the subcommands of kubectl addons share: flags, access to the cluster, and output. Start
// at Options, and then read Load in cluster.go and PrintReport in output.go.
package command

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/inventory"
)

// Options holds the flags, streams and current time that every subcommand uses.
type Options struct {
	genericiooptions.IOStreams
	Now time.Time
	// ClusterFiles holds the values of --cluster. If it is empty, the cluster is live.
	ClusterFiles []string
	// Memory is set by a command that loads the live cluster again and again.
	Memory *inventory.Memory

	kube            *genericclioptions.ConfigFlags
	configFile      string
	ignoreInstalled bool
	output          outputFormat
	progressFrom    time.Time
}

// AddFlags adds the shared flags to the root command.
func (o *Options) AddFlags(root *cobra.Command) {
	o.kube = genericclioptions.NewConfigFlags(true)
	flags := root.PersistentFlags()
	// This drops kubectl's own --cluster, since ours names a file. --context still chooses a live cluster.
	o.kube.ClusterName = nil
	o.kube.AddFlags(flags)
	flags.StringArrayVar(&o.ClusterFiles, "cluster", nil, "Read the cluster from the output of kubectl get -o yaml or -o json in this `file`, and use no kubeconfig. Repeatable.")
	flags.StringVar(&o.configFile, "config", "", "The values, rendered chart or scheduler configuration in this `file` apply if none is installed.")
	flags.BoolVar(&o.ignoreInstalled, "ignore-installed", false, "Assume --config, or the defaults, even if a configuration is installed.")
	cobra.CheckErr(errors.Join(
		root.RegisterFlagCompletionFunc("namespace", o.CompleteNamespaces),
		root.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			// A kubeconfig that cannot be read has no contexts to offer.
			kubeconfig, _ := o.kube.ToRawKubeConfigLoader().RawConfig()
			return slices.Sorted(maps.Keys(kubeconfig.Contexts)), cobra.ShellCompDirectiveNoFileComp
		})))
}

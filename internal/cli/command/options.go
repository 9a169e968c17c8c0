// Package command holds what the verbs of kubectl addons share: flags, the cluster and output.
package command

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// Options are the flags and surroundings of every verb.
type Options struct {
	genericiooptions.IOStreams
	Now          time.Time
	ClusterFiles []string

	kube            *genericclioptions.ConfigFlags
	configFile      string
	ignoreInstalled bool
	output          outputFormat
}

// AddFlags gives the root command the shared flags.
func (o *Options) AddFlags(root *cobra.Command) {
	o.kube = genericclioptions.NewConfigFlags(true)
	flags := root.PersistentFlags()
	o.kube.ClusterName = nil // --cluster names a file here; --context chooses a live cluster
	o.kube.AddFlags(flags)
	flags.StringArrayVar(&o.ClusterFiles, "cluster", nil, "Read the cluster from the output of kubectl get -o yaml or -o json in this `file`, and use no kubeconfig. Repeatable.")
	flags.StringVar(&o.configFile, "config", "", "The values, rendered chart or scheduler configuration in this `file` apply if none is installed.")
	flags.BoolVar(&o.ignoreInstalled, "ignore-installed", false, "Assume --config, or the defaults, even if a configuration is installed.")
	cobra.CheckErr(errors.Join(
		root.RegisterFlagCompletionFunc("namespace", o.CompleteNamespaces),
		root.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			kubeconfig, _ := o.kube.ToRawKubeConfigLoader().RawConfig() // nothing to offer if it fails
			return slices.Sorted(maps.Keys(kubeconfig.Contexts)), cobra.ShellCompDirectiveNoFileComp
		})))
}

// Package status implements kubectl addons status, which shows where every add-on is. Start at NewCommand, which prints
// the result of Of in internal/advice/status.
package status

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/advice/status"
	"github.com/addon-scheduler/addon-scheduler/internal/cli/command"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/inventory"
)

// NewCommand returns the status subcommand.
func NewCommand(o *command.Options) *cobra.Command {
	var all, watching bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show where every add-on is, and whether routing and the keeper work",
		Example: "  kubectl addons status -A --watch",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			namespace, err := o.Namespace()
			switch {
			case err != nil:
				return err
			case watching && (len(o.ClusterFiles) > 0 || o.IsConfigFromStdin()):
				return errors.New("--watch follows a live cluster, so it takes no --cluster, and no --config from standard input")
			// A kubeconfig context that sets no namespace yields "default", so that means all unless -n asks for it.
			case all || namespace == v1.NamespaceDefault && o.NamespaceFlag() == "":
				namespace = ""
			}
			if watching {
				o.Memory = inventory.NewMemory(cmd.Context())
			}
			first, err := read(cmd.Context(), o, namespace, o.Now)
			if err != nil {
				return err
			}
			if err := o.PrintReport(first); err != nil || !watching {
				return err
			}
			return watch(cmd.Context(), o, first)
		},
	}
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "Show every namespace. This is the default if the kubeconfig context sets no namespace.")
	cmd.Flags().BoolVarP(&watching, "watch", "w", false, "Keep watching, and print each line that changes.")
	o.AddOutputFlag(cmd)
	return cmd
}

func read(ctx context.Context, o *command.Options, namespace string, now time.Time) (report, error) {
	// Cancelling the context stops the simulated scheduler.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	source, err := o.LoadAllowingNamespaceOnly(ctx)
	if err != nil {
		return report{}, err
	}
	found, err := status.Of(ctx, source, namespace, now)
	return report{Status: found, namespace: namespace}, err
}

// Package plan is kubectl addons plan.
package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/addon-scheduler/addon-scheduler/internal/cli/command"
	"github.com/addon-scheduler/addon-scheduler/internal/cli/taintflag"
	"github.com/addon-scheduler/addon-scheduler/internal/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/plan"
)

type options struct {
	*command.Options
	files, marks, taints []string
}

// NewCommand returns the verb.
func NewCommand(o *command.Options) *cobra.Command {
	p := &options{Options: o}
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show where workloads would go, today and with addon-scheduler",
		Example: `  helm template ingress-nginx ./ingress-nginx | kubectl addons plan -f - -n ingress-nginx --mark-namespace ingress-nginx
  kubectl addons plan --taint 'agentpool=system:CriticalAddonsOnly=true:NoExecute'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return p.run(cmd.Context()) },
	}
	cmd.Flags().StringArrayVarP(&p.files, "filename", "f", nil, "A `file` of workloads, a directory of them, or - for standard input. Repeatable.")
	cmd.Flags().StringSliceVar(&p.marks, "mark-namespace", nil, "Assume that this `namespace` has the add-on label. Repeatable.")
	cmd.Flags().StringArrayVar(&p.taints, "taint", nil, "Assume a taint on the nodes that a label selector matches, as `SELECTOR:KEY[=VALUE]:EFFECT`. Repeatable.")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("mark-namespace", o.CompleteNamespaces))
	o.AddOutputFlag(cmd)
	return cmd
}

func (p *options) run(ctx context.Context) error {
	newTaints, err := p.checkFlags()
	if err != nil {
		return err
	}
	namespace, err := p.Namespace()
	if err != nil {
		return err
	}
	manifests, err := objects.Files{Stdin: p.In, Namespace: namespace, Strict: true, Progress: p.Progress}.Read(p.files)
	if err != nil {
		return err
	}
	if len(p.files) > 0 && len(manifests.Items()) == 0 {
		return errors.New("the -f input holds no objects; did the command that renders it fail?")
	}
	s, err := p.Load(ctx)
	if err != nil {
		return err
	}
	made, err := plan.Make(ctx, s, plan.Request{Manifests: manifests, Taints: newTaints, Marks: p.marks, Progress: p.Progress})
	if err != nil {
		return err
	}
	return p.Deliver(report{made})
}

func (p *options) checkFlags() ([]plan.NewTaint, error) {
	if len(p.files) == 0 && len(p.taints) == 0 {
		return nil, errors.New("nothing to plan: give -f, --taint or both")
	}
	if inputs := slices.Concat(p.files, p.ClusterFiles); slices.Contains(inputs[slices.Index(inputs, "-")+1:], "-") {
		return nil, errors.New("standard input can be read only once")
	}
	for _, name := range p.marks {
		if problems := content.IsDNS1123Label(name); len(problems) > 0 {
			return nil, fmt.Errorf("--mark-namespace %q: %s", name, problems[0])
		}
	}
	var newTaints []plan.NewTaint
	for _, text := range p.taints {
		parsed, err := taintflag.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("--taint %q: %w", text, err)
		}
		newTaints = append(newTaints, plan.NewTaint(parsed))
	}
	return newTaints, nil
}

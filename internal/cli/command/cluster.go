package command

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/inventory"
)

// Namespace returns the value of -n. Without that flag it returns the kubeconfig's namespace, or "default" if the
// cluster is read from files.
func (o *Options) Namespace() (string, error) {
	if len(o.ClusterFiles) > 0 {
		return cmp.Or(*o.kube.Namespace, v1.NamespaceDefault), nil
	}
	namespace, _, err := o.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, explainNoKubeconfig(err)
}

// Client returns a client for the live cluster.
func (o *Options) Client() (kubernetes.Interface, error) {
	// With no kubeconfig, client-go would try localhost:8080, and report only that it is not there.
	kubeconfig, err := o.kube.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, err
	}
	restConfig, err := o.kube.ToRESTConfig()
	namesNoCluster := len(kubeconfig.Clusters) == 0 && *o.kube.APIServer == ""
	if err == nil && namesNoCluster && restConfig.Host == clientcmd.ClusterDefaults.Server {
		err = clientcmd.ErrEmptyConfig
	}
	if err != nil {
		return nil, explainNoKubeconfig(err)
	}
	// Lists are read one page at a time, so the client needs no rate limit.
	restConfig.QPS, restConfig.WarningHandler = -1, rest.NoWarnings{}
	return kubernetes.NewForConfig(restConfig)
}

func explainNoKubeconfig(err error) error {
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster to read: give a kubeconfig, or --cluster FILE with the output of kubectl get nodes,namespaces,pods -A -o yaml")
	}
	return err
}

// Load reads the cluster, live or from the --cluster files.
func (o *Options) Load(ctx context.Context) (*inventory.Inventory, error) { return o.load(ctx, false) }

// LoadAllowingNamespaceOnly is like Load, but reads only one namespace if the account may not read the whole cluster.
func (o *Options) LoadAllowingNamespaceOnly(ctx context.Context) (*inventory.Inventory, error) {
	return o.load(ctx, true)
}

func (o *Options) load(ctx context.Context, allowNamespaceOnly bool) (*inventory.Inventory, error) {
	if err := o.checkStdin(nil); err != nil {
		return nil, err
	}
	request := inventory.Request{AllowNamespaceOnly: allowNamespaceOnly, Files: o.ClusterFiles, Stdin: o.In, ConfigFile: o.configFile, IgnoreInstalled: o.ignoreInstalled, Progress: o.Progress, Memory: o.Memory}
	if len(o.ClusterFiles) == 0 {
		var err error
		if request.Client, err = o.Client(); err != nil {
			return nil, err
		}
		if request.Namespace, err = o.Namespace(); err != nil {
			return nil, err
		}
	}
	return inventory.Load(ctx, request)
}

// checkStdin returns an error if more than one input is "-".
func (o *Options) checkStdin(moreFiles []string) error {
	if inputs := slices.Concat(moreFiles, o.ClusterFiles, []string{o.configFile}); slices.Contains(inputs[slices.Index(inputs, "-")+1:], "-") {
		return errors.New("standard input can be read only once")
	}
	return nil
}

// IsConfigFromStdin reports whether --config is standard input, in which case Load can be called only once.
func (o *Options) IsConfigFromStdin() bool { return o.configFile == "-" }

// IgnoresInstalled reports whether the installed configuration is ignored in favour of --config or the defaults.
func (o *Options) IgnoresInstalled() bool { return o.ignoreInstalled }

// SetPreferConfig makes --config, if it was given, override the installed configuration. It returns IgnoresInstalled.
func (o *Options) SetPreferConfig() bool {
	o.ignoreInstalled = o.ignoreInstalled || o.configFile != ""
	return o.ignoreInstalled
}

// NamespaceFlag returns the value of -n, or "". It is for the subcommands that cover every namespace by default.
func (o *Options) NamespaceFlag() string { return *o.kube.Namespace }

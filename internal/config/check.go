package config

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/profiles"
	"github.com/addon-scheduler/addon-scheduler/pkg/apis/config/v1alpha1"
	"github.com/addon-scheduler/addon-scheduler/pkg/plugins/addonplacement"
)

func checkProfiles(cfg *schedulerconfig.KubeSchedulerConfiguration) field.ErrorList {
	var errs field.ErrorList
	for i, profile := range cfg.Profiles {
		path := field.NewPath("profiles").Index(i)
		args, position := argsOf(profile)
		policy, argsErrs := placement.Compile(args, path.Child("pluginConfig").Index(position).Child("args"))
		errs = slices.Concat(errs, argsErrs, profiles.Check(profile.Plugins, policy != nil && policy.WriteTolerations, path.Child("plugins")))

		enabled := profiles.Enabled(profile.Plugins)
		if !enabled && position >= 0 {
			errs = append(errs, field.Required(path.Child("plugins", "multiPoint", "enabled"), "must list AddonPlacement, or its args have no effect"))
		}
		for j, c := range profile.PluginConfig {
			if spread, ok := c.Args.(*schedulerconfig.PodTopologySpreadArgs); ok && enabled && slices.ContainsFunc(spread.DefaultConstraints, placement.HonoursTaints) {
				errs = append(errs, field.Forbidden(path.Child("pluginConfig").Index(j).Child("args", "defaultConstraints"),
					"nodeTaintsPolicy: Honor would miscount add-ons here; use Ignore, or set it in the pods' own constraints"))
			}
		}
	}
	return errs
}

// CheckLease refuses the default scheduler's Lease, unless this process is the default scheduler.
// Holding it would stop all other scheduling in the cluster.
func CheckLease(cfg *schedulerconfig.KubeSchedulerConfiguration) error {
	lease := cfg.LeaderElection
	if !lease.LeaderElect || lease.ResourceName != configv1.SchedulerDefaultLockObjectName || lease.ResourceNamespace != configv1.SchedulerDefaultLockObjectNamespace ||
		slices.ContainsFunc(cfg.Profiles, func(p schedulerconfig.KubeSchedulerProfile) bool { return p.SchedulerName == v1.DefaultSchedulerName }) {
		return nil
	}
	return field.Invalid(field.NewPath("leaderElection", "resourceName"), lease.ResourceName, "is the default scheduler's Lease; leave it out, or use another name")
}

// Policies compiles the arguments of each profile that enables the plugin, in a checked configuration.
func Policies(cfg *schedulerconfig.KubeSchedulerConfiguration) (policies []*placement.Policy) {
	for _, profile := range cfg.Profiles {
		if profiles.Enabled(profile.Plugins) {
			args, _ := argsOf(profile)
			policy, _ := placement.Compile(args, nil)
			policies = append(policies, policy)
		}
	}
	return policies
}

// Writes reports whether any profile's plugin writes tolerations.
func Writes(cfg *schedulerconfig.KubeSchedulerConfiguration) bool {
	return slices.ContainsFunc(Policies(cfg), func(policy *placement.Policy) bool { return policy.WriteTolerations })
}

func argsOf(profile schedulerconfig.KubeSchedulerProfile) (args runtime.Object, position int) {
	for i, c := range profile.PluginConfig {
		if c.Name == addonplacement.Name {
			return c.Args, i
		}
	}
	return nil, -1
}

// PoolTaints returns the entries of a pool that waive just these taints.
func PoolTaints(taints []v1.Taint) (entries []v1alpha1.Taint) {
	for _, taint := range taints {
		entries = append(entries, v1alpha1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	return entries
}

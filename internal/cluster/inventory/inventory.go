// Package inventory reads a cluster, live or from files, and works out how addon-scheduler is installed in it and
// whether it is working. Start at Load, in load.go.
package inventory

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/kubernetes"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/configfile"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/config"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/settings"
)

// installName is the name that the chart gives its objects.
const installName = config.SchedulerName

// Inventory holds the objects that were read from a cluster, and the addon-scheduler configuration that applies to it.
// Load reads what every command needs, and methods such as ListForAdvice read more on demand.
type Inventory struct {
	request Request
	*objects.Set
	Config *schedulerconfig.KubeSchedulerConfiguration
	// ConfigOrigin says where Config came from.
	ConfigOrigin string
	// ForbiddenResources names the resources that the account may not list, or may list in only one namespace.
	ForbiddenResources []string
	// Policies holds the policy of each profile that enables AddonPlacement. There is at least one.
	Policies []*placement.Policy

	// listResults holds the outcome of the latest list of each resource from a live cluster.
	listResults   map[string]objects.ListResult
	listedQueries []string
	// deployment is addon-scheduler's Deployment, or nil if it was not found.
	deployment *appsv1.Deployment
	settings   settings.Settings
	// givenSettings holds those of Request.ConfigFile, if that file has any and is in use.
	givenSettings *settings.Settings
	installed     configfile.InstalledConfig
	// assumedRouting is the routing mode of Request.ConfigFile or of the chart's defaults. It is empty if Config is the
	// installed one, or if the file sets no mode.
	assumedRouting placement.Routing
	rescueDisabled bool
	// memory is Request.Memory, or else one that has no Mirror and serves this Inventory alone.
	memory *Memory
}

// Deployment returns addon-scheduler's Deployment, or nil if it was not found.
func (s *Inventory) Deployment() *appsv1.Deployment { return s.deployment }

// Progress passes a description of the current step to Request.Progress.
func (s *Inventory) Progress(text string) { s.request.Progress(text) }

// IsLive reports whether the cluster was read from its API server.
func (s *Inventory) IsLive() bool { return s.request.Client != nil }

// Client returns the cluster's API client, or nil if the cluster was read from files.
func (s *Inventory) Client() kubernetes.Interface { return s.request.Client }

// IsFullyListed reports whether the cluster is live and listing the resource was not forbidden, so that an object that
// was not found does not exist. It is also true of a resource that has not been listed yet.
func (s *Inventory) IsFullyListed(resource string) bool {
	return s.request.Client != nil && s.listResults[resource] != objects.Forbidden
}

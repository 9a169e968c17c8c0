package inventory

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/configfile"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/objects"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/words"
	"github.com/addon-scheduler/addon-scheduler/internal/move"
	"github.com/addon-scheduler/addon-scheduler/internal/placement/autoscaling"
	"github.com/addon-scheduler/addon-scheduler/internal/settings"
)

// Request says which cluster to read, and which configuration to assume.
type Request struct {
	// Client is the client of a live cluster. If it is nil, Files are read instead.
	Client kubernetes.Interface
	// Namespace is the namespace to read if the account may not list across all namespaces.
	Namespace string
	// AllowNamespaceOnly lets Load succeed even if the account may not list nodes. See Inventory.IsNamespaceOnly.
	AllowNamespaceOnly bool
	Files              []string
	Stdin              io.Reader
	// ConfigFile is the configuration to assume if none is installed, or if IgnoreInstalled is set. If it is empty, the
	// chart's defaults are assumed.
	ConfigFile      string
	IgnoreInstalled bool
	Progress        func(text string)
	// Memory, if it is set, holds what earlier calls of Load have learnt about the live cluster.
	Memory *Memory
}

// Load reads the cluster, and the configuration that applies to it.
func Load(ctx context.Context, request Request) (*Inventory, error) {
	s := &Inventory{request: request, Set: &objects.Set{}, listResults: map[string]objects.ListResult{}, memory: cmp.Or(request.Memory, &Memory{})}
	if err := s.loadObjects(ctx); err != nil {
		return nil, err
	}
	s.deployment = configfile.FindDeployment(s.Set)
	s.settings = settings.Of(s.deployment)
	return s, s.loadConfig()
}

func (s *Inventory) loadFiles() (err error) {
	if s.Set, err = (objects.Files{Stdin: s.request.Stdin, Namespace: v1.NamespaceDefault, Progress: s.request.Progress}).Read(s.request.Files); err != nil {
		return err
	}
	if len(s.KnownNodes()) == 0 {
		return errors.New("the --cluster files hold no Node; write them with kubectl get nodes,namespaces,pods -A -o yaml")
	}
	if len(objects.All[*v1.Pod](s.Set)) == 0 {
		s.Notes = append(s.Notes, "The --cluster files hold no pods, so the load on the nodes is unknown and taken as none.")
	}
	if len(objects.All[*v1.Namespace](s.Set)) == 0 {
		s.Notes = append(s.Notes, "The --cluster files hold no namespaces, so their marks are unknown. Add the output of kubectl get namespaces -o yaml.")
	}
	return nil
}

const impactWithoutPods = "pods and the load on nodes are missing"

func (s *Inventory) loadLive(ctx context.Context) error {
	namespace := s.request.Namespace
	core, storage, named := s.request.Client.CoreV1().RESTClient(), s.request.Client.StorageV1().RESTClient(), "metadata.name="+installName
	const volumes = "where volumes can attach may be wrong"
	nodes := objects.Query{Client: core, Resource: "nodes"}
	if s.request.AllowNamespaceOnly {
		nodes.ImpactIfForbidden = "nothing is simulated"
	}
	err := s.list(ctx, nodes,
		objects.Query{Client: core, Resource: "namespaces", ImpactIfForbidden: "their marks are unknown"},
		objects.Query{Client: core, Resource: "pods", FieldSelector: "status.phase!=Succeeded,status.phase!=Failed", FallbackNamespace: namespace, ImpactIfForbidden: impactWithoutPods},
		objects.Query{Client: core, Resource: "limitranges", FallbackNamespace: namespace, ImpactIfForbidden: "default requests are missing"},
		objects.Query{Client: s.request.Client.SchedulingV1().RESTClient(), Resource: "priorityclasses", ImpactIfForbidden: "which pods are routed may be wrong"},
		objects.Query{Client: s.request.Client.NodeV1().RESTClient(), Resource: "runtimeclasses", ImpactIfForbidden: "the nodes that they select are unknown"},
		objects.Query{Client: core, Resource: "persistentvolumeclaims", FallbackNamespace: namespace, ImpactIfForbidden: volumes},
		objects.Query{Client: core, Resource: "persistentvolumes", ImpactIfForbidden: volumes},
		objects.Query{Client: storage, Resource: "storageclasses", ImpactIfForbidden: volumes},
		objects.Query{Client: storage, Resource: "csinodes", ImpactIfForbidden: volumes},
		objects.Query{Client: storage, Resource: "csidrivers", ImpactIfForbidden: volumes},
		objects.Query{Client: storage, Resource: "csistoragecapacities", ImpactIfForbidden: volumes},
		objects.Query{Client: s.request.Client.AppsV1().RESTClient(), Resource: "deployments", FieldSelector: named, FallbackNamespace: installName, ImpactIfForbidden: "an installed addon-scheduler may be missed"},
		objects.Query{Client: core, Resource: "configmaps", FieldSelector: named, FallbackNamespace: installName, ImpactIfForbidden: "the installed configuration may be missed"},
	)
	if err != nil {
		return err
	}
	if s.IsNamespaceOnly() {
		return s.loadOwnNamespace(ctx)
	}
	return s.ListNodePools(ctx, core)
}

// list runs the queries against the live cluster. It skips any whose resource and field selector were listed before.
func (s *Inventory) list(ctx context.Context, queries ...objects.Query) (err error) {
	for _, query := range queries {
		asked := query.Resource + "?" + query.FieldSelector
		if slices.Contains(s.listedQueries, asked) {
			continue
		}
		s.listedQueries, query.Mirror = append(s.listedQueries, asked), s.memory.Mirror
		if s.listResults[query.Resource], err = s.List(ctx, query, s.request.Progress); err != nil {
			return err
		}
		if s.listResults[query.Resource] == objects.Forbidden {
			s.ForbiddenResources = words.AppendUnique(s.ForbiddenResources, query.Resource)
		}
	}
	return nil
}

// ListForMoves reads what is needed to move pods: all that ListForAdvice reads, the HorizontalPodAutoscalers, the
// disruption budgets and the history of moves.
func (s *Inventory) ListForMoves(ctx context.Context) error {
	if err := s.ListForAdvice(ctx); err != nil || !s.IsLive() {
		return err
	}
	return s.listLimitsOnMoves(ctx)
}

// ListForRehearsal reads what ListForMoves and ListDependencies do, but makes no dry run.
func (s *Inventory) ListForRehearsal(ctx context.Context) error {
	if !s.IsLive() {
		return nil
	}
	if err := s.ListWorkloads(ctx); err != nil {
		return err
	}
	return errors.Join(s.list(ctx, s.leaseQuery()), s.listLimitsOnMoves(ctx), s.ListDependencies(ctx))
}

// ListDependencies reads the webhook configurations, the APIServices, the Services, and the parameters of any
// cluster-proportional-autoscaler from a live cluster. List the workloads first.
func (s *Inventory) ListDependencies(ctx context.Context) error {
	const asked, impact = "apiservices?", "what depends on a webhook is unknown"
	if !s.IsLive() || s.IsNamespaceOnly() || slices.Contains(s.listedQueries, asked) {
		return nil
	}
	s.listedQueries = append(s.listedQueries, asked)
	s.readProportionalConfigs(ctx)
	core, admission := s.request.Client.CoreV1().RESTClient(), s.request.Client.AdmissionregistrationV1().RESTClient()
	return errors.Join(s.ListAPIServices(ctx, core), s.list(ctx,
		objects.Query{Client: admission, Resource: webhooksResource, ImpactIfForbidden: impact},
		objects.Query{Client: admission, Resource: "validatingwebhookconfigurations", ImpactIfForbidden: impact},
		objects.Query{Client: core, Resource: "services", ImpactIfForbidden: impact}))
}

func (s *Inventory) listLimitsOnMoves(ctx context.Context) error {
	if err := s.ListHPAs(ctx); err != nil {
		return err
	}
	return s.list(ctx,
		objects.Query{Client: s.request.Client.PolicyV1().RESTClient(), Resource: "poddisruptionbudgets", ImpactIfForbidden: "disruption budgets are not checked"},
		objects.Query{Client: s.request.Client.CoreV1().RESTClient(), Resource: "configmaps", Namespace: s.Config.LeaderElection.ResourceNamespace,
			FieldSelector: "metadata.name=" + move.HistoryName, ImpactIfForbidden: "moves that failed before are unknown"})
}

// History returns the record of earlier moves, from the ConfigMap that ListForMoves reads.
func (s *Inventory) History(now time.Time) (move.History, error) {
	return move.ReadHistory(objects.Get[*v1.ConfigMap](s.Set, s.Config.LeaderElection.ResourceNamespace, move.HistoryName), now)
}

func (s *Inventory) leaseQuery() objects.Query {
	lease := s.Config.LeaderElection
	return objects.Query{Client: s.request.Client.CoordinationV1().RESTClient(), Resource: "leases", Namespace: lease.ResourceNamespace,
		FieldSelector: "metadata.name=" + lease.ResourceName, ImpactIfForbidden: "it is unknown whether addon-scheduler has a leader"}
}

// ListForAdvice reads the workloads and addon-scheduler's Lease from a live cluster, and tests with dry runs whether
// pods are routed.
func (s *Inventory) ListForAdvice(ctx context.Context) error {
	if !s.IsLive() {
		return nil
	}
	if err := s.ListWorkloads(ctx); err != nil {
		return err
	}
	s.probeRouting(ctx)
	return s.list(ctx, s.leaseQuery())
}

// ListFailures reads the failed pods, the Warning Events, and cluster-autoscaler's status and NotTriggerScaleUp Events
// from a live cluster.
func (s *Inventory) ListFailures(ctx context.Context) error {
	if !s.IsLive() {
		return nil
	}
	s.ReadClusterAutoscalerStatus(ctx)
	core, namespace := s.request.Client.CoreV1().RESTClient(), s.request.Namespace
	return s.list(ctx,
		objects.Query{Client: core, Resource: "pods", FieldSelector: "status.phase=Failed", FallbackNamespace: namespace, ImpactIfForbidden: impactWithoutPods},
		objects.Query{Client: core, Resource: "events", FieldSelector: "type=" + v1.EventTypeWarning, FallbackNamespace: namespace, ImpactIfForbidden: "refusals by the API server may be missed"},
		objects.Query{Client: core, Resource: "events", FieldSelector: "reason=" + autoscaling.ReasonNotTriggerScaleUp, FallbackNamespace: namespace, ImpactIfForbidden: "refusals by the API server may be missed"})
}

// loadObjects reads the files, or the live cluster if the request has a client.
func (s *Inventory) loadObjects(ctx context.Context) error {
	if s.request.Client == nil {
		return s.loadFiles()
	}
	if err := s.loadLive(ctx); err != nil {
		return err
	}
	return s.listRouting(ctx)
}

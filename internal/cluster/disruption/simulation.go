package disruption

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	policyv1 "k8s.io/api/policy/v1"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/addon-scheduler/addon-scheduler/internal/cluster/inventory"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/simulate"
	"github.com/addon-scheduler/addon-scheduler/internal/move"
	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/internal/settings"
	"github.com/addon-scheduler/addon-scheduler/internal/workload"
)

// maxPodsToScore is the number of pods above which the scheduler no longer scores every node for each of them.
const maxPodsToScore = 1000

// Config says which cluster to disrupt.
type Config struct {
	Source  *inventory.Inventory
	Cluster *simulate.Cluster
	// Snapshot supplies what package move needs, apart from the pods, nodes and budgets, which a play changes.
	Snapshot move.Snapshot
	// Nodes may be disrupted, and Pods holds the pods to follow. Any others stay as they are, and only take up room.
	Nodes []*v1.Node
	Pods  []Running
	// IsInstalled says that addon-scheduler takes part in placing add-ons.
	IsInstalled bool
	// UnheldNamespaces names the namespaces whose evictions are known not to reach the keeper.
	UnheldNamespaces []string
	// IsLiftedInTime, if it is set, reports whether an operator will lift a budget once the pod has to go.
	IsLiftedInTime func(*policyv1.PodDisruptionBudget, *v1.Pod) bool
	// Schedule, if it is set, places every pod in place of the Cluster's schedulers.
	Schedule func(context.Context, *v1.Pod) (simulate.Outcome, error)
}

// Running is a pod, and the node on which the simulated cluster holds it.
type Running struct {
	Pod  *v1.Pod
	Node string
}

// AsBound returns those of the pods that are active, each with the node that its spec names.
func AsBound(pods []*v1.Pod) (running []Running) {
	for _, pod := range pods {
		if workload.IsActive(pod) {
			running = append(running, Running{pod, pod.Spec.NodeName})
		}
	}
	return running
}

// Simulation is a cluster that events can be played on. It is not safe for concurrent use.
type Simulation struct {
	Config
	// LiftedBudgets counts those for which IsLiftedInTime holds.
	LiftedBudgets int

	owners    inventory.Workloads
	defaulter *simulate.Defaulter

	// nodes holds every node that has ever been added, and nodesByName those that exist now.
	nodes       []*node
	nodesByName map[string]*node
	// zones and kinds give each zone and each kind of node an index.
	zones map[string]int
	kinds map[nodeKind]int
	// apps holds the workloads in the order in which their pods were read.
	apps         []*app
	appsByRef    map[workload.Ref]*app
	appsIn       map[string][]*app
	appsByLabel  workload.Index[*app]
	dependencies []*Dependency
	relateOnce   sync.Once
	// suitableNodes caches which nodes the pods of each template could use. Its keys come from suitabilityKey.
	suitableNodes map[string]*[]bool
	// lowestPriority is that of the least important pod. A pod must be above it to preempt another.
	lowestPriority int64
	// serial makes the names of new pods and nodes unique.
	serial int
}

// New returns a Simulation of the cluster as it is.
func New(config Config) *Simulation {
	s := &Simulation{
		Config: config, owners: config.Source.Workloads(), defaulter: simulate.NewDefaulter(config.Source.Set),
		nodesByName: map[string]*node{}, zones: map[string]int{}, kinds: map[nodeKind]int{}, appsByRef: map[workload.Ref]*app{}, appsIn: map[string][]*app{},
		suitableNodes: map[string]*[]bool{}, lowestPriority: math.MaxInt32,
	}
	for _, object := range config.Nodes {
		n := s.newNode(object)
		n.requested, s.nodesByName[n.Name] = config.Cluster.Requested(n.Name), n
	}
	for _, running := range config.Pods {
		s.follow(running)
		s.lowestPriority = min(s.lowestPriority, int64(corehelpers.PodPriority(running.Pod)))
	}
	s.findBudgets()
	s.findDependencies()
	return s
}

// IsLarge reports whether the cluster has too many pods for the scheduler to score every node for each.
func (s *Simulation) IsLarge() bool { return len(s.Pods) > maxPodsToScore }

// Options say under which conditions an event is played.
type Options struct {
	Keeper settings.Keeper
	// KeeperIsNew says that the keeper has yet to act. It then brings add-ons home before the event.
	KeeperIsNew bool
	// AssumesRoom gives every new pod a node of its own, and asks no scheduler. That is quick, and leaves only the harm
	// that more room would not mend.
	AssumesRoom bool
	// IsPlayedOnce skips the variants, in which the scheduler makes other choices among equal nodes.
	IsPlayedOnce bool
	Changes
}

// Event is a list of disruptions. Each is played by itself, on the cluster as it was before any.
type Event []func(*play)

// play is one playing of an event.
type play struct {
	*Simulation
	Options
	ctx    context.Context
	result *Result
	// undo holds the functions that reverse the play's changes, in the order in which those were made.
	undo []func()
	// err is the first error of the simulated scheduler or of the context. No pod is placed after it.
	err error
	// shuffle, unless it is nil, changes the order in which pods are evicted and placed.
	shuffle *rand.Rand
	// unlucky, unless it is nil, is the workload whose pods are placed after all others.
	unlucky *app
	// decisions counts how often the scheduler has been asked about a pod, and isCrowded says that one has found no free node.
	decisions int
	isCrowded bool

	// waiting holds the pods that have no node, and starting those that have one and are not yet Ready.
	waiting, starting []*pod
	// terminating holds the preempted pods that take up room until the other waiting pods have had their turn.
	terminating map[*node][]*pod
	// firstToPreemptOn is the index of the node at which the next search for victims begins. The scheduler begins at a
	// random one, so victims come from the whole cluster.
	firstToPreemptOn int
	// mostRoom holds the most room on each set of suitable nodes on which a waiting pod has just found too little. It
	// spares the other waiting pods their search.
	mostRoom map[*[]bool]placement.Resources
	// lostZone is the zone in which no node can be added, and spotIsGone says that no spot node can be.
	lostZone   string
	spotIsGone bool
}

// run makes the changes that the options assume, and then plays each of the event's disruptions.
func (p *play) run(event Event) *Result {
	defer p.rollBackTo(0)
	p.result = newResult()
	p.prepare()
	// Preparing restarts pods, but is no part of the event.
	total := newResult()
	for ref := range p.result.Fates {
		total.Fates[ref] = &Fate{Harm: Harm{Outcome: Up}, Timeline: map[int]Outcome{}, Pools: p.appsByRef[ref].pools()}
	}
	// A pod that the changes leave without a node is not placed later, like one that is Pending now.
	p.result = total
	p.noteWhoStillWaits()
	prepared := len(p.undo)
	for _, disrupt := range event {
		p.result, p.waiting, p.lostZone, p.spotIsGone = newResult(), nil, "", false
		p.result.Steps, p.firstToPreemptOn = total.Steps, 0
		disrupt(p)
		p.finish()
		total.Steps = p.result.Steps
		total.mergeWorst(p.result)
		p.rollBackTo(prepared)
	}
	return total
}

// beginStep begins a column of the timeline. A workload that still lacks a pod suffers in that step too.
func (p *play) beginStep(description string) {
	p.result.Steps = append(p.result.Steps, description)
	if !p.AssumesRoom {
		p.Source.Progress("Playing step " + strconv.Itoa(len(p.result.Steps)) + ": " + description)
	}
	for _, pod := range p.waiting {
		p.noteShortfall(pod.app, Harm{})
	}
}

func (p *play) step() int { return max(0, len(p.result.Steps)-1) }

// finish lets the keeper tidy up, and records what has not come back.
func (p *play) finish() {
	p.settle()
	p.noteWhoStillWaits()
	if p.Keeper.Automatic && !p.AssumesRoom {
		p.bringHome(p.touchedApps())
	}
	for ref, fate := range p.result.Fates {
		fate.Pools = p.appsByRef[ref].pools()
	}
	p.concludeOutages()
}

func (p *play) noteWhoStillWaits() {
	for _, pod := range p.waiting {
		if p.result.OutcomeOf(pod.app.ref).Compare(Pending) < 0 {
			p.harm(pod.app, p.whyItWaits(pod))
		}
	}
}

func (p *play) touchedApps() (apps []*app) {
	for ref := range p.result.Fates {
		apps = append(apps, p.appsByRef[ref])
	}
	slices.SortFunc(apps, func(a, b *app) int { return a.index - b.index })
	return apps
}

func (p *play) onUndo(undo func()) { p.undo = append(p.undo, undo) }

func (p *play) rollBackTo(length int) {
	for _, undo := range slices.Backward(p.undo[length:]) {
		undo()
	}
	p.undo = p.undo[:length]
}

func (p *play) check(err error) {
	if p.err == nil {
		p.err = err
	}
}

// ruleFor returns the rule by which addon-scheduler places the pod, or nil.
func (s *Simulation) ruleFor(pod *v1.Pod) *placement.Rule {
	if !s.IsInstalled {
		return nil
	}
	return s.Cluster.RuleFor(pod)
}

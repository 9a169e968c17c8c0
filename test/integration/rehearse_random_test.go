package integration

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/addon-scheduler/addon-scheduler/internal/advice/rehearse"
	"github.com/addon-scheduler/addon-scheduler/internal/cluster/disruption"
	"github.com/addon-scheduler/addon-scheduler/internal/lists"
	"github.com/addon-scheduler/addon-scheduler/test/fixture"
	"github.com/addon-scheduler/addon-scheduler/test/harness"
	"github.com/addon-scheduler/addon-scheduler/test/popular"
)

var (
	firstRehearsal = flag.Int("first-rehearsal", 0, "The seed of the first random cluster that a rehearsal is checked on.")
	rehearsals     = flag.Int("rehearsals", 3, "How many random clusters each kind of rehearsal is checked on, at once.")
)

const (
	// nodeGroupLabel is one from which no provider is recognised, so that the rehearsal plays kubectl drain.
	nodeGroupLabel = "kops.k8s.io/instancegroup"
	// seedLabel keeps the pods of each random cluster on its own nodes, so that one control plane serves many.
	seedLabel = "example.com/seed"
)

// randomCluster is a system pool, a user pool, and workloads of the kinds that popular charts have.
type randomCluster struct {
	*harness.Env
	random *rand.Rand
	seed   string
	// pools holds the nodes of each pool, in the order in which an upgrade takes them.
	pools map[string][]fixture.NodeBuilder
	// running holds the stand-ins for the kubelets, by namespace.
	running  map[string]*harness.Running
	replicas map[appName]int
	// deadNode names a node whose pods will not change any more.
	deadNode string
}

type appName struct{ namespace, name string }

// onRandomClusters runs the test on the cluster of each seed, all at once.
func onRandomClusters(t *testing.T, in *harness.Installation, test func(*randomCluster)) {
	var all sync.WaitGroup
	for seed := *firstRehearsal; seed < *firstRehearsal+*rehearsals; seed++ {
		all.Go(func() {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				test(&randomCluster{
					Env: &harness.Env{TB: t, Cluster: in.Cluster}, random: rand.New(rand.NewPCG(uint64(seed), 0)), seed: fmt.Sprint(seed),
					pools: map[string][]fixture.NodeBuilder{}, running: map[string]*harness.Running{}, replicas: map[appName]int{},
				})
			})
		})
	}
	all.Wait()
	in.WantNoDenials()
}

func (c *randomCluster) zone(i int) string { return c.seed + "-" + string(rune('a'+i)) }

func (c *randomCluster) addNodes() {
	system := func(name string) fixture.NodeBuilder { return fixture.Regular(name).Taint(fixture.SystemTaint) }
	for _, pool := range []struct {
		name  string
		build func(string) fixture.NodeBuilder
	}{{"sys" + c.seed, system}, {"user" + c.seed, fixture.Regular}} {
		count, cpu := 2+c.random.IntN(2), fmt.Sprint(2+c.random.IntN(3))
		for i := range count {
			node := pool.build(fmt.Sprint(pool.name, "-", i)).CPU(cpu).Zone(c.zone(i*2/count)).Label(nodeGroupLabel, pool.name).Label(seedLabel, c.seed)
			c.pools[pool.name] = append(c.pools[pool.name], node)
			c.Add(node.DeepCopy())
		}
	}
}

// addWorkloads adds a DaemonSet, and then one workload after another. It keeps those that fit. edit may change each pod
// template.
func (c *randomCluster) addWorkloads(edit func(ns, name string, w popular.Workload, spec *v1.PodSpec)) {
	var kinds []popular.Workload
	for _, chart := range popular.Charts() {
		kinds = append(kinds, chart.Workloads...)
	}
	marked, plain := c.MarkedNamespace(), c.Namespace()
	for _, ns := range []string{marked, plain} {
		c.running[ns] = c.RunPods(ns)
	}
	c.Add(fixture.Pod(plain, "agent").CPU("200m").Tolerate("").Select(seedLabel, c.seed).DaemonSet())
	for i := range 12 {
		w, ns, name := kinds[c.random.IntN(len(kinds))], []string{marked, marked, plain}[i%3], fmt.Sprint("app-", i)
		w.Claim, w.Replicas = false, []int32{1, 1, 2, 3}[c.random.IntN(4)]
		w.CPU.SetMilli([]int64{100, 200, 300, 700}[c.random.IntN(4)])
		// A large critical pod often has to preempt others when its node goes.
		if c.random.IntN(4) == 0 {
			w.PriorityClass = "system-cluster-critical"
			w.CPU.SetMilli(900)
		}
		pod := fixture.Pod(ns, name)
		if draw := c.random.IntN(12); draw < 5 {
			w.Budget = &[]*policyv1.PodDisruptionBudget{pod.Budget(1), pod.Budget(1), pod.OneAtATime(), pod.OneAtATime(), pod.NoDisruption()}[draw].Spec
		}
		objects := w.Objects(ns, name)
		spec := templateOf(objects[0])
		spec.NodeSelector = map[string]string{seedLabel: c.seed}
		edit(ns, name, w, spec)
		c.Add(objects...)
		c.replicas[appName{ns, name}] = int(w.Replicas)
		c.settle()
		c.dropWhatIsPending()
	}
	c.Eventually(c.budgetsAreCounted)
	for _, running := range c.running {
		// A drainer asks for all its evictions before the first successor is Ready.
		running.StartUp.Store(int64(3 * time.Second))
		running.Watch()
	}
}

func (c *randomCluster) dropWhatIsPending() {
	for app := range c.replicas {
		if c.readyPods(app) < c.replicas[app] {
			_, err := c.Shell(fmt.Sprintf("kubectl delete deployments,statefulsets,pdb -n %s --field-selector metadata.name=%s && kubectl delete replicasets,pods --wait=false -n %[1]s -l app=%[2]s", app.namespace, app.name))
			c.Must(err)
			delete(c.replicas, app)
			c.settle()
		}
	}
}

func (c *randomCluster) readyPods(app appName) int {
	return len(lists.Filter(c.Pods(app.namespace, app.name), func(pod v1.Pod) bool { return podutil.IsPodReady(&pod) && pod.DeletionTimestamp == nil }))
}

// settle waits until each workload has all its pods Ready, or has lacked one for so long that it is not going to come.
func (c *randomCluster) settle() {
	c.Helper()
	// An add-on waits 15 seconds before it is rescued, and the scheduler may then back off for ten more.
	const patience = 27 * time.Second
	lastBusy := time.Now()
	c.Eventually(func() error {
		ready, isStuck := map[appName]int{}, map[appName]bool{}
		for ns := range c.running {
			for _, pod := range c.Pods(ns, "") {
				where := harness.Where(&pod)
				switch {
				case where == unschedulable || where == c.deadNode:
					isStuck[appOf(pod)] = true
				case pod.DeletionTimestamp != nil:
					// No kubelet is there to stop a pod that has been preempted.
					return cmp.Or(c.Client.CoreV1().Pods(ns).Delete(c.Context(), pod.Name, *metav1.NewDeleteOptions(0)), errors.New(pod.Name+" was terminating"))
				case podutil.IsPodReady(&pod) && !harness.Detached(pod):
					ready[appOf(pod)]++
				default:
					lastBusy = time.Now()
					return fmt.Errorf("%s/%s is on %s, and not Ready", ns, pod.Name, where)
				}
			}
		}
		for app, replicas := range c.replicas {
			if ready[app] != replicas && (!isStuck[app] || time.Since(lastBusy) < patience) {
				return fmt.Errorf("%s has %d of %d pods Ready", app, ready[app], replicas)
			}
		}
		return nil
	})
}

func (c *randomCluster) budgets() (all []policyv1.PodDisruptionBudget) {
	for ns := range c.running {
		budgets, err := c.Client.PolicyV1().PodDisruptionBudgets(ns).List(c.Context(), metav1.ListOptions{})
		c.Must(err)
		all = append(all, budgets.Items...)
	}
	return all
}

func (c *randomCluster) budgetsAreCounted() error {
	for _, budget := range c.budgets() {
		if int(budget.Status.CurrentHealthy) != c.replicas[appName{budget.Namespace, budget.Name}] {
			return fmt.Errorf("budget %s counts %d Ready pods", budget.Name, budget.Status.CurrentHealthy)
		}
	}
	return nil
}

// rehearse returns what kubectl addons rehearse foresees for each of the cluster's workloads.
func (c *randomCluster) rehearse(args ...string) map[appName]rehearse.Workload {
	var report rehearse.Report
	output := addons(c.Env, append([]string{"rehearse", "-o=json"}, args...)...)
	if err := json.Unmarshal([]byte(output), &report); err != nil {
		c.Fatalf("%v:\n%s", err, output)
	}
	foreseen := map[appName]rehearse.Workload{}
	for _, w := range report.Workloads {
		if app := (appName{w.Namespace, w.Name}); c.replicas[app] > 0 {
			foreseen[app] = w
		}
	}
	return foreseen
}

// wantAsForeseen compares each workload's outcome with the rehearsal's. Where the scheduler's choice among equal nodes
// decides, it may be as good as the rehearsal's best.
func (c *randomCluster) wantAsForeseen(foreseen map[appName]rehearse.Workload, blocked map[appName]bool) {
	var summary []string
	for app, replicas := range c.replicas {
		outcome, fewest := disruption.Up, c.running[app.namespace].Fewest(app.name)
		switch {
		case blocked[app]:
			outcome = disruption.Blocks
		case c.readyPods(app) < replicas:
			outcome = disruption.Pending
		case fewest == 0:
			outcome = disruption.Down
		case fewest < replicas:
			outcome = disruption.Short
		}
		w := foreseen[app]
		isBetweenTheTwo := w.AtBest != "" && outcome.Compare(w.AtBest) >= 0 && outcome.Compare(w.Outcome) < 0
		switch {
		case outcome == w.Outcome:
			summary = append(summary, string(outcome))
		case isBetweenTheTwo:
			summary = append(summary, "better")
		default:
			c.Errorf("%s/%s/%s with %d replicas was %s, and the rehearsal said %q (at best %q): %s", app.namespace, w.Kind, app.name, replicas, outcome, w.Outcome, w.AtBest, w.Why)
		}
	}
	if c.Failed() {
		for ns := range c.running {
			events, _ := c.Shell("kubectl events -n " + ns + " | grep -E 'Scheduled|Preempt|Mov|FailedScheduling'") // It is only for the log.
			c.Log(events)
		}
		// Too many clusters at once can keep the eviction webhook from answering in time.
		unanswered, _ := c.Shell("kubectl get --raw /metrics | grep ^apiserver_admission_webhook_fail_open_count")
		c.Log(unanswered)
	}
	slices.Sort(summary)
	c.Log("As foreseen:", strings.Join(summary, " "))
}

func templateOf(workload runtime.Object) *v1.PodSpec {
	if set, isStatefulSet := workload.(*appsv1.StatefulSet); isStatefulSet {
		return &set.Spec.Template.Spec
	}
	return &workload.(*appsv1.Deployment).Spec.Template.Spec
}

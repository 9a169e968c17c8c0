package rehearse_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"github.com/addon-scheduler/addon-scheduler/internal/advice/rehearse"
	"github.com/addon-scheduler/addon-scheduler/test/clitest"
	"github.com/addon-scheduler/addon-scheduler/test/fixture"
	"github.com/addon-scheduler/addon-scheduler/test/harness"
)

type list = []runtime.Object

func app(name string) fixture.PodBuilder { return fixture.Pod("apps", name) }

func withSidecar(r *fixture.Running) {
	for _, pod := range r.Pods {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "proxy"})
	}
}

// started returns a workload with one pod of 1 CPU on node two, which started so many hours ago.
func started(name string, hoursAgo time.Duration) list {
	return app(name).CPU("1").RunningOn("two").Edit(func(r *fixture.Running) {
		r.Pods[0].Status.StartTime = new(metav1.NewTime(time.Now().Truncate(time.Hour).Add(-hoursAgo * time.Hour)))
	}).With()
}

// run rehearses on a complete dump. The budget that it adds covers no pod, and only shows that budgets were saved.
func run(t *testing.T, cluster list, stdin string, args ...string) clitest.Result {
	t.Helper()
	file := clitest.File(t, append(slices.Clip(cluster), app("nothing").OneAtATime())...)
	if stdin != "" {
		args = append(args, "--cluster=-")
	}
	return clitest.Run(t, stdin, slices.Concat([]string{"rehearse", "--cluster", file}, args)...)
}

// outcomesOf describes each workload as NAME:OUTCOME, and adds +data if it loses any.
func outcomesOf(report rehearse.Report) string {
	var all []string
	for _, w := range report.Workloads {
		text := fmt.Sprint(w.Name, ":", w.Outcome)
		if w.LosesData {
			text += "+data"
		}
		all = append(all, text)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestEvents(t *testing.T) {
	one, two, far := fixture.Regular("one").Zone("a"), fixture.Regular("two").Zone("a"), fixture.Regular("far").Zone("b")
	pair := list{one, two}
	inGroup := func(key string, names ...string) (nodes list) {
		for _, name := range names {
			nodes = append(nodes, fixture.Regular(name).Zone("a").Label(key, "main"))
		}
		return nodes
	}
	const aks, eks, gke = "kubernetes.azure.com/agentpool", "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool"
	claim, volume := fixture.BoundVolume("apps", "data", v1.LabelTopologyZone, "b")
	policy, injector, metrics := fixture.Pod("policy", "policy"), fixture.Pod("mesh", "injector"), fixture.Pod("metrics", "metrics")
	const apiService = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io}, spec: {service: {namespace: metrics, name: metrics}}}`
	const nodePool = `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: main}}`
	keeping := "--config=" + harness.File(t, "rehome: {automatic: true, beforeEviction: true, afterNodeLoss: true}")
	large, dns := app("large").CPU("3"), app("dns").CPU("3").Priority("system-cluster-critical")
	team := func(name string) fixture.PodBuilder { return app(name).Label("team", "shop") }
	shared, empty := team("team").OneAtATime(), app("app").Budget(0)
	shared.Spec.Selector.MatchLabels, empty.Spec.MinAvailable = map[string]string{"team": "shop"}, nil
	job := func(node string) fixture.PodBuilder {
		return app("job-"+node).Label("app", "job").OwnedBy("Job", "job").On(node).Ready()
	}
	etcd := fixture.Pod("kube-system", "etcd-one").Label("component", "etcd").Annotate(v1.MirrorPodAnnotationKey, "x").On("one").Ready()
	spot := fixture.Regular("spot").Label("karpenter.sh/nodepool", "main").Label("karpenter.sh/capacity-type", "spot")
	const eitherKind = `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: main}, spec: {template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}]}}}}`
	dns.Spec.Priority = new(scheduling.SystemCriticalPriority)

	for name, tc := range map[string]struct {
		cluster         list
		stdin, outcomes string
		args            []string
		code            int
		want            []string
	}{
		"a drain takes a single replica down, and leaves a pair short": {
			cluster: slices.Concat(pair, app("single").Settled("one"), app("pair").Settled("one", "two"), app("elsewhere").Settled("two")), args: []string{"drain", "one"},
			outcomes: "elsewhere:up pair:short single:down", want: []string{"A drain of one would take 1 workload down.", "kubectl scale deployment/single -n apps --replicas=2"},
		},
		"replicas on one node go down together unless they have a budget": {
			cluster: slices.Concat(pair, app("bare").Settled("one", "one"), app("guarded").Settled("one", "one"), list{app("guarded").OneAtATime()}), args: []string{"drain", "one"},
			outcomes: "bare:down guarded:short", want: []string{"kubectl create poddisruptionbudget bare -n apps --selector=app=bare --max-unavailable=1"},
		},
		"a budget that allows no eviction blocks": {
			cluster: slices.Concat(pair, app("app").Settled("one"), list{app("app").Budget(1)}), args: []string{"drain", "one"},
			outcomes: "app:blocks", code: clitest.Findings, want: []string{"would be blocked by 1 workload", "kubectl patch poddisruptionbudget app"},
		},
		"the keeper keeps a marked add-on up, and today is shown beside that": {
			cluster: slices.Concat(pair, app("app").RunningOn("one").With(app("app").Budget(1))), args: []string{"drain", "one", keeping, "--mark-namespace=apps"},
			outcomes: "app:up", want: []string{"would take nothing down", "Today it would be blocked by 1 workload"},
		},
		"with nothing installed, the values of init are shown beside today": {
			cluster: slices.Concat(pair, fixture.Pod("cert-manager", "app").RunningOn("one").With(fixture.Namespace("cert-manager"))), args: []string{"drain", "one"},
			outcomes: "app:down", want: []string{"With addon-scheduler it would take nothing down", "Install addon-scheduler"},
		},
		"an emptyDir that is not scratch is lost": {
			cluster: slices.Concat(pair, app("db").EmptyDir("data", "/var/lib/db").Settled("one"), app("web").EmptyDir("tmp", "/tmp").Settled("one")), args: []string{"drain", "one"},
			outcomes: "db:down+data web:down", code: clitest.Findings, want: []string{"scratch-volumes=data"},
		},
		"a budget that covers another workload too is not deleted": {
			cluster: slices.Concat(pair, team("api").Settled("one", "two"), team("db").Settled("one", "two"), list{shared, team("api").OneAtATime()}), args: []string{"drain", "one"},
			outcomes: "api:blocks db:short", code: clitest.Findings, want: []string{"kubectl delete poddisruptionbudget api", "!poddisruptionbudget team"},
		},
		"no budget is advised that would cover another workload too": {
			cluster: slices.Concat(pair, app("web").Settled("one", "one"), app("canary").Label("app", "web").Label("track", "canary").Settled("two")), args: []string{"drain", "one"},
			outcomes: "canary:up web:down", want: []string{"!kubectl create"},
		},
		"no budget is advised for a Job": {cluster: append(slices.Clip(pair), job("one"), job("two").On("one")), args: []string{"drain", "one"}, outcomes: "job:down", want: []string{"!kubectl create"}},
		"maxUnavailable cannot count a Job's pods": {
			cluster: append(slices.Clip(pair), job("one"), job("two"), job("one").OneAtATime()), args: []string{"drain", "one"}, outcomes: "job:blocks", code: clitest.Findings,
		},
		"a budget with no limit allows no eviction": {cluster: slices.Concat(pair, app("app").Settled("one", "two"), list{empty}), args: []string{"drain", "one"}, outcomes: "app:blocks", code: clitest.Findings},
		"nothing is replaced once etcd is lost": {
			cluster: slices.Concat(pair, app("app").Settled("one", "two"), list{etcd}), args: []string{"node", "one"}, outcomes: "app:pending etcd-one:pending", code: clitest.Findings, want: []string{"the control plane is lost"},
		},
		"pods that come back to the cordoned node stop while it is upgraded": {
			cluster: slices.Concat(pair, app("app").Tolerate("").Select(v1.LabelHostname, "one").Settled("one", "one"), list{app("app").OneAtATime()}), args: []string{"upgrade"}, outcomes: "app:down",
		},
		"a pod whose node does not exist is no replica": {cluster: slices.Concat(pair, app("app").Settled("one", "gone")), args: []string{"node", "one"}, outcomes: "app:down", want: []string{"only 1 of its 2 replicas is Ready"}},
		"Karpenter falls back from spot to on-demand":   {cluster: append(app("app").Settled("spot"), spot), stdin: eitherKind, args: []string{"spot"}, outcomes: "app:down"},
		"kubectl drain stops at a bare pod":             {cluster: append(slices.Clip(pair), app("bare").On("one").Ready()), args: []string{"drain", "one"}, outcomes: "bare:blocks", code: clitest.Findings},
		"a volume ties a pod to the zone of the drained node": {
			cluster: slices.Concat(list{one, far, claim, volume}, app("db").Claim("data").Settled("far")), args: []string{"drain", "far"},
			outcomes: "db:pending", code: clitest.Findings, want: []string{"that can reach its volume", "Add 1 node like far."},
		},
		"a critical pod preempts another": {
			cluster: slices.Concat(pair, dns.Settled("one"), large.Settled("two")), args: []string{"drain", "one"},
			outcomes: "dns:down large:pending", code: clitest.Findings,
		},
		"a pod with no priority preempts a placeholder": {
			cluster: slices.Concat(pair, large.Settled("one"), placeholder().CPU("3").Settled("two")), args: []string{"drain", "one"},
			outcomes: "large:down placeholder:pending", code: clitest.Findings,
		},
		"a pod is preempted for its host port alone": {
			cluster: slices.Concat(pair, app("dns").Priority("system-cluster-critical").HostPort(53).Settled("one"), app("a-port").HostPort(53).Settled("two"), started("b-young", 1)),
			args:    []string{"drain", "one"}, outcomes: "a-port:pending b-young:up dns:down", code: clitest.Findings,
		},
		"the pod that started last is preempted": {
			cluster: slices.Concat(pair, dns.Settled("one"), started("a-young", 1), started("b-old", 2)), args: []string{"drain", "one"},
			outcomes: "a-young:pending b-old:up dns:down", code: clitest.Findings, want: []string{"it is preempted by apps/deployment/dns, and its new pod fits no node"},
		},
		"a budget spares the pod that started last": {
			cluster: slices.Concat(pair, dns.Settled("one"), started("young", 1), started("old", 2), list{app("young").Budget(1)}), args: []string{"drain", "one"},
			outcomes: "dns:down old:pending young:up", code: clitest.Findings,
		},
		"either of two pods that started together may be preempted": {
			cluster: slices.Concat(pair, dns.Settled("one"), started("this", 1), started("that", 1)), args: []string{"drain", "one"},
			outcomes: "dns:down that:pending this:pending", code: clitest.Findings,
		},
		"a DaemonSet's pod is preempted like any other": {
			cluster: slices.Concat(pair, dns.Settled("one"), list{app("agent-two").CPU("2").OwnedBy("DaemonSet", "agent").On("two").Ready()}), args: []string{"drain", "one"},
			outcomes: "agent:pending dns:down", code: clitest.Findings, want: []string{"its new pod has no room on two"},
		},
		"with no surge node, a pod waits until its node is back": {
			cluster: slices.Concat(pair, large.Settled("one", "two"), app("also").CPU("800m").Settled("one", "two"), list{large.OneAtATime()}), args: []string{"upgrade"},
			outcomes: "also:short large:short",
		},
		"a DaemonSet takes room on the surge node too": {
			cluster: slices.Concat(inGroup(gke, "one"), large.Settled("one"), list{app("agent-one").CPU("2").OwnedBy("DaemonSet", "agent").On("one").Ready()}), args: []string{"upgrade"},
			outcomes: "agent:up large:pending", code: clitest.Findings,
		},
		"AKS does not begin under maxUnavailable: 0, though the keeper is on": {
			cluster: slices.Concat(inGroup(aks, "one", "two"), app("app").RunningOn("one").With(app("app").NoDisruption())), args: []string{"upgrade", keeping, "--mark-namespace=apps"},
			outcomes: "app:blocks", code: clitest.Findings, want: []string{"so AKS does not begin", "AKS adds 1 surge node, empties 1 node at a time and brings them back."},
		},
		"EKS cordons every old node, and adds two for each zone": {
			cluster: slices.Concat(inGroup(eks, "one", "two", "three"), app("app").Settled("one")), args: []string{"upgrade"}, outcomes: "app:down", want: []string{"EKS adds 2 surge nodes", "all old nodes cordoned"},
		},
		"a larger surge drains both replicas at once": {
			cluster: slices.Concat(inGroup(gke, "one", "two"), app("app").Settled("one", "two")), args: []string{"upgrade", "--surge=2"}, outcomes: "app:down",
		},
		"only the named pool is upgraded": {
			cluster: slices.Concat(inGroup(gke, "one"), list{fixture.Regular("other").Label(gke, "other")}, app("app").Settled("one")), args: []string{"upgrade", "--pool=other"}, outcomes: "app:up",
		},
		"Karpenter adds a node for a pod that fits none": {
			cluster: slices.Concat(inGroup("karpenter.sh/nodepool", "one"), app("app").Settled("one")), stdin: nodePool, args: []string{"drain", "one"}, outcomes: "app:down", want: []string{"Karpenter adds a node"},
		},
		"a StatefulSet waits on a lost node until that is known to be off": {
			cluster: slices.Concat(pair, app("web").Settled("one"), list{app("db").StatefulSet(1), app("db-0").OwnedBy("StatefulSet", "db").On("one").Ready()}), args: []string{"node", "one"},
			outcomes: "db:pending web:down", code: clitest.Findings, want: []string{"down for 5m50s", "node.kubernetes.io/out-of-service"},
		},
		"the keeper replaces the add-on of a lost node after a minute": {
			cluster: slices.Concat(pair, app("web").RunningOn("one").With()), args: []string{"node", "one", keeping, "--mark-namespace=apps"}, outcomes: "web:down", want: []string{"down for 60s", "down for 5m50s"},
		},
		"with no name, each zone is lost in turn, and the worst is named": {
			cluster: slices.Concat(list{one, two, far}, app("near").Settled("one", "two"), app("wide").Settled("one", "far")), args: []string{"zone"},
			outcomes: "near:down wide:short", want: []string{"The worst to lose is a.", "a topology spread over zones"},
		},
		"spot nodes are all taken at once": {
			cluster: slices.Concat(list{one, fixture.Spot("spot-1"), fixture.Spot("spot-2")}, app("app").Tolerate(fixture.SpotTaint).Settled("spot-1", "spot-2")), args: []string{"spot"},
			outcomes: "app:down", want: []string{"keeps it off spot"},
		},
		"a webhook that sees its own pods does not recover": {
			cluster: slices.Concat(pair, policy.Settled("one"), app("app").Settled("one"), list{policy.Service(), policy.Webhook(admissionv1.Fail)}), args: []string{"drain", "one"},
			outcomes: "app:pending policy:pending", code: clitest.Findings, want: []string{"refuses to create pods", "refuses the pods that it needs", "kubectl patch mutatingwebhookconfiguration policy"},
		},
		"a webhook that exempts itself recovers": {
			cluster: slices.Concat(pair, policy.Settled("one"), app("app").Settled("one"), list{policy.Service(), policy.Webhook(admissionv1.Fail, "policy")}), args: []string{"drain", "one"},
			outcomes: "app:down policy:down", want: []string{"The cluster recovers by itself."},
		},
		"pods that start beside an injector's replacement get no sidecar": {
			cluster: slices.Concat(pair, injector.Settled("one"), app("meshed").RunningOn("one").Edit(withSidecar).With(injector.Service(), injector.Webhook(admissionv1.Ignore)), app("plain").Settled("one")),
			args:    []string{"drain", "one"}, outcomes: "injector:down meshed:down plain:down", want: []string{"without their sidecar, and keep running so: apps/deployment/meshed."},
		},
		"an APIService that is down stops autoscalers": {
			cluster: slices.Concat(pair, metrics.Settled("one"), list{metrics.Service()}), stdin: apiService, args: []string{"drain", "one"}, outcomes: "metrics:down", want: []string{"kubectl top fails"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, tc.cluster, tc.stdin, tc.args...).Want(t, tc.code, append(tc.want, "!Incomplete", "!\x1b")...)
			report := clitest.Decode[rehearse.Report](t, run(t, tc.cluster, tc.stdin, append(tc.args, "-o=json")...))
			if got := outcomesOf(report); got != tc.outcomes {
				t.Errorf("the outcomes are %s, want %s", got, tc.outcomes)
			}
		})
	}
}

// Once hog has stopped, node two has room for web, which would rather run there.
func TestAPreemptedPodKeepsItsRoomWhileItStops(t *testing.T) {
	nodes := list{fixture.Regular("one"), fixture.Regular("two"), fixture.Spot("spare").CPU("1").Taint("last-resort:PreferNoSchedule")}
	dns, web := app("dns").CPU("3").Priority("system-cluster-critical"), app("web").CPU("1").Tolerate(fixture.SpotLabel)
	cluster := slices.Concat(nodes, dns.Settled("one"), web.Settled("one"), app("hog").CPU("4").Settled("two"))
	report := clitest.Decode[rehearse.Report](t, run(t, cluster, "", "drain", "one", "-o=json"))
	i := slices.IndexFunc(report.Workloads, func(w rehearse.Workload) bool { return w.Name == "web" })
	if pool := report.Workloads[i].EndsIn; pool != "spot" {
		t.Errorf("web ends in pool %s, want spot", pool)
	}
}

func TestOneSurgeNodeMendsMany(t *testing.T) {
	cluster := list{fixture.Regular("one")}
	for _, name := range []string{"first", "second", "third"} {
		cluster = append(append(cluster, app(name).Settled("one", "one")...), app(name).OneAtATime())
	}
	report := clitest.Decode[rehearse.Report](t, run(t, cluster, "", "upgrade", "-o=json"))
	if len(report.Fixes) != 1 || len(report.Fixes[0].Mends) != 3 || !strings.Contains(report.Fixes[0].Steps[0].Advice, "--surge 1") {
		t.Errorf("for %s, the fixes are %+v", outcomesOf(report), report.Fixes)
	}
	run(t, cluster, "", "upgrade", "--surge=1").Want(t, clitest.OK, "would take nothing down")
}

func TestAFixThatNeedsAnotherSaysSo(t *testing.T) {
	cluster := slices.Concat(app("app").Settled("one"), app("pair").Settled("one", "one"), list{fixture.Regular("one"), app("pair").OneAtATime()})
	run(t, cluster, "", "upgrade").Want(t, clitest.Findings, "--surge 1", "Make the other fixes first", "kubectl scale deployment/app")
}

func TestAnIncompleteDumpIsNoAllClear(t *testing.T) {
	nodes := list{fixture.Regular("one"), fixture.Regular("two")}
	withoutBudgets := clitest.File(t, append(nodes, app("app").Settled("one", "two")...)...)
	answer := clitest.Run(t, "", "rehearse", "drain", "one", "--cluster", withoutBudgets)
	answer.Want(t, clitest.OK, "not enough to call it safe", "!take nothing down")
	if !strings.HasPrefix(answer.Stdout, "Incomplete: No disruption budgets were read") {
		t.Errorf("it begins otherwise:\n%s", answer.Stdout)
	}
	run(t, append(nodes, app("db").Claim("data").Settled("one", "two")...), "", "zone").Want(t, clitest.BadInput, "no zones to lose")
	run(t, append(nodes, app("db").Claim("data").Settled("one", "two")...), "", "drain", "one").Want(t, clitest.OK, "Incomplete: The volumes of 2 pods were not read")
}

func TestBadScenariosAreRefusedWithTheChoices(t *testing.T) {
	cluster := list{fixture.System("sys").Zone("a"), fixture.Regular("user").Zone("b")}
	for args, want := range map[string]string{
		"node usr":                            `there is no node "usr"; the nodes are: sys, user`,
		"drain sys usr":                       `there is no node "usr"`,
		"zone c":                              "the zones are: a, b",
		"upgrade --pool=gpu":                  "the pools are: regular, system",
		"upgrade --surge=-1":                  "--surge must be from 0 to 5000",
		"upgrade --surge=0 --unavailable=0":   "no node of pool system could be upgraded",
		"spot":                                "no node is in the pool spot",
		"flood":                               "rehearse one of upgrade, drain, node, zone or spot",
		"drain":                               "requires at least 1 arg",
		"upgrade --mark-namespace=Not_A_Name": "Not_A_Name",
	} {
		t.Run(args, func(t *testing.T) { run(t, cluster, "", strings.Fields(args)...).Want(t, clitest.BadInput, want) })
	}
}

package rehearse_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/advice/rehearse"
	"github.com/addon-scheduler/addon-scheduler/test/clitest"
	"github.com/addon-scheduler/addon-scheduler/test/fixture"
)

// In a large cluster, the filters read only the nodes that matter to a pod. That must not change what they say.
func TestALargeClusterKeepsEveryConstraint(t *testing.T) {
	shy := app("shy").RequireApart()
	shy.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels["app"] = "shunned"
	claim, volume := fixture.BoundVolume("apps", "data", v1.LabelTopologyZone, "a")
	cluster := slices.Concat(
		list{fixture.Regular("lost").Zone("a"), fixture.Regular("b").Zone("b"), fixture.Regular("c").Zone("c"), claim, volume, app("bare").On("lost").Ready()},
		app("apart").RequireApart().Settled("lost", "b", "c"),
		app("pair").RequireApart().Settled("lost", "b"),
		app("strict").SpreadOverZones(v1.DoNotSchedule, v1.NodeInclusionPolicyIgnore).Settled("lost", "b", "c"),
		app("lenient").SpreadOverZones(v1.DoNotSchedule, v1.NodeInclusionPolicyHonor).Settled("lost", "b", "c"),
		app("follower").RequireNear("leader", v1.LabelHostname).Settled("lost"), app("leader").Settled("c"),
		app("shunned").Settled("lost"), shy.Settled("b", "c"),
		app("port").HostPort(443).Settled("lost", "b"),
		app("zonal").Claim("data").Settled("lost"),
	)
	wantAtBothSizes(t, cluster, "apart:pending bare:blocks follower:down leader:up lenient:short pair:short port:short shunned:pending shy:up strict:pending zonal:pending")
}

// In a large cluster, sums choose the victims. The filters must still have the last word.
func TestALargeClusterPreemptsForEveryConstraint(t *testing.T) {
	cluster := slices.Concat(list{fixture.Regular("lost"), fixture.Regular("two")}, app("large").CPU("3").Settled("two"), app("port").HostPort(53).Settled("two"))
	t.Run("for room", func(t *testing.T) {
		wantAtBothSizes(t, slices.Concat(cluster, criticalDNS().Settled("lost")), "dns:down large:pending port:up")
	})
	t.Run("for room and a host port", func(t *testing.T) {
		wantAtBothSizes(t, slices.Concat(cluster, criticalDNS().HostPort(53).Settled("lost")), "dns:down large:pending port:pending")
	})
}

func TestVictimsComeFromTheWholeCluster(t *testing.T) {
	var nodes []string
	cluster := list{fixture.Regular("lost").CPU("8")}
	for i := range 20 {
		nodes = append(nodes, fmt.Sprintf("node-%02d", i))
		cluster = append(cluster, fixture.Regular(nodes[i]))
	}
	cluster = slices.Concat(cluster, ballast(), criticalDNS().Settled("lost", "lost"), app("first").CPU("3").Settled(nodes[:10]...), app("last").CPU("3").Settled(nodes[10:]...))
	report := clitest.Decode[rehearse.Report](t, run(t, cluster, "", "drain", "lost", "-o=json"))
	if got, want := outcomesOf(report), "ballast:up dns:down first:pending last:pending"; got != want {
		t.Errorf("the outcomes are %s, want %s", got, want)
	}
}

func criticalDNS() fixture.PodBuilder {
	return app("dns").CPU("3").Priority("system-cluster-critical")
}

// placeholder returns a pod that even a pod with no priority may preempt.
func placeholder() fixture.PodBuilder {
	pod := app("placeholder")
	pod.Spec.Priority = new(int32(-10))
	return pod
}

// ballast returns enough pods to make a cluster large, on a node that no other pod can use.
func ballast() list {
	return append(app("ballast").BestEffort().Settled(slices.Repeat([]string{"full"}, 1000)...), fixture.Regular("full").Zone("c").Taint("full:NoSchedule").Pods(1000))
}

// wantAtBothSizes checks the outcomes of draining the node named lost, with ballast and without.
func wantAtBothSizes(t *testing.T, cluster list, want string) {
	for name, objects := range map[string]list{"small": cluster, "large": slices.Concat(cluster, ballast())} {
		t.Run(name, func(t *testing.T) {
			report := clitest.Decode[rehearse.Report](t, run(t, objects, "", "drain", "lost", "-o=json"))
			isLarge := slices.ContainsFunc(report.Assumptions, func(text string) bool { return strings.Contains(text, "this large") })
			if got := strings.Replace(outcomesOf(report), "ballast:up ", "", 1); got != want || isLarge != (name == "large") {
				t.Errorf("the outcomes are %s, want %s; large: %t", got, want, isLarge)
			}
		})
	}
}

// A node whose victims are still terminating may be the best for the next preemption too.
func TestTwoPodsPreemptOnOneNode(t *testing.T) {
	nodes := list{fixture.Regular("lost").CPU("8"), fixture.Regular("spare").CPU("8"), fixture.Regular("busy")}
	cluster := slices.Concat(nodes, criticalDNS().Settled("lost", "lost"), placeholder().CPU("3").Settled("spare", "spare"), app("web").CPU("3").Settled("busy"))
	wantAtBothSizes(t, cluster, "dns:down placeholder:pending web:up")
}

// The victim's room is not yet free, so the second pod preempts too, and finds a cheaper victim elsewhere.
func TestAVictimWithAHostPortKeepsItsRoomWhileItTerminates(t *testing.T) {
	cluster := slices.Concat(
		list{fixture.Regular("lost"), fixture.Regular("two"), fixture.Regular("spare")},
		app("dns").Priority("system-node-critical").HostPort(53).Select(v1.LabelHostname, "two").Settled("lost"),
		app("second").Priority("system-cluster-critical").CPU("2").Settled("lost"),
		app("port").CPU("3").HostPort(53).Select(v1.LabelHostname, "two").Settled("two"),
		placeholder().CPU("4").Settled("spare"),
	)
	wantAtBothSizes(t, cluster, "dns:down placeholder:pending port:pending second:down")
}

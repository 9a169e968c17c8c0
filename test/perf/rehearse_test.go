//go:build linux

package perf

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/addon-scheduler/addon-scheduler/internal/lists"
	"github.com/addon-scheduler/addon-scheduler/test/fixture"
)

// BenchmarkRehearse runs each event beside doctor, on one cluster and on ten times that.
func BenchmarkRehearse(b *testing.B) {
	b.Run("busy", func(b *testing.B) { timeRehearsals(b, busyCluster) })
	b.Run("full", func(b *testing.B) { timeRehearsals(b, fullCluster) })
}

func timeRehearsals(b *testing.B, cluster func(size int) []runtime.Object) {
	for _, size := range []int{100, 1000} {
		input := writeObjects(b, cluster(size))
		for _, verb := range [][]string{{"Scheduler:", "doctor"}, {"An upgrade", "rehearse", "upgrade"}, {"The loss", "rehearse", "node"}, {"The loss", "rehearse", "zone"}} {
			b.Run(fmt.Sprintf("nodes=%d/%s", size, strings.Join(verb[1:], "-")), func(b *testing.B) {
				timeCommand(b, input, verb[0], slices.Concat(verb[1:], []string{"--cluster", input})...)
			})
		}
	}
}

// fullCluster is a rehearsal's worst case. Each node has 30 pods and no room for another, and a quarter of the
// Deployments may preempt. So most pods that lose their node either wait or displace others.
func fullCluster(size int) (all []runtime.Object) {
	random := rand.New(rand.NewPCG(1, 0))
	var places []string
	for i := range size {
		node := fixture.Regular(fmt.Sprint("regular-", i)).CPU("16").Zone(fmt.Sprint("zone-", i%3))
		all, places = append(all, node), append(places, slices.Repeat([]string{node.Name}, 30)...)
	}
	random.Shuffle(len(places), func(i, j int) { places[i], places[j] = places[j], places[i] })
	for i := 0; len(places) > 0; i++ {
		pod, replicas := fixture.Pod(fmt.Sprint("team-", i/20), fmt.Sprint("app-", i)).CPU("530m"), min(1+random.IntN(3), len(places))
		if i%4 == 0 {
			pod.Spec.Priority = new(int32(1000))
		}
		all, places = append(all, pod.Settled(places[:replicas]...)...), places[replicas:]
	}
	return all
}

// busyCluster returns a cluster with 30 pods for each node, in Deployments of one to five. A third of those have a budget,
// a sixth anti-affinity and a twelfth a hard zone spread. It also has 30 marked add-ons, and a webhook that fails closed.
func busyCluster(size int) (all []runtime.Object) {
	random, nodes := rand.New(rand.NewPCG(1, 0)), clusterNodes(size)
	regular := lists.Names(lists.Filter(nodes, func(node fixture.NodeBuilder) bool { return len(node.Spec.Taints) == 0 }))
	all = append(asObjects(nodes), fixture.Namespace("addons", fixture.AddonLabel, "true"))
	for i, placed := 0, 0; placed < 30*size; i++ {
		pod, on := fixture.Pod(fmt.Sprint("team-", i/20), fmt.Sprint("app-", i)), []string{}
		for range 1 + random.IntN(5) {
			on, placed = append(on, regular[placed%len(regular)]), placed+1
		}
		draw := random.IntN(12)
		switch {
		case i < 30:
			pod.Namespace, on = "addons", on[:1]
		case draw < 2:
			pod.RequireApart()
		case draw < 3:
			pod.SpreadOverZones(v1.DoNotSchedule, v1.NodeInclusionPolicyIgnore)
		}
		all = append(all, pod.Settled(on...)...)
		if random.IntN(3) == 0 {
			all = append(all, pod.OneAtATime())
		}
		if i == 0 {
			all = append(all, pod.Service(), pod.Webhook(admissionv1.Fail, "addons"))
		}
	}
	return all
}

// writeObjects writes the objects to a file, as a stream of JSON.
func writeObjects(b *testing.B, objects []runtime.Object) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "dump.json"))
	must(b, err)
	defer file.Close()
	out := bufio.NewWriter(file)
	for _, object := range objects {
		object = object.DeepCopyObject() // The copy unwraps a builder.
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		must(b, err)
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		must(b, json.NewEncoder(out).Encode(object))
	}
	must(b, out.Flush())
	return file.Name()
}

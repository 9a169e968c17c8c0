package integration

import (
	"fmt"
	"math/rand/v2"
	"testing"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/addon-scheduler/addon-scheduler/internal/placement"
	"github.com/addon-scheduler/addon-scheduler/test/controlplane"
	"github.com/addon-scheduler/addon-scheduler/test/fixture"
	"github.com/addon-scheduler/addon-scheduler/test/harness"
)

// The names and values look like numbers and booleans, to show that they stay text.
const routingRules = `[
  {name: by-name, namespaces: ["0", "1"]},
  {name: by-namespace, namespaceSelector: {matchLabels: {team: a}}, podSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [web]}]}},
  {name: by-both, namespaces: ["2", "3", "4", "5"], namespaceSelector: {matchExpressions: [{key: team, operator: DoesNotExist}]}},
  {name: by-pod, podSelector: {matchLabels: {tier: "true"}}}]`

func TestRoutingAgreesWithThePlugin(t *testing.T) {
	in := install(t, controlplane.Options{}, nodes{fixture.System("sys")})
	in.WantOn(release, "", "sys", "sys")
	in.setReady(v1.ConditionTrue)
	in.Add(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "polite"}, Value: 1000, PreemptionPolicy: new(v1.PreemptNever)})

	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	label := func(labels map[string]string, key string, values ...string) {
		if value := pick(append(values, "", "")...); value != "" {
			labels[key] = value
		}
	}
	var namespaces []*v1.Namespace
	for i := range 16 {
		namespace := fixture.Namespace(fmt.Sprint(i))
		label(namespace.Labels, "team", "a", "b")
		label(namespace.Labels, fixture.AddonLabel, "true", "false", "True")
		namespaces = append(namespaces, namespace)
		in.Add(namespace)
	}

	for _, setting := range []struct{ trustPodLabel, preemptingPods bool }{{true, false}, {false, true}} {
		args := fmt.Sprintf("{trustPodLabel: %t, addons: %s}", setting.trustPodLabel, routingRules)
		in.upgrade("--values=" + harness.File(t, fmt.Sprintf("routing: {preemptingPods: %t}\nargs: %s", setting.preemptingPods, args)))
		policy, errs := placement.Compile(&runtime.Unknown{Raw: []byte(args)}, nil)
		in.Must(errs.ToAggregate())

		want := map[fixture.PodBuilder]string{}
		routed := 0
		for range 300 {
			namespace := namespaces[random.IntN(len(namespaces))]
			pod := fixture.Pod(namespace.Name, "app")
			label(pod.Labels, "tier", "web", "true")
			label(pod.Labels, fixture.AddonLabel, "true", "false", "yes")
			switch random.IntN(12) {
			case 0:
				pod.OwnedBy("DaemonSet", "agent")
			case 1:
				pod.OwnedBy("ReplicaSet", "app")
			case 2:
				pod.On("sys")
			case 3:
				pod.Scheduler("aks-system")
			case 4:
				pod.Priority("system-cluster-critical").Spec.Priority = new(int32(2_000_000_000))
			case 5:
				pod.Priority("polite")
			}
			want[pod] = pod.Spec.SchedulerName
			if placement.Routes(pod.Pod, setting.preemptingPods) && policy.RuleFor(pod.Pod, namespace) != nil {
				want[pod] = fixture.SchedulerName
				routed++
			}
		}
		if routed < 50 || routed > 250 {
			t.Fatalf("%d of 300 pods should be routed, which tests too little of one side", routed)
		}
		// The API server takes a moment to load new policies.
		in.Eventually(func() error {
			for pod, scheduler := range want {
				if got := in.schedulerOf(pod); got != scheduler {
					return fmt.Errorf("with %+v, a pod in %s labelled %v goes to %s, want %s", setting, pod.Namespace, pod.Labels, got, scheduler)
				}
			}
			return nil
		})
	}
}

package cli

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/addon-scheduler/addon-scheduler/test/fixture"
)

func TestExplain(t *testing.T) {
	app := func() fixture.PodBuilder { return fixture.Pod("apps", "app") }
	equals := app().Tolerate("team=a:NoSchedule")
	equals.Spec.Tolerations[0].Operator = "Equals"
	gated := app()
	gated.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/quota"}}
	evicted := replicaOf("apps", "app", "gone")
	evicted.Status.Phase = v1.PodFailed
	system, team := fixture.System("sys"), fixture.Regular("team").Taint("team=a:NoSchedule")
	byNamespaceName := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "tools", Name: "addon-scheduler"}, Data: map[string]string{
		"config.yaml": fixture.Config(`{addons: [{name: named, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}}]}`),
	}}
	const tolerateTeam = `--type=merge -p '{"spec":{"template":{"spec":{"tolerations":[{"key":"team","operator":"Equal","value":"a","effect":"NoSchedule"}]}}}}'`

	for name, tc := range map[string]struct {
		cluster list
		arg     string
		want    []string
	}{
		"an unmarked pod":                   {list{system, team, app()}, "app", []string{"Add-on: no", "system 1 0 taint " + fixture.SystemTaint, "kubectl label namespace apps"}},
		"a mark of yes":                     {list{system, app().Label(fixture.AddonLabel, "yes")}, "pod/app", []string{"The pod has the label addon-scheduler.io/addon=yes", "kubectl label pod app -n apps"}},
		"a misspelt mark":                   {list{system, app(), fixture.Namespace("apps", "addon-scheduler.io/addons", "true")}, "app", []string{"The namespace has the label addon-scheduler.io/addons=true"}},
		"an opt-out":                        {list{system, app().Label(fixture.AddonLabel, "false").Deployment(1)}, "deploy/app", []string{"it opts out", `{"labels":{"addon-scheduler.io/addon":"true"}}`}},
		"the wrong effect":                  {list{system, team, app().Tolerate("team=a:NoExecute").Deployment(1)}, "deploy/app", []string{"misses the taint team=a:NoSchedule: the effect differs", `"value":"a","effect":"NoSchedule"}]`}},
		"the wrong value":                   {list{team, app().Tolerate("team=b:NoSchedule").HookJob()}, "job/app", []string{"the value differs", "Tolerate team=a:NoSchedule"}},
		"the wrong case":                    {list{system, app().Tolerate("CriticalAddOnsOnly")}, "app", []string{"the key is spelt differently", "kubectl patch pod app"}},
		"operator Equals":                   {list{team, equals.Deployment(1)}, "deployment/app", []string{"has operator: Equals. Write Equal or Exists.", tolerateTeam}},
		"a misspelt scheduler":              {list{system, app().Scheduler("addons-scheduler").Deployment(1)}, "deploy/app", []string{"is it addon-scheduler?", `{"schedulerName":"addon-scheduler"}`}},
		"a provider's scheduler is no typo": {list{system, app().Marked().Scheduler("aks-system")}, "app", []string{"Scheduler: aks-system", "Add-on: yes", "!Near misses"}},
		"every pool of a named add-on": {
			list{fixture.System("sys").CPU("1"), fixture.Regular("user"), team, fixture.Spot("spot"), fixture.Addon("apps", "app").CPU("2")}, "app",
			[]string{"yes, by rule default: pools system, regular, spot", "system 1 0 Insufficient cpu (1)", "regular 2 1 taint team=a:NoSchedule (1)", "spot 1 1 -"},
		},
		"an add-on outside its pools":                      {list{team, fixture.Addon("apps", "app").Deployment(1)}, "deploy/app", []string{tolerateTeam}},
		"a draining node is never offered":                 {list{fixture.System("sys").Taint("ToBeDeletedByClusterAutoscaler=1:NoSchedule"), app()}, "app", []string{"No mark or toleration helps"}},
		"a misspelt scheduler that is not all":             {list{system, app().Scheduler("addon-schedular")}, "app", []string{"That alone is not enough", "kubectl label namespace apps", "schedulerName: addon-scheduler"}},
		"an unknown scheduler":                             {list{fixture.Regular("user"), app().Scheduler("addons")}, "app", []string{"Check that a scheduler named addons runs"}},
		"a StatefulSet's pod must go":                      {list{team, app().OwnedBy("StatefulSet", "db")}, "app", []string{"kubectl patch statefulset/db", "kubectl delete pod app -n apps"}},
		"a Job with no pod":                                {list{team, app().HookJob()}, "job/app", []string{"create the Job again", "!kubectl patch"}},
		"a DaemonSet's pod":                                {list{fixture.Regular("user"), app().CPU("64").OwnedBy("DaemonSet", "agent")}, "app", []string{"DaemonSet pods never are", "Insufficient cpu (1)"}},
		"an unbound claim":                                 {list{fixture.Regular("user"), app().Claim("data"), &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "data"}}}, "app", []string{"Its claim data is not bound"}},
		"an evicted pod does not speak for its Deployment": {list{system, evicted, app().Deployment(1)}, "deploy/app", []string{"has no pod", "kubectl label namespace"}},
		"a dump without namespaces meets a rule by name":   {list{system, app(), byNamespaceName}, "app", []string{"yes, by rule named"}},
		"a pod too large":                                  {list{system, app().CPU("64")}, "app", []string{"No mark or toleration helps. With the taints tolerated, 0/1 nodes are available: 1 Insufficient cpu"}},
		"a cordoned node":                                  {list{fixture.Regular("user").Cordoned(), app()}, "app", []string{"kubectl uncordon user"}},
		"a scheduling gate":                                {list{fixture.Regular("user"), gated}, "app", []string{"scheduling gate example.com/quota removes it", "!Add a node"}},
		"our own gate":                                     {list{system, app().Marked().Gate(fixture.Gate)}, "app", []string{"held by the scheduling gate addon-scheduler.io/placement", "kubectl addons release -n apps"}},
		"a missing claim":                                  {list{fixture.Regular("user"), app().Claim("data"), &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "other"}}}, "app", []string{"Its claim data does not exist"}},
		"another team's taint is no near miss":             {list{team, fixture.Regular("ours").Taint("team=b:NoSchedule").CPU("10m"), app().Tolerate("team=b:NoSchedule")}, "app", []string{"!Near misses"}},
		"a Pending replica comes first":                    {list{system, replicaOf("apps", "app", "sys"), replicaOf("apps", "app", "")}, "deploy/app", []string{"apps/app-abc-, of deployment/app"}},
		"a bound pod does not block itself":                {list{fixture.Regular("user"), app().CPU("4").On("user")}, "app", []string{"on node user, in pool regular", "regular 1 1", "None is needed"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, "", "explain", tc.arg, "-n=apps", "--cluster", file(t, tc.cluster...)).want(t, exitOK, tc.want...)
		})
	}
}

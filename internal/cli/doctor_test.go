package cli

import (
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/diagnose"
	"github.com/addon-scheduler/addon-scheduler/test/fixture"
)

func TestDoctor(t *testing.T) {
	drainingFor := func(age time.Duration) fixture.NodeBuilder {
		return fixture.Regular("leaving").Taint(fmt.Sprintf("ToBeDeletedByClusterAutoscaler=%d:NoSchedule", testNow.Add(-age).Unix()))
	}
	terminating := func(age, grace time.Duration) fixture.PodBuilder {
		pod := fixture.Pod("apps", "slow").On("leaving")
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: testNow.Add(grace - age)}, new(int64(grace.Seconds()))
		return pod
	}
	leaseRenewed := func(age time.Duration) *coordinationv1.Lease {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "addon-scheduler"}, Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("replica-1"), LeaseDurationSeconds: new(int32(15)), RenewTime: &metav1.MicroTime{Time: testNow.Add(-age)},
		}}
	}
	deleted := fixture.Regular("leaving").Taint("karpenter.sh/disrupted:NoSchedule")
	deleted.DeletionTimestamp = &metav1.Time{Time: testNow.Add(-120 * time.Hour)}
	manyTaints := fixture.System("sys")
	for i := range 7 {
		manyTaints.Taint(fmt.Sprint("key-", i, ":NoSchedule"))
	}
	systemOnly := routedBy("Gate")
	systemOnly.Data["config.yaml"] = fixture.Config(`{addons: [{name: dns, podSelector: {}, never: [regular, spot]}]}`)
	system, user, spot := fixture.System("sys"), fixture.Regular("user"), fixture.Spot("spot")

	for name, tc := range map[string]struct {
		cluster list
		code    int
		want    []string
	}{
		"a healthy cluster":                     {list{system, user, fixture.Addon("apps", "app").On("sys"), leaseRenewed(2 * time.Second)}, 0, []string{"system 1 0 1 " + fixture.SystemTaint, "leading: replica-1", "No problems found."}},
		"a system pool of another architecture": {list{fixture.System("sys").Label(v1.LabelArchStable, "arm64"), fixture.Regular("user").Label(v1.LabelArchStable, "amd64"), fixture.Addon("apps", "app").On("sys")}, 0, []string{"apps/pod/app would run on amd64 unmarked, but pool system has arm64 nodes"}},
		"a pod left at our gate":                {list{user, fixture.Pod("apps", "app").Gate(fixture.Gate)}, 1, []string{"held by the gate addon-scheduler.io/placement"}},
		"a never that labels cannot say":        {list{fixture.Regular("sys").Taint(fixture.SystemTaint), user, systemOnly}, 0, []string{"rule dns lists under never", "routing.mode: SchedulerName"}},
		"a never that they can":                 {list{system, user, systemOnly}, 0, []string{"!Warnings"}},
		"an old dump":                           {list{user, leaseRenewed(time.Hour)}, 0, []string{"Scheduler: unknown", "60m ago"}},
		"pods Pending on taints, marked or not": {
			list{system, fixture.Pod("apps", "plain").Rejected(), fixture.Pod("apps", "marked").Marked().Rejected(), fixture.Pod("apps", "huge").CPU("64").Rejected()}, 1,
			[]string{"pod/plain 1 not marked taints", "pod/marked 1 rule default taints", "!huge"},
		},
		"an add-on with no room":       {list{system, fixture.Addon("apps", "huge").CPU("64").Rejected()}, 1, []string{"no node fits, taints aside"}},
		"a pod that waits for us":      {list{user, fixture.Addon("apps", "app")}, 1, []string{"waits for addon-scheduler"}},
		"an add-on on spot":            {list{spot, fixture.Addon("apps", "app").On("spot"), fixture.Pod("apps", "batch").On("spot")}, 0, []string{"pod/app 1 spot", "!batch"}},
		"an add-on on a draining node": {list{drainingFor(time.Minute), fixture.Addon("apps", "app").On("leaving")}, 1, []string{"pod/app 1 draining", "!stuck"}},
		"a DaemonSet that misses spot": {
			list{spot, fixture.Pod("agents", "agent").DaemonSet()}, 1,
			[]string{"no pod exists", `agent spot 1 {key: "kubernetes.azure.com/scalesetpriority", value: "spot", effect: NoSchedule}`},
		},
		"a DaemonSet that does not want the pool": {list{spot, user, fixture.Regular("team").Taint("team=a:NoSchedule"), fixture.Pod("agents", "agent").Select("disk", "ssd").DaemonSet()}, 0, nil},
		"a drain held by a grace period": {
			list{drainingFor(200 * time.Minute), terminating(199*time.Minute, 6*time.Hour)}, 1, []string{"leaving regular 3h20m apps/slow (grace period 6h)", "On Azure, an older cluster-autoscaler"},
		},
		"a drain that will be held":         {list{drainingFor(time.Minute), terminating(time.Minute, time.Hour)}, 1, []string{"leaving regular 60s"}},
		"a drain by hand":                   {list{fixture.Regular("leaving").Cordoned(), terminating(49*time.Hour, time.Minute)}, 1, []string{"leaving regular 2d1h"}},
		"a Karpenter drain":                 {list{deleted}, 1, []string{"leaving regular 5d no terminating pod"}},
		"a misspelt scheduler":              {list{user, fixture.Pod("apps", "app").Scheduler("addon-schedular")}, 1, []string{"no scheduler is named addon-schedular"}},
		"an unhealthy node is not draining": {list{fixture.Regular("leaving").Taint(v1.TaintNodeUnreachable + ":NoExecute"), terminating(5*time.Hour, time.Minute).Marked()}, 0, []string{"regular 1 1", "!draining"}},
		"every toleration is listed":        {list{manyTaints, fixture.Pod("agents", "agent").DaemonSet()}, 1, []string{`{key: "key-6"`}},
		"an ordinary drain":                 {list{drainingFor(time.Minute), terminating(time.Second, 30*time.Second)}, 0, nil},
		"a node that is only cordoned":      {list{fixture.Regular("leaving").Cordoned()}, 0, nil},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := "--cluster=" + file(t, tc.cluster...)
			run(t, "", "doctor", cluster).want(t, tc.code, tc.want...)
			asJSON := run(t, "", "doctor", cluster, "-o=json")
			if report := decodeJSON[diagnose.Checkup](t, asJSON); asJSON.code != tc.code || report.HasFindings() != (tc.code == exitFindings) {
				t.Errorf("exit code %d with %s", asJSON.code, asJSON.stdout)
			}
		})
	}
}

package integration

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/addon-scheduler/addon-scheduler/test/fixture"
	"github.com/addon-scheduler/addon-scheduler/test/harness"
)

func TestDoctorFollowsAddonsWithStatus(t *testing.T) {
	in := install(t, "--set=rehome.beforeEviction=true,replicas=1", "--values="+harness.File(t, `args: {addons: [{name: no-spot, namespaceSelector: {matchLabels: {placement: no-spot}}, never: [spot]}]}`))
	ns := in.Namespace("placement", "no-spot")
	in.RunPods(ns)
	in.AddNodes(fixture.System("sys").CPU("2"), fixture.Regular("user"), fixture.Spot("spot").CPU("64"))
	in.Add(fixture.Pod(ns, "small").Deployment(1), fixture.Pod(ns, "medium").CPU("3").Deployment(1), fixture.Pod(ns, "large").CPU("32").Deployment(1))
	const states = `deployment/large +0/1 +- +\S+ +Pending for .*deployment/medium +1/1 +regular \(1\) +\S+ +away for \w+: .*deployment/small +1/1 +system \(1\) +\S+ +home`
	in.Eventually(printing(in.Env, `(?s)Scheduler: leading +Routing: active +Keeper: holds drains.*system +1 +1.9 of 2.0.*`+states, "status", "-A"))

	t.Log("A team with rights in its namespace alone.")
	meta := metav1.ObjectMeta{Namespace: ns, Name: "team"}
	in.Add(&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"", "apps"}, Resources: []string{"pods", "events", "deployments"}, Verbs: []string{"get", "list", "watch"}}}},
		&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "team"}}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "team"}})
	in.Eventually(printing(in.Env, `(?s)`+states+`.*may not list nodes`, "status", "-n", ns, "--as=team"))
	in.Must(errors.Join(printing(in.Env, `(?s)Add-on: +yes.*Its scheduler says: 0/4 nodes.*may not list nodes`, "explain", "deploy/large", "-n", ns, "--as=team")(),
		printing(in.Env, `(?s)on node user, in pool regular.*away-from-home`, "explain", "deploy/medium", "-n", ns, "--as=team")(),
		printing(in.Env, `neither nodes nor the pods of namespace default`, "status", "-n=default", "--as=team")()))

	t.Log("A watch prints what changes.")
	shows, showsTheTeam := watchStatus(in.Env, "-n", ns), watchStatus(in.Env, "-n", ns, "--as=team")
	in.Eventually(showsTheTeam(states))
	in.Eventually(shows(states))
	shell(in, "kubectl delete deployment/medium -n "+ns+" && kubectl delete replicasets,pods -l app=medium -n "+ns)
	in.Eventually(shows(`deployment/medium +- +- +- +gone`))
	in.Add(fixture.Regular("big").CPU("64"))
	in.Eventually(shows(`gone.*deployment/large +1/1 +regular \(1\) +\S+ +away`))
	if shows(`deployment/small.*deployment/small`)() == nil {
		t.Error("a line that has not changed is printed again")
	}

	t.Log("It outlasts a restart of the API server.")
	in.KillAPIServer()
	in.Eventually(shows(`error: `))
	in.Must(in.StartAPIServer(t.Context()))
	in.Add(fixture.Pod(ns, "later").Deployment(1))
	in.Eventually(shows(`deployment/later`))
	in.Eventually(showsTheTeam(`deployment/later`))
}

// watchStatus starts status --watch. It returns a maker of checks that all its output so far matches a pattern.
func watchStatus(e *harness.Env, args ...string) (shows func(pattern string) func() error) {
	printed, err := os.Create(filepath.Join(e.TempDir(), "watch"))
	e.Must(err)
	defer printed.Close()
	watch := exec.CommandContext(e.Context(), harness.Program(e, "kubectl-addons"), append([]string{"status", "--watch", "--kubeconfig", e.Kubeconfig}, args...)...)
	watch.Stdout, watch.Stderr = printed, printed
	e.Must(watch.Start())
	e.Cleanup(func() { _ = watch.Wait() }) // The context has killed the process.
	return func(pattern string) func() error {
		return func() error {
			// A file that cannot be read does not match.
			if text, _ := os.ReadFile(printed.Name()); !regexp.MustCompile("(?s)" + pattern).Match(text) {
				return errors.New(string(text))
			}
			return nil
		}
	}
}

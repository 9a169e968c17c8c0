// Package compat holds each release's values, configurations and JSON output, in a directory named for its commit.
// Every later release must accept the first two, and still print all of the third. Never change those files.
package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	"github.com/addon-scheduler/addon-scheduler/internal/cli"
	"github.com/addon-scheduler/addon-scheduler/test/harness"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	m.Run()
}

func addons(t *testing.T, line string) (stdout []byte, code int) {
	var out bytes.Buffer
	code = cli.Run(t.Context(), strings.Fields(line), genericiooptions.IOStreams{Out: &out, ErrOut: t.Output()}, time.Now())
	return out.Bytes(), code
}

func files(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob("*/" + pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no %s: %v", pattern, err)
	}
	return paths
}

func TestConfigurationsAreAccepted(t *testing.T) {
	for _, pattern := range []string{"*.values.yaml", "*.config.yaml", "*.rendered.yaml"} {
		for _, path := range files(t, pattern) {
			if _, code := addons(t, "check "+path); code != 0 {
				t.Errorf("%s is refused", path)
			}
		}
	}
	for _, path := range files(t, "*.values.yaml") {
		if _, err := harness.Helm(t, "template", "manifests/chart", "--kube-version=1.37.2", "--values=test/compat/"+path); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// leaves flattens a document into its scalars, by path. An empty list counts as one.
func leaves(path string, raw json.RawMessage, into map[string]string) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch {
	case json.Unmarshal(raw, &object) == nil && len(object) > 0:
		for key, value := range object {
			leaves(path+"."+key, value, into)
		}
	case json.Unmarshal(raw, &list) == nil && len(list) > 0:
		for i, value := range list {
			leaves(fmt.Sprintf("%s[%d]", path, i), value, into)
		}
	default:
		into[path] = string(raw)
	}
}

// forPeople is the fields whose text may change.
var forPeople = regexp.MustCompile(`\.(notes\[\d+\]|warnings\[\d+\]|detail|age)$`)

func TestJSONIsStillPrinted(t *testing.T) {
	t.Chdir("56fd104")
	for file, tc := range map[string]struct {
		line string
		code int
	}{
		"doctor.json":     {"doctor", 1},
		"plan.json":       {"plan -f ingress-nginx.yaml -n ingress-nginx --mark-namespace ingress-nginx", 0},
		"plan-taint.json": {"plan --taint agentpool=system:CriticalAddonsOnly=true:NoExecute", 1},
	} {
		released, err := os.ReadFile(file)
		printed, code := addons(t, tc.line+" --cluster cluster.yaml -o json")
		if err != nil || code != tc.code {
			t.Errorf("%s: exit code %d, %v", file, code, err)
		}
		then, now := map[string]string{}, map[string]string{}
		leaves("", released, then)
		leaves("", printed, now)
		for path, want := range then {
			if got, has := now[path]; !has || got != want && !forPeople.MatchString(path) {
				t.Errorf("%s: %s is %s, and was %s", file, path, got, want)
			}
		}
	}
}

package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Shell runs a command line as an operator would paste it, with the real kubectl and our plugin on the PATH.
func (e *Env) Shell(line string) (string, error) {
	e.Helper()
	cmd := exec.Command("sh", "-c", `kubectl() { "$KUBE" kubectl "$@"; }; `+line)
	cmd.Env = append(cmd.Environ(), "KUBE="+Program(e, "kube"), "KUBECONFIG="+e.Kubeconfig, "KUBECACHEDIR="+filepath.Join(e.Dir, "kubectl-cache"),
		"PATH="+filepath.Dir(Program(e, "kubectl-addons"))+string(os.PathListSeparator)+os.Getenv("PATH"))
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", line, err, output)
	}
	return string(output), err
}

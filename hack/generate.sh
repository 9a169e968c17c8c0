#!/bin/sh
# Rewrites every generated file.
set -eu

go tool deepcopy-gen --output-file zz_generated.deepcopy.go --go-header-file /dev/null ./pkg/apis/...

render() {
	bin/helm template addon-scheduler manifests/chart --namespace addon-scheduler --kube-version 1.34.0 --no-hooks "$@"
}
header='# Generated from manifests/chart by `make generate`. Do not edit.'

{
	cat <<END
$header
apiVersion: v1
kind: Namespace
metadata:
  name: addon-scheduler
  labels:
    pod-security.kubernetes.io/enforce: restricted
END
	render --set routing.enabled=false
} >manifests/install.yaml

{
	echo "$header"
	echo '# Apply it after install.yaml, on Kubernetes 1.36 and later.'
	render --set routing.via=Policy --show-only templates/routing.yaml
} >manifests/routing.yaml

# shellcheck shell=bash
# Source this to install the tools of the Makefile's targets into a cache, and to point make at them.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/addon-scheduler

if ! command -v micromamba >/dev/null; then
	echo "micromamba is needed, to install the linters, the release tools and Kubernetes 1.34 from conda-forge." >&2
	return 1
fi
# from_conda_forge NAME PACKAGE VERSION PROGRAM exports the program's path as NAME.
from_conda_forge() {
	local prefix=$tools/${2%-server}-$3
	[ -x "$prefix/bin/$4" ] || micromamba create -qy -p "$prefix" -c conda-forge "$2=$3"
	export "$1=$prefix/bin/$4"
}
from_conda_forge GOLANGCI_LINT golangci-lint 2.12.2 golangci-lint
from_conda_forge ACTIONLINT actionlint 1.7.12 actionlint
from_conda_forge GORELEASER goreleaser 2.11.2 goreleaser
from_conda_forge SYFT syft 1.44.0 syft
from_conda_forge HELM3 kubernetes-helm 3.15.1 helm
from_conda_forge KUBELET kubernetes-server 1.34.3 kubelet
export KUBE_134=${KUBELET%/bin/kubelet}

# The runtime is unpacked and not installed, because its package would start a service.
runtime=$tools/container-runtime
if [ ! -d "$runtime" ] || ! command -v "$(go env CC)" >/dev/null || ! command -v ip >/dev/null; then
	apt-get update -q
	apt-get install -qy --no-upgrade gcc libc6-dev iproute2 libseccomp2 # gcc is for the race detector
	rm -rf "$runtime" "$runtime.tmp" && mkdir -p "$runtime.tmp"
	(cd "$runtime.tmp" && apt-get download containerd runc containernetworking-plugins && for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done)
	mv "$runtime.tmp" "$runtime"
fi
export PATH=$runtime/usr/bin:$runtime/usr/sbin:$PATH CNI=$runtime/usr/lib/cni

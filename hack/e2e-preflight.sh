#!/bin/sh
# Stops `make test-e2e` before its long build where the tests could not run.
set -eu

if [ "$(uname -s)" != Linux ]; then
	echo "make test-e2e runs real kubelets, which need Linux. This is $(uname -s)." >&2
	exit 1
fi
if [ "$(id -u)" != 0 ]; then
	echo "make test-e2e runs real kubelets, which need root. Run: sudo env \"PATH=\$PATH\" make test-e2e" >&2
	exit 1
fi
for program in ip containerd ctr runc "$CNI/bridge"; do
	if ! command -v "$program" >/dev/null; then
		echo "make test-e2e needs $program. Debian has it in iproute2, containerd, runc or containernetworking-plugins." >&2
		exit 1
	fi
done

#!/bin/sh
# Usage: release.sh tag|host, through `make release` or `make release-host`, which set the variables.
# Fills dist/, and publishes nothing. GoReleaser makes the binaries, archives, SBOMs and krew manifest.
set -eu

fail() {
	echo "$*" >&2
	exit 1
}

if [ "$1" = tag ]; then
	tag=${GORELEASER_CURRENT_TAG:-$(git -c versionsort.suffix=- tag --points-at HEAD --list 'v*' --sort=-version:refname | head -n 1)}
	[ -n "$tag" ] || fail "make release needs a tag such as v1.2.3 on this commit. Without one, use make release-host."
	# An image's tag cannot hold the + of a version's build metadata.
	echo "$tag" | grep -Eqx 'v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?' || fail "The tag $tag is not of the form v1.2.3 or v1.2.3-rc.1."
	[ -z "$(git status --porcelain)" ] || fail "make release needs a clean tree: see git status. To build these changes, use make release-host."
	export GORELEASER_CURRENT_TAG="$tag"
	version=${tag#v}
else
	version=$(sed -n 's/^version: //p' manifests/chart/Chart.yaml)-dev.g$(git rev-parse --short HEAD)
fi

echo "$IMAGE_REPOSITORY" | grep -Eqx '([a-z0-9.-]+:[0-9]+/)?[a-z0-9][a-z0-9._/-]*' ||
	fail "IMAGE_REPOSITORY must be a lower-case name with no tag, such as registry.example/team/addon-scheduler."
for tool in "$GORELEASER" "$SYFT" "$HELM"; do
	[ "$tool" = bin/helm ] || command -v "$tool" >/dev/null || fail "$tool was not found. docs/releasing.md lists the tools."
done
case $SYFT in [!/]*/*) SYFT=$PWD/$SYFT ;; esac # GoReleaser runs it from another directory
# Built here, so that the refusals above do not wait for it.
[ "$HELM" != bin/helm ] || make bin/helm

# GoReleaser insists on a remote, although it contacts none.
if [ -z "$(git remote)" ]; then
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=remote.origin.url GIT_CONFIG_VALUE_0="$PROJECT_URL"
fi

rm -rf dist
work=bin/goreleaser
goreleaser() {
	# One build at a time: each uses every core, and the second for a platform finds the first in the cache.
	RELEASE_VERSION=$version command "$GORELEASER" release --clean --skip=publish --parallelism=1 --timeout=5h "$@"
}
if [ "$1" = tag ]; then
	goreleaser
else
	# Only the paid edition of GoReleaser can limit a release to one platform.
	os=$(go env GOHOSTOS) arch=$(go env GOHOSTARCH)
	sed -e "/id: scheduler/,/targets:/s/targets:.*/targets: [linux_$arch]/" \
		-e "/id: plugin/,/targets:/s/targets:.*/targets: [${os}_$arch]/" .goreleaser.yaml | goreleaser --snapshot --config=-
fi

# dist/ appears only once it is whole.
out=$work/out
mkdir "$out"
mv "$work"/kubectl-addons_* "$work"/addon-scheduler_* "$out"
mv "$work/krew/addons.yaml" "$out/krew.yaml"

go run ./hack/image -tag "$IMAGE_REPOSITORY:$version" -out "$work/image" "$work"/scheduler_*/addon-scheduler
tar -cf "$out/addon-scheduler_${version}_image.tar" -C "$work/image" oci-layout index.json blobs

cp -R manifests/chart "$work/chart"
sed -e '/^image:/,/repository:/{/#/d;}' -e "s|^  repository: .*|  repository: $IMAGE_REPOSITORY|" manifests/chart/values.yaml >"$work/chart/values.yaml"
"$HELM" package "$work/chart" --version "$version" --app-version "$version" --destination "$out"
hack/manifests.sh "$out/addon-scheduler-$version.tgz" "$out" "# addon-scheduler $version"

if command -v sha256sum >/dev/null; then sum=sha256sum; else sum='shasum -a 256'; fi
(cd "$out" && $sum -- *) >"$work/checksums.txt"
mv "$work/checksums.txt" "$out"
mv "$out" dist
echo "Wrote release $version to dist/."

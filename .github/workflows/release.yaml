name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  test:
    permissions:
      contents: read
    uses: ./.github/workflows/test.yaml

  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
          check-latest: true
          cache: false # what is published must not come from a cache that another run wrote
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: micromamba create -qy -p "$RUNNER_TEMP/tools" -c conda-forge goreleaser=2.11.2 syft=1.44.0
      - name: Build dist/
        run: >-
          GORELEASER_CURRENT_TAG="$GITHUB_REF_NAME" make release
          GORELEASER="$RUNNER_TEMP/tools/bin/goreleaser" SYFT="$RUNNER_TEMP/tools/bin/syft"
          IMAGE_REPOSITORY="ghcr.io/${GITHUB_REPOSITORY,,}" PROJECT_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # The only job that may write. It runs none of the repository's code, and uses the runner's skopeo, helm and gh.
  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist
          path: dist
      - run: sha256sum --check checksums.txt
        working-directory: dist
      - name: Push the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v} repository=ghcr.io/${GITHUB_REPOSITORY,,}
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          skopeo copy --all "oci-archive:dist/addon-scheduler_${version}_image.tar" "docker://$repository:$version"
          helm push "dist/addon-scheduler-$version.tgz" "oci://$repository/charts"
      # Last, so that no release names an image that is not there.
      - name: Create the GitHub release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          prerelease=false
          [[ $GITHUB_REF_NAME != *-* ]] || prerelease=true
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes --prerelease="$prerelease"

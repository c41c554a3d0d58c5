# A tag publishes a release. Started by hand, this builds the same files and publishes nothing. See docs/release.md.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
  HOMEPAGE: ${{ github.server_url }}/${{ github.repository }}
  DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # Only publishing uses these. A rehearsal never gets there, and a release only after every build.
      - name: Check the repository's settings
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          PASSWORD_IS_SET: ${{ (vars.REGISTRY_USER == 'github-actions' || secrets.REGISTRY_PASSWORD != '') && 'yes' || '' }}
        run: |
          source release/common.sh
          require_registry "${IMAGE_REPOSITORY:?see docs/release.md}"
          [[ $REGISTRY_USER ]] || die "the variable REGISTRY_USER is not set: see docs/release.md"
          [[ $PASSWORD_IS_SET ]] || die "the secret REGISTRY_PASSWORD is not set: see docs/release.md"
      - name: Check the version
        run: |
          source release/common.sh
          tag=v$VERSION
          if [[ $GITHUB_REF_TYPE == tag ]]; then tag=$GITHUB_REF_NAME; fi
          release/check-version "$tag"

  audit:
    uses: ./.github/workflows/audit.yaml

  plugin:
    needs: check
    strategy:
      fail-fast: false
      matrix:
        include:
          # In Debian 12, because a program needs about as new a glibc as it was linked with.
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1.95-bookworm"}
          - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm"}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
          - {target: aarch64-apple-darwin, runner: macos-15}
          # It then needs no Visual C++ runtime, and its main thread has as much stack as elsewhere.
          - target: x86_64-pc-windows-msvc
            runner: windows-2025
            rustflags: -C target-feature=+crt-static -C link-arg=-STACK:8388608
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    env:
      CARGO_PROFILE_RELEASE_STRIP: symbols
      RUSTFLAGS: ${{ matrix.rustflags }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install
      - run: cargo install --locked --path crates/plugin --target ${{ matrix.target }} --root built
      - run: built/bin/kubectl-logcollection why -f crates/diagnosis/src/tests/programs/python-key.log | grep KeyError
      - uses: actions/upload-artifact@v7
        with:
          name: plugin-${{ matrix.target }}
          path: built/bin/*
          if-no-files-found: error

  image:
    needs: check
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: sudo apt-get update -qq && sudo apt-get install -qq buildah
      - env:
          BUILD_ARGS: >-
            --label org.opencontainers.image.source=${{ env.HOMEPAGE }}
            --label org.opencontainers.image.revision=${{ github.sha }}
            ${{ vars.BUILDER_IMAGE && format('--build-arg BUILDER={0}', vars.BUILDER_IMAGE) || '' }}
        run: make dist-image
      - uses: actions/upload-artifact@v7
        with:
          name: image-${{ matrix.runner }}
          path: target/dist/*
          if-no-files-found: error

  pack:
    needs: [plugin, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: rustup toolchain install
      - uses: actions/download-artifact@v8
        with:
          pattern: image-*
          path: target/dist
          merge-multiple: true
      - uses: actions/download-artifact@v8
        with:
          pattern: plugin-*
          path: built
      - run: |
          for folder in built/plugin-*; do release/plugin target/dist "$folder"/* "${folder#built/plugin-}"; done
          make dist-files
      - uses: actions/upload-artifact@v7
        with:
          name: release
          path: target/dist/*
          if-no-files-found: error

  # The only job that can write anywhere. It compiles nothing, so no crate's build script runs beside its secrets.
  publish:
    if: github.event_name == 'push'
    needs: [pack, audit]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: sudo apt-get update -qq && sudo apt-get install -qq buildah
      - uses: actions/download-artifact@v8
        with:
          name: release
          path: target/dist
      - name: Push the images and the chart
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          # The job's own token goes to a registry only where the repository asks for that.
          REGISTRY_PASSWORD: ${{ vars.REGISTRY_USER == 'github-actions' && github.token || secrets.REGISTRY_PASSWORD }}
          # One login serves both programs.
          REGISTRY_AUTH_FILE: ${{ runner.temp }}/registry.json
          HELM_REGISTRY_CONFIG: ${{ runner.temp }}/registry.json
        run: |
          buildah login --username "$REGISTRY_USER" --password-stdin "${IMAGE_REPOSITORY%%/*}" <<<"$REGISTRY_PASSWORD"
          make dist-push
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          release/check-version "$GITHUB_REF_NAME" >"$RUNNER_TEMP/notes.md"
          prerelease=false
          if [[ $GITHUB_REF_NAME == *-* ]]; then prerelease=true; fi
          gh release create "$GITHUB_REF_NAME" target/dist/* --verify-tag --prerelease="$prerelease" \
            --notes-file "$RUNNER_TEMP/notes.md"

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tests need Debian's packages and root. containerd cannot keep its layers on the container's own overlay, so
    # /tmp is a volume, and loop devices appear only in the machine's /dev.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init --cgroupns=host --shm-size=2g --volume /tmp --volume /dev:/dev
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Run .ci/run
        # With cgroup v2, only the root may both hold processes and give controllers to the pods below it.
        run: |
          if [ -e /sys/fs/cgroup/cgroup.procs ]; then echo $$ >/sys/fs/cgroup/cgroup.procs; fi
          .ci/run

  plugin:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install
      - run: cargo check --locked --package kubectl-logcollection

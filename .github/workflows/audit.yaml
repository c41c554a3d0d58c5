name: Audit

on:
  schedule:
    - cron: 17 5 * * 1
  pull_request:
    paths: [Cargo.lock, deny.toml]
  workflow_call:

permissions:
  contents: read

jobs:
  advisories:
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
      - run: make audit

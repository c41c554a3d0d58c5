CARGO ?= cargo
# Runs only the end-to-end tests whose names contain this.
E2E ?=
# Of the cluster with several nodes: 4 or 6.
IP_FAMILY ?= 6
# If set, the demo ends by leaving the viewer open.
DEMO_UI ?=

# Runs only these benchmarks.
BENCH ?=

CLUSTER := tests/cluster/cluster
CRDS := logcollections clusterlogcollections
TARGET := $(or $(CARGO_TARGET_DIR),target)
# Every command covers the whole workspace with its dev-dependencies. Anything narrower changes the
# features of shared dependencies, and compiles them again.
WORKSPACE := --workspace --locked
LINTERS := $(or $(CLUSTER_TOOLS),$(HOME)/.cache/logcollection)/linters
WEB_LINTERS := $(LINTERS)-web
UNLINTED_PYTHON := __main__ backlog cluster idle live measure programs reading scale
LINTED_PYTHON := $(filter-out $(UNLINTED_PYTHON:%=tests/bench/%.py),$(wildcard tests/bench/*.py))
LINTED_SHELL := $(addprefix tests/cluster/,init.sh worker.sh workers.sh)
PRINT_CRD := $(CARGO) run --quiet --locked --example crd
RUN_E2E := $(CLUSTER) with $(CARGO) test $(WORKSPACE) --test e2e --
NODE_TESTS := CLUSTER_WORKERS=3 CLUSTER_IP_FAMILY=$(IP_FAMILY) $(RUN_E2E) --show-output multi_node::$(E2E)
MANUAL_TESTS := $(RUN_E2E) manual::

.NOTPARALLEL:
.PHONY: build test test-unit test-e2e test-nodes test-manual lint generate check-generated demo bench check-cluster

build:
	$(CARGO) build $(WORKSPACE) --bins --examples

# The last two mostly wait, so their clusters run side by side.
test: check-cluster test-unit test-dist test-e2e
	$(MANUAL_TESTS) & manual=$$!; trap "kill $$manual" INT TERM; \
		$(NODE_TESTS); nodes=$$?; wait $$manual && exit $$nodes

test-unit:
	$(CARGO) test $(WORKSPACE)

# Compiled beforehand, because nothing can be downloaded from inside the cluster's network. The tests take turns
# by themselves, so each gets a thread.
test-e2e: check-cluster build
	$(CARGO) test $(WORKSPACE) --test e2e --no-run
	$(RUN_E2E) --include-ignored --test-threads 256 --skip multi_node:: --skip manual:: $(E2E)

test-nodes: check-cluster build
	$(CARGO) test $(WORKSPACE) --test e2e --no-run
	$(NODE_TESTS)

test-manual: check-cluster build
	$(CARGO) test $(WORKSPACE) --test e2e --no-run
	$(MANUAL_TESTS)

# --all-targets leaves out the end-to-end tests, as plain `cargo test` does.
lint: lint-release
	$(CARGO) fmt --all --check
	$(CARGO) clippy $(WORKSPACE) --all-targets -- -D warnings
	$(CARGO) clippy $(WORKSPACE) --test e2e -- -D warnings
	test -x $(LINTERS)/bin/mypy || micromamba create --quiet --yes --prefix $(LINTERS) \
		--override-channels --channel conda-forge ruff=0.16 mypy=2.3 shellcheck=0.11
	test -x $(WEB_LINTERS)/bin/biome || micromamba create --quiet --yes --prefix $(WEB_LINTERS) \
		--override-channels --channel conda-forge biome=2.4 typescript=5.9
	$(WEB_LINTERS)/bin/biome ci --error-on-warnings
	$(WEB_LINTERS)/bin/node $(WEB_LINTERS)/lib/node_modules/typescript/bin/tsc --project crates/server/src/viewer
	$(LINTERS)/bin/ruff check --no-cache $(LINTED_PYTHON)
	$(LINTERS)/bin/mypy --strict --follow-imports=silent --cache-dir=$(TARGET)/mypy $(LINTED_PYTHON)
	$(LINTERS)/bin/shellcheck --external-sources --source-path=SCRIPTDIR $(LINTED_SHELL)

generate:
	for name in $(CRDS); do crd=$$($(PRINT_CRD) $$name) && printf '%s\n' "$$crd" > crds/$$name.yaml || exit; done
	config/generate

check-generated:
	@for name in $(CRDS); do crd=$$($(PRINT_CRD) $$name) || exit; printf '%s\n' "$$crd" | diff -u crds/$$name.yaml - || \
		{ echo "crds/$$name.yaml is out of date: run 'make generate'" >&2; exit 1; }; done
	@config/generate --check

demo: $(if $(DEMO_KUBECONFIG),,check-cluster) build
	@$(if $(DEMO_KUBECONFIG),,$(CLUSTER) with) tests/demo/demo
# Only now, because no browser can reach into the cluster's network.
ifneq ($(DEMO_UI),)
	$(TARGET)/debug/kubectl-logcollection ui --all-namespaces --store $(TARGET)/demo-store --no-browser
endif

bench: check-cluster
	$(CARGO) build $(WORKSPACE) --release --bins --example steady_run --example age_run --example finished_runs \
		--example training_run
	CLUSTER_PEERS=1 $(CLUSTER) with python3 -B tests/bench $(BENCH)

check-cluster:
	@$(CLUSTER) check

include release/release.mk

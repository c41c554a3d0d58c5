# The Makefile's targets for a release. See docs/release.md.

# What install.yaml and the chart name as the image, without a tag.
IMAGE_REPOSITORY ?= logcollection
# Where the krew manifest says that the archives are, and where it says that the project is.
DOWNLOAD_URL ?= file://$(abspath $(DIST))
HOMEPAGE ?=
# A plugin to pack in place of a new release build.
PLUGIN ?=
# More arguments for `buildah build`.
BUILD_ARGS ?=
DIST ?= $(TARGET)/dist

RELEASE_SHELL := $(filter-out %.mk,$(wildcard release/*)) config/image/assemble
RELEASE_TOOLS := $(or $(CLUSTER_TOOLS),$(HOME)/.cache/logcollection)/release
tools-lint := actionlint=1.7 cargo-deny=0.19 shellcheck=0.11
tools-pack := kubernetes-client=1.34 kubernetes-helm=4.2
tools-sbom := syft=1.44
with = PATH="$(RELEASE_TOOLS)/$(1)/bin:$$PATH"

.PHONY: dist dist-files dist-image dist-push test-dist lint-release audit

dist:
	$(if $(PLUGIN),,$(CARGO) build --release --locked --package kubectl-logcollection)
	mkdir -p $(DIST)
	release/plugin $(DIST) $(or $(PLUGIN),$(TARGET)/release/kubectl-logcollection)
	$(MAKE) --no-print-directory dist-files

# All that follows from the plugin's archives, which the workflow gathers from several machines.
dist-files: $(RELEASE_TOOLS)/pack/.fetched
	$(call with,pack) release/manifests $(DIST) '$(IMAGE_REPOSITORY)'
	release/index $(DIST) '$(DOWNLOAD_URL)' '$(HOMEPAGE)'
	$(call with,pack) release/verify $(DIST) '$(IMAGE_REPOSITORY)'

dist-image: $(RELEASE_TOOLS)/sbom/.fetched
	mkdir -p $(DIST)
	$(call with,sbom) release/image $(DIST) $(BUILD_ARGS)

dist-push: $(RELEASE_TOOLS)/pack/.fetched
	$(call with,pack) release/push $(DIST) '$(IMAGE_REPOSITORY)'

test-dist: $(if $(PLUGIN),,build)
	rm -rf $(TARGET)/test-dist
	$(MAKE) --no-print-directory dist DIST=$(TARGET)/test-dist IMAGE_REPOSITORY=registry.example.com:5000/logcollection \
		PLUGIN=$(or $(PLUGIN),$(TARGET)/debug/kubectl-logcollection)

lint-release: $(RELEASE_TOOLS)/lint/.fetched
	$(call with,lint) actionlint .github/workflows/*.yaml
	$(call with,lint) shellcheck --external-sources $(RELEASE_SHELL)
	$(call with,lint) cargo-deny --locked check --hide-inclusion-graph licenses bans sources
	release/check-version

# It fetches the RustSec database, so it is no part of `lint`.
audit: $(RELEASE_TOOLS)/lint/.fetched
	$(call with,lint) cargo-deny --locked check advisories

$(RELEASE_TOOLS)/%/.fetched:
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(@D) --override-channels --channel conda-forge $(tools-$*)
	touch $@

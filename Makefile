CONTROLLER_GEN := go tool controller-gen
OCM := open-cluster-management.io/api
# Tools that make installs for itself.
TOOLS := $(CURDIR)/bin/tools
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= bin/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
# Suites that `make test` leaves out are behind these tags, which .golangci.yml repeats.
TAGS := bench,realnode
DEMO_DIR ?= .sandbox
PACKAGES ?= ./...
FAULTS ?= 70
SEEDS ?= 1 2 3

export PATH := $(PATH):$(TOOLS)
# Cached findings carry file paths, so a cache shared with another checkout reports that one's files.
export GOLANGCI_LINT_CACHE := $(TOOLS)/golangci-lint-cache
GO_TEST := MUSTER_BIN="$(CURDIR)/bin" go test
# The suites run programs that the test cache cannot see, and `make lint` does the vetting.
TEST_FLAGS := -count=1 -vet=off

.PHONY: help demo demo-down build test test-chaos test-node bench lint generate check-generated installer

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: build installer ## Start a local fleet, deliver the examples and show their status
	@hack/demo "$(DEMO_DIR)"

demo-down: ## Stop the demo's fleet
	@bin/kubectl-muster sandbox down --dir "$(DEMO_DIR)"

build: ## Build the three programs into bin/
	@echo "==> Building into bin/ (the first build takes a few minutes)"
	@hack/progress go build -v -ldflags="$(LDFLAGS)" -o bin/ ./cmd/...

test: build installer ## Run the tests (PACKAGES=./test/nodes for some, GOFLAGS=-race for the race detector)
	$(GO_TEST) $(TEST_FLAGS) -timeout=20m $(PACKAGES)

test-chaos: build installer ## Edit a fleet at random under FAULTS faults for each of SEEDS
	CHAOS_FAULTS=$(FAULTS) CHAOS_SEEDS="$(SEEDS)" $(GO_TEST) -C test/chaos $(TEST_FLAGS) -timeout=0 -ginkgo.timeout=24h -ginkgo.v

test-node: build installer ## Run the agent and load modules on a real kernel, in a QEMU guest (Debian or Ubuntu on amd64)
	$(MAKE) --no-print-directory image ARCHS=amd64 IMAGE=localhost/muster:test PUSH=false
	$(GO_TEST) -C test/realnode $(TEST_FLAGS) -tags=realnode -timeout=0 -ginkgo.timeout=2h -ginkgo.v

bench: build installer ## Measure Muster, the floor and the peers (BENCH=regexp for some, BENCH_RUNS=3)
	$(GO_TEST) -C test/bench $(TEST_FLAGS) -tags=bench -timeout=0 -run=TestBench -ginkgo.timeout=24h -ginkgo.focus="$(BENCH)"

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint on everything, tests included
	go vet -tags=$(TAGS) $(PACKAGES)
	"$(GOLANGCI_LINT)" run $(PACKAGES)

$(GOLANGCI_LINT):
	micromamba create --yes --quiet --prefix "$(abspath $(@D)/..)" --override-channels --channel conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION)

# The sandbox installs Kubernetes' programs with micromamba. Without it, setup-envtest supplies the essential ones.
installer:
	@test -n "$$KUBEBUILDER_ASSETS" || command -v micromamba >/dev/null || command -v setup-envtest >/dev/null || { \
		echo "==> Installing setup-envtest, because there is no micromamba"; \
		GOBIN="$(TOOLS)" go install sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3; }

check-generated: ## Fail if `make generate` changes anything
	@sums() { find api manifests -type f -exec cksum {} + | sort; }; before=$$(sums); \
	$(MAKE) --no-print-directory generate && [ "$$before" = "$$(sums)" ] || \
		{ git status --short api manifests; echo "Generated files were stale: commit what make generate writes" >&2; exit 1; }

generate: ## Regenerate deep copies, CRDs and RBAC
	$(CONTROLLER_GEN) object paths=./api/...
	$(CONTROLLER_GEN) crd paths='./api/hub/...;./api/kmmhub/...' output:dir=manifests/crds/hub
	$(CONTROLLER_GEN) crd paths='./api/spoke/...;./api/kmm/...' output:dir=manifests/crds/spoke
	$(CONTROLLER_GEN) crd:maxDescLen=0 paths='$(OCM)/work/v1;$(OCM)/cluster/v1;$(OCM)/cluster/v1beta1;$(OCM)/addon/v1beta1' output:dir=manifests/crds/ocm
	@# OCM's type lacks the marker that makes AppliedManifestWork cluster-scoped.
	perl -pi -e 's/scope: Namespaced/scope: Cluster/' manifests/crds/ocm/*_appliedmanifestworks.yaml
	$(CONTROLLER_GEN) rbac:roleName=muster-hub paths='./hub/...;./internal/program' output:dir=manifests/charts/muster-hub/templates
	$(CONTROLLER_GEN) rbac:roleName=muster-agent paths='./spoke/...;./internal/program' output:dir=manifests/charts/muster-agent/templates

# Releases. A commit after a tag gets build metadata, so that it does not sort before that tag.
VERSION ?= $(or $(shell git describe --tags --always --dirty 2>/dev/null | sed -E 's/-([0-9]+)-g/+\1.g/'),dev)
LDFLAGS = -s -X muster.dev/muster/internal/version.stamped=$(VERSION)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
ARCHS ?= $(shell go env GOARCH)
IMAGE ?= localhost/muster:$(subst +,_,$(VERSION))
PUSH ?= false
BASE ?= dist/build/base-ARCH.tar

.PHONY: dist image FORCE

dist: $(PLATFORMS:%=dist/build/%) ## Pack the programs for PLATFORMS, the charts and checksums into dist/
	hack/dist "$(VERSION)" $(PLATFORMS)

image: $(foreach arch,$(ARCHS),dist/build/linux-$(arch) $(subst ARCH,$(arch),$(BASE))) ## Write OCI archives of IMAGE for ARCHS into dist/ (PUSH=true pushes too)
	go run ./hack/image -tag "$(IMAGE)" -push=$(PUSH) -base "$(BASE)" -programs dist/build/linux-ARCH -archive dist/muster-image-ARCH.tar $(ARCHS)

# The programs are static: the module worker runs inside users' images.
$(addprefix dist/build/,$(sort $(PLATFORMS) $(ARCHS:%=linux-%))): dist/build/%: FORCE
	CGO_ENABLED=0 GOOS=$(firstword $(subst -, ,$*)) GOARCH=$(lastword $(subst -, ,$*)) go build -trimpath -ldflags="$(LDFLAGS)" -o $@/ ./cmd/...

dist/build/base-%.tar: FORCE
	@mkdir -p $(@D)
	hack/image-base $* $@

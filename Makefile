CONTROLLER_GEN := go tool controller-gen
OCM := open-cluster-management.io/api

.PHONY: build generate

build:
	go build -ldflags="$(LDFLAGS)" -o bin/ ./cmd/...

generate:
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

CONTROLLER_GEN := go tool controller-gen
OCM := open-cluster-management.io/api

.PHONY: build generate

build:
	go build -o bin/ ./cmd/...

generate:
	$(CONTROLLER_GEN) object paths=./api/...
	$(CONTROLLER_GEN) crd paths='./api/hub/...;./api/kmmhub/...' output:dir=manifests/crds/hub
	$(CONTROLLER_GEN) crd paths='./api/spoke/...;./api/kmm/...' output:dir=manifests/crds/spoke
	$(CONTROLLER_GEN) crd:maxDescLen=0 paths='$(OCM)/work/v1;$(OCM)/cluster/v1;$(OCM)/cluster/v1beta1;$(OCM)/addon/v1beta1' output:dir=manifests/crds/ocm
	@# OCM's type lacks the marker that makes AppliedManifestWork cluster-scoped.
	perl -pi -e 's/scope: Namespaced/scope: Cluster/' manifests/crds/ocm/*_appliedmanifestworks.yaml
	$(CONTROLLER_GEN) rbac:roleName=muster-hub paths='./hub/...;./internal/program' output:dir=manifests/charts/muster-hub/templates
	$(CONTROLLER_GEN) rbac:roleName=muster-agent paths='./spoke/...;./internal/program' output:dir=manifests/charts/muster-agent/templates

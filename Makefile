CONTROLLER_GEN := go tool controller-gen

.PHONY: build generate

build:
	go build -o bin/ ./cmd/...

generate:
	$(CONTROLLER_GEN) object paths=./api/...
	$(CONTROLLER_GEN) crd paths='./api/hub/...;./api/kmmhub/...' output:dir=manifests/crds/hub
	$(CONTROLLER_GEN) crd paths='./api/spoke/...;./api/kmm/...' output:dir=manifests/crds/spoke

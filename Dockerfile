# The same layout as `make image`, for those who have a container engine.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN make dist/build/linux-$TARGETARCH VERSION=$VERSION

FROM debian:bookworm-slim
# The module worker runs kmod's modprobe, and the hub checks registries' certificates.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates kmod && rm -rf /var/lib/apt/lists/*
ARG TARGETARCH
COPY --from=build /src/dist/build/linux-$TARGETARCH/ /usr/local/bin/
USER 65532:65532

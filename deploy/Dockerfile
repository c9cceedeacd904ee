# Build from the root of the checkout:
#
#   docker build -f deploy/Dockerfile -t snowflaked .
#
# Go cross-compiles, so no emulator is needed for another platform.
ARG GO_IMAGE=docker.io/library/golang:1.26

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
ARG TARGETARCH
ARG VERSION=devel
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" \
      -o /out/bin/ ./cmd/snowflaked ./deploy/own-dirs \
 && mkdir -p /out/owned/run/snowflaked /out/owned/var/lib/snowflaked \
 && chown 2718:2718 /out/owned/run/snowflaked /out/owned/var/lib/snowflaked

FROM scratch
LABEL org.opencontainers.image.title=snowflaked org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new named volume takes its owner from these directories.
COPY --from=build /out/owned/ /
COPY --from=build /out/bin/ /usr/bin/
USER 2718:2718
ENV PATH=/usr/bin \
    SNOWFLAKED_SOCKET=/run/snowflaked/ids.sock \
    SNOWFLAKED_STATE_DIR=/var/lib/snowflaked
ENTRYPOINT ["snowflaked"]
CMD ["serve"]

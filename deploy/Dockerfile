# One image for the control plane and the executor. From the root of the checkout:
#
#   docker build --file deploy/Dockerfile --tag registry.example.com/armada:0.1.0 .

# Debian 12, under whatever name your registry has for it.
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /src
# Apart from the sources, so that a change to them does not install all this again.
COPY scripts/common.sh scripts/install-deps scripts/
COPY web/package.json web/package-lock.json web/
RUN scripts/install-deps build web
COPY . .
RUN scripts/install --prefix /opt/armada

FROM $BASE
# libcurl, libgit2 and libpq are loaded on first use, so ldd does not show them.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates libcurl4 libgit2-1.5 libpq5 libspdlog1.10 libsqlite3-0 \
 && rm -r /var/lib/apt/lists/* /var/cache/apt/* \
 && useradd --uid 10001 --user-group --home-dir /var/lib/armada --create-home --skel /dev/null armada
COPY --from=build /opt/armada/bin/ /usr/local/bin/
ENV ARMADA_HOME=/var/lib/armada/state
# By number, or Kubernetes cannot tell that it is not root.
USER 10001:10001
ENTRYPOINT ["armadad"]

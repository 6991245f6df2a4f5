# shellcheck shell=bash
# What the scripts in this folder share. Sourcing it moves to the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Debian's own, which sees Debian's packages. The first python3 on PATH may not.
export PYTHON=/usr/bin/python3

export CACHE="${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/armada"

# Debian 12 has no ruff. It is pinned because each release formats a little differently.
export RUFF_VERSION=0.14.0
export RUFF_VENV="$CACHE/ruff-$RUFF_VERSION"

# Nor has it pyarrow, which reads what Armada's simulator writes.
export PYARROW_VERSION=21.0.0
export PYARROW_VENV="$CACHE/pyarrow-$PYARROW_VERSION"

# Nor Kubernetes' servers, which come from conda-forge.
export KUBERNETES_VERSION=1.34.3
export ETCD_VERSION=3.4.16
export COREDNS_VERSION=1.8.4
export KUBERNETES_ENV="$CACHE/kubernetes-$KUBERNETES_VERSION-etcd-$ETCD_VERSION-dns-$COREDNS_VERSION"

# And a server for S3.
export MINIO_VERSION=2025.01.20.14.49.07
export MINIO_ENV="$CACHE/minio-$MINIO_VERSION"

# And the benchmarks' peers that Debian lacks, or would start as services.
export PUEUE_VERSION=4.0.3
export PUEUE_ENV="$CACHE/pueue-$PUEUE_VERSION"
export SLURM_FOLDER="$CACHE/slurm"
export HYPERQUEUE_VERSION=0.27.0
export HYPERQUEUE_VENV="$CACHE/hyperqueue-$HYPERQUEUE_VERSION"

# Debian's containerd, unpacked. Installing it would start a service, or displace Docker's.
export CONTAINERD_FOLDER="$CACHE/containerd"

# Likewise its PostgreSQL, where that is not installed.
export POSTGRES_FOLDER="$CACHE/postgresql"

# Pulsar's client comes from conda-forge, whose later builds need a newer libstdc++ than Debian 12's.
export PULSAR_CLIENT_VERSION=3.5.1
export PULSAR_CLIENT_ENV="$CACHE/libpulsar-$PULSAR_CLIENT_VERSION"

# The folder for the jars of the broker that tests/replicas/broker/pom.xml pins.
broker_folder() {
  echo "$CACHE/pulsar-broker-$(sha256sum <tests/replicas/broker/pom.xml | cut -c1-12)"
}

# Debian's Prometheus, unpacked for its promtool.
export PROMETHEUS_FOLDER="$CACHE/prometheus"

# venv_of SUITE: the folder for the packages that tests/compat/SUITE/requirements.txt pins.
venv_of() {
  echo "$CACHE/$1-$(sha256sum <"tests/compat/$1/requirements.txt" | cut -c1-12)"
}

# The folder for the packages that tests/compat/oidc/package-lock.json pins.
node_folder() {
  echo "$CACHE/node-$(sha256sum <tests/compat/oidc/package-lock.json | cut -c1-12)"
}

# And for those that web/package-lock.json pins.
web_folder() {
  echo "$CACHE/web-$(sha256sum <web/package-lock.json | cut -c1-12)"
}

step() {
  printf '\n==> %s\n' "$*" >&2
}

fail() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# usage STATUS: prints the comment at the top of the running script.
usage() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "scripts/${0##*/}" >&$(($1 == 0 ? 1 : 2))
  exit "$1"
}

# configure PRESET [CMAKE ARGUMENT...]
configure() {
  local flags=(-DARMADA_TESTS=ON -DARMADA_WERROR=ON)
  if [[ -e $PULSAR_CLIENT_ENV/complete ]]; then
    flags+=("-DPULSAR_INCLUDE_DIR=$PULSAR_CLIENT_ENV/include")
  fi
  cmake --preset "$1" --log-level=WARNING "${flags[@]}" "${@:2}" >/dev/null
}

build_programs() {
  step "Building (the first time takes some minutes)"
  # With the compiler that we test, the flags are those of scripts/test, so that no script makes
  # another build again. Another compiler's new warnings must not stop a first try.
  local flags=()
  if [[ $("${CXX:-c++}" -dumpversion 2>/dev/null) == 12 ]]; then
    flags=(-DARMADA_WERROR=ON)
  fi
  cmake --preset release --log-level=WARNING "${flags[@]}" >/dev/null
  cmake --build --preset release --target armadactl armadad
}

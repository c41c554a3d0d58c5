# shellcheck shell=bash
# What the cluster needs from the machine, and what it fetches into CLUSTER_TOOLS. Nothing is installed system-wide.

CONDA_PACKAGES=(kubernetes-{server,node,client}"=$KUBERNETES_VERSION" etcd minio-server)
DEBIAN_PACKAGES=(containerd runc containernetworking-plugins busybox-static)
# For the tests of config/. They have folders of their own, so that a change here does not replace a running cluster.
CONDA_CHECKERS=(kubernetes-helm)
# Debian has Firefox, but not its driver.
CONDA_BROWSER=(geckodriver)
DEBIAN_CHECKERS=(prometheus prometheus-alertmanager lua5.1)
# What we compare with, if CLUSTER_PEERS is set.
CONDA_PEERS=(stern ripgrep time)
# Runs npm's oidc-provider, for the tests of sign-in.
CONDA_PROVIDER=(nodejs=22)

# A folder is current when it records the package list that it was made from.
holds() { [[ $(cat "$1/.packages" 2>/dev/null) == "${*:2}" ]]; }

need() { command -v "$1" >/dev/null || die "'$1' is missing: $2"; }

check_prerequisites() {
  ((EUID == 0)) || die "the cluster needs root, to run containers: use 'sudo -E env \"PATH=\$PATH\" make ...'," \
    "or 'make test-unit', which needs no cluster"
  { holds "$CONDA_ROOT" "${CONDA_PACKAGES[@]}" && holds "$CONDA_CHECKERS_ROOT" "${CONDA_CHECKERS[@]}" &&
    holds "$PROVIDER_ROOT" "${CONDA_PROVIDER[@]}"; } ||
    need micromamba "it fetches Kubernetes, etcd, Helm and Node.js from conda-forge; install it and put it on PATH"
  { holds "$DEBIAN_ROOT" "${DEBIAN_PACKAGES[@]}" && holds "$DEBIAN_CHECKERS_ROOT" "${DEBIAN_CHECKERS[@]}"; } ||
    need apt-get "containerd comes from Debian's packages, so the cluster needs Debian or a derivative"
  local pair
  for pair in unshare:util-linux nsenter:util-linux flock:util-linux ip:iproute2 pgrep:procps openssl:openssl jq:jq; do
    need "${pair%:*}" "install the package ${pair#*:}"
  done
  unshare --fork --pid --mount --net --cgroup true 2>/dev/null ||
    die "this machine does not let root create namespaces; in a container, run it privileged"
}

fetch_tools() (
  mkdir -p "$CLUSTER_TOOLS"
  exec 9>"$CLUSTER_TOOLS/lock"
  flock 9
  fetch_conda_packages "$CONDA_ROOT" "${CONDA_PACKAGES[@]}"
  fetch_conda_packages "$CONDA_CHECKERS_ROOT" "${CONDA_CHECKERS[@]}"
  fetch_conda_packages "$CONDA_BROWSER_ROOT" "${CONDA_BROWSER[@]}"
  [[ -z ${CLUSTER_PEERS:-} ]] || fetch_conda_packages "$CONDA_PEERS_ROOT" "${CONDA_PEERS[@]}"
  fetch_debian_packages "$DEBIAN_ROOT" "${DEBIAN_PACKAGES[@]}"
  fetch_debian_packages "$DEBIAN_CHECKERS_ROOT" "${DEBIAN_CHECKERS[@]}"
  fetch_conda_packages "$PROVIDER_ROOT" "${CONDA_PROVIDER[@]}"
  fetch_npm_packages "$PROVIDER_ROOT" "$HERE/../e2e/sign_in/provider"
)

# Installs what a folder's lock file names, with the Node.js that is in the root.
fetch_npm_packages() {
  local root=$1 lock
  lock=$(sha256sum <"$2/package-lock.json")
  ! holds "$root/npm" "$lock" || return 0
  echo "cluster: fetching npm's packages into $root/npm" >&2
  mkdir -p "$root/npm"
  cp "$2"/package{,-lock}.json "$root/npm"
  (cd "$root/npm" && PATH=$root/bin:$PATH npm ci --silent --ignore-scripts --no-audit --no-fund >&2) ||
    die "could not fetch npm's packages"
  echo "$lock" >"$root/npm/.packages"
}

fetch_conda_packages() {
  local root=$1
  shift
  ! holds "$root" "$@" || return 0
  echo "cluster: fetching $* into $root" >&2
  rm -rf "$root"
  micromamba create --quiet --yes --prefix "$root" --override-channels --channel conda-forge \
    "$@" >&2 || die "could not fetch packages from conda-forge"
  echo "$*" >"$root/.packages"
}

fetch_debian_packages() {
  local root=$1
  shift
  ! holds "$root" "$@" || return 0
  echo "cluster: fetching $* into $root" >&2
  rm -rf "$root"
  mkdir -p "$root/downloads"
  # One unreachable third-party source fails the update, and does not matter here.
  apt-get update -qq >&2 || true
  (cd "$root/downloads" && apt-get download -qq -o APT::Sandbox::User=root "$@") ||
    die "could not fetch Debian's packages"
  local package
  for package in "$root"/downloads/*.deb; do dpkg-deb --extract "$package" "$root"; done
  rm -r "$root/downloads"
  echo "$*" >"$root/.packages"
}

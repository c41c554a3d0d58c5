# shellcheck shell=bash
# What the cluster needs from the machine, and what it fetches into CLUSTER_TOOLS. Nothing is installed system-wide.

CONDA_PACKAGES=(kubernetes-{server,node,client}"=$KUBERNETES_VERSION" etcd minio-server)
DEBIAN_PACKAGES=(containerd runc containernetworking-plugins busybox-static)

# A folder is current when it records the package list that it was made from.
holds() { [[ $(cat "$1/.packages" 2>/dev/null) == "${*:2}" ]]; }

need() { command -v "$1" >/dev/null || die "'$1' is missing: $2"; }

check_prerequisites() {
  ((EUID == 0)) || die "the cluster needs root, to run containers: use 'sudo -E env \"PATH=\$PATH\" make ...'," \
    "or 'make test-unit', which needs no cluster"
  holds "$CONDA_ROOT" "${CONDA_PACKAGES[@]}" ||
    need micromamba "it fetches Kubernetes and etcd from conda-forge; install it and put it on PATH"
  holds "$DEBIAN_ROOT" "${DEBIAN_PACKAGES[@]}" ||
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
  holds "$CONDA_ROOT" "${CONDA_PACKAGES[@]}" || fetch_conda_packages
  holds "$DEBIAN_ROOT" "${DEBIAN_PACKAGES[@]}" || fetch_debian_packages
)

fetch_conda_packages() {
  echo "cluster: fetching ${CONDA_PACKAGES[*]} into $CONDA_ROOT" >&2
  rm -rf "$CONDA_ROOT"
  micromamba create --quiet --yes --prefix "$CONDA_ROOT" --override-channels --channel conda-forge \
    "${CONDA_PACKAGES[@]}" >&2 || die "could not fetch packages from conda-forge"
  echo "${CONDA_PACKAGES[*]}" >"$CONDA_ROOT/.packages"
}

fetch_debian_packages() {
  echo "cluster: fetching ${DEBIAN_PACKAGES[*]} into $DEBIAN_ROOT" >&2
  rm -rf "$DEBIAN_ROOT"
  mkdir -p "$DEBIAN_ROOT/downloads"
  # One unreachable third-party source fails the update, and does not matter here.
  apt-get update -qq >&2 || true
  (cd "$DEBIAN_ROOT/downloads" && apt-get download -qq -o APT::Sandbox::User=root "${DEBIAN_PACKAGES[@]}") ||
    die "could not fetch Debian's packages"
  local package
  for package in "$DEBIAN_ROOT"/downloads/*.deb; do dpkg-deb --extract "$package" "$DEBIAN_ROOT"; done
  rm -r "$DEBIAN_ROOT/downloads"
  echo "${DEBIAN_PACKAGES[*]}" >"$DEBIAN_ROOT/.packages"
}

# shellcheck shell=bash disable=SC2034
# Settings that every script of the cluster shares.

die() {
  echo "cluster: $*" >&2
  exit 1
}

[[ $(uname -s) == Linux ]] || die "the cluster needs Linux; 'make test-unit' runs anywhere"

CLUSTER_STATE=$(realpath -m "${CLUSTER_STATE:-/tmp/logcollection-cluster}")
CLUSTER_TOOLS=$(realpath -m "${CLUSTER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/logcollection}")
KUBERNETES_VERSION=${CLUSTER_KUBERNETES:-1.34.3}
CONDA_ROOT=$CLUSTER_TOOLS/kubernetes-$KUBERNETES_VERSION
DEBIAN_ROOT=$CLUSTER_TOOLS/runtime
CONDA_CHECKERS_ROOT=$CLUSTER_TOOLS/conda-checkers
DEBIAN_CHECKERS_ROOT=$CLUSTER_TOOLS/debian-checkers
CONDA_PEERS_ROOT=$CLUSTER_TOOLS/conda-peers
PROVIDER_ROOT=$CLUSTER_TOOLS/oidc-provider
CONDA_BROWSER_ROOT=$CLUSTER_TOOLS/conda-browser
KUBECONFIG=$CLUSTER_STATE/kubeconfig
PATH=$CONDA_PEERS_ROOT/bin:$CONDA_CHECKERS_ROOT/bin:$DEBIAN_CHECKERS_ROOT/usr/bin:$PATH
PATH=$CONDA_ROOT/bin:$DEBIAN_ROOT/usr/bin:$DEBIAN_ROOT/usr/sbin:$PATH:/usr/sbin:/sbin:$CONDA_BROWSER_ROOT/bin
export CLUSTER_STATE CLUSTER_TOOLS KUBECONFIG PATH

# A running cluster keeps the shape that it was started with.
# shellcheck source=/dev/null
[[ ${1:-} == @(up|with) || ! -e $CLUSTER_STATE/shape ]] || source "$CLUSTER_STATE/shape"
export CLUSTER_WORKERS=${CLUSTER_WORKERS:-0} CLUSTER_IP_FAMILY=${CLUSTER_IP_FAMILY:-4}
[[ $CLUSTER_WORKERS == [0-9] ]] || die "CLUSTER_WORKERS must be 0 to 9"

# The first node's address is that of the `kubernetes` Service, so pods reach the API server without kube-proxy.
# Nodes are numbered from 0, and share a LAN on which the first one routes between their pods.
case $CLUSTER_IP_FAMILY in
  4)
    NODE_IP=10.96.0.1 NODE_HOST=$NODE_IP SERVICE_RANGE=10.96.0.0/16 CLUSTER_RANGE=10.0.0.0/8 LAN_PREFIX=24
    lan_address() { echo "10.97.0.1$1"; }
    pod_range() { echo "10.$((244 + $1)).0.0/16"; }
    ;;
  6)
    NODE_IP=fd00:96::1 NODE_HOST=[$NODE_IP] SERVICE_RANGE=fd00:96::/112 CLUSTER_RANGE=fd00::/16 LAN_PREFIX=64
    lan_address() { echo "fd00:97::1$1"; }
    pod_range() { echo "fd00:244:$1::/64"; }
    ;;
  *) die "CLUSTER_IP_FAMILY must be 4 or 6" ;;
esac
export CLUSTER_NODE_IP=$NODE_IP
# Only a folder that holds this file is ever removed.
MARKER=.logcollection-cluster

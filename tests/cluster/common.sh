# shellcheck shell=bash disable=SC2034
# Settings that every script of the cluster shares.

die() {
  echo "cluster: $*" >&2
  exit 1
}

[[ $(uname -s) == Linux ]] || die "the cluster needs Linux; 'make test-unit' runs anywhere"

CLUSTER_STATE=$(realpath -m "${CLUSTER_STATE:-/tmp/logcollection-cluster}")
CLUSTER_TOOLS=$(realpath -m "${CLUSTER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/logcollection}")
KUBERNETES_VERSION=1.34.3
CONDA_ROOT=$CLUSTER_TOOLS/kubernetes-$KUBERNETES_VERSION
DEBIAN_ROOT=$CLUSTER_TOOLS/runtime
CONDA_CHECKERS_ROOT=$CLUSTER_TOOLS/conda-checkers
DEBIAN_CHECKERS_ROOT=$CLUSTER_TOOLS/debian-checkers
CONDA_PEERS_ROOT=$CLUSTER_TOOLS/conda-peers
KUBECONFIG=$CLUSTER_STATE/kubeconfig
PATH=$CONDA_PEERS_ROOT/bin:$CONDA_CHECKERS_ROOT/bin:$DEBIAN_CHECKERS_ROOT/usr/bin:$PATH
PATH=$CONDA_ROOT/bin:$DEBIAN_ROOT/usr/bin:$DEBIAN_ROOT/usr/sbin:$PATH:/usr/sbin:/sbin
export CLUSTER_STATE CLUSTER_TOOLS KUBECONFIG PATH

# The node's address is that of the `kubernetes` Service, so pods reach the API server without kube-proxy.
NODE_IP=10.96.0.1
# Only a folder that holds this file is ever removed.
MARKER=.logcollection-cluster

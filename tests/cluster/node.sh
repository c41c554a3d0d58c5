#!/usr/bin/env bash
# The first process in the cluster's namespaces: walls the node off from the machine, then runs the components.
set -euo pipefail
CLUSTER_STATE=$1
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
cd "$CLUSTER_STATE"
(($$ == 1)) || die "node.sh must not run outside its own namespaces: use 'cluster up'"

isolate_folders() {
  local folder
  for folder in /run /var/lib /var/log; do
    mkdir -p "root$folder"
    mount --bind "root$folder" "$folder"
  done
}

# Mounted afresh, each hierarchy is rooted at the caller's cgroup, so pods stay within the caller's limits.
isolate_cgroups() {
  local hierarchies target type options
  hierarchies=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,OPTIONS)
  mount -t tmpfs cgroups /sys/fs/cgroup
  while read -r target type options; do
    mkdir -p "$target"
    mount -t "$type" -o "$options" cgroup "$target"
  done <<<"$hierarchies"
}

# The kubelet insists on setting these, and no namespace covers them. It gets copies.
isolate_sysctls() {
  local setting
  for setting in kernel/panic kernel/panic_on_oops kernel/keys/root_maxbytes kernel/keys/root_maxkeys \
    vm/overcommit_memory vm/panic_on_oom; do
    mkdir -p "root/sysctl/${setting%/*}"
    cat "/proc/sys/$setting" >"root/sysctl/$setting"
    mount --bind "root/sysctl/$setting" "/proc/sys/$setting"
  done
}

# Runs a component again whenever it ends, except while `cluster stop` holds it.
supervise() {
  local files=components/$1
  while true; do
    while [[ -e $files.held ]]; do sleep 0.1; done
    "$@" &>>"log/$1" &
    echo $! >"$files.pid"
    wait $! || true
    rm "$files.pid"
    sleep 0.5
  done
}

# Else each pod adds an address to the node, at which Chromium cancels all its requests.
[[ ! -d /proc/sys/net/ipv6 ]] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
ip link set lo up
ip address add "$NODE_IP/32" dev lo
isolate_folders
isolate_cgroups
isolate_sysctls
mount --make-rshared /

supervise containerd --config containerd.toml &
supervise etcd --data-dir etcd --unsafe-no-fsync &
# The watch cache needs progress notifications that conda-forge's etcd does not send.
supervise kube-apiserver --watch-cache=false --etcd-servers http://127.0.0.1:2379 \
  --advertise-address "$NODE_IP" --secure-port 443 --service-cluster-ip-range 10.96.0.0/16 \
  --tls-cert-file pki/serving.crt --tls-private-key-file pki/serving.key \
  --client-ca-file pki/ca.crt --authorization-mode Node,RBAC \
  --kubelet-client-certificate pki/admin.crt --kubelet-client-key pki/admin.key \
  --kubelet-preferred-address-types InternalIP \
  --audit-policy-file audit.yaml --audit-log-path log/audit \
  --service-account-issuer https://kubernetes.default.svc \
  --service-account-key-file pki/tokens.key --service-account-signing-key-file pki/tokens.key &

until kubectl get --raw /readyz &>/dev/null; do sleep 0.25; done

controller=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0 --kube-api-qps 200 --kube-api-burst 400)
supervise kube-controller-manager "${controller[@]}" \
  --root-ca-file pki/ca.crt --service-account-private-key-file pki/tokens.key &
supervise kube-scheduler "${controller[@]}" &
supervise kubelet --config kubelet.yaml --kubeconfig kubeconfig --hostname-override node --node-ip "$NODE_IP" &
wait

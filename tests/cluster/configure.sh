#!/usr/bin/env bash
# Writes a new cluster's keys and configuration into CLUSTER_STATE.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
cd "$CLUSTER_STATE"
mkdir pki
printf '%s\n' "CLUSTER_WORKERS=$CLUSTER_WORKERS" "CLUSTER_IP_FAMILY=$CLUSTER_IP_FAMILY" >shape

certificate() {
  local name=$1 subject=$2
  openssl req -x509 -days 30 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 \
    -subj "$subject" -keyout "pki/$name.key" -out "pki/$name.crt" "${@:3}" 2>>log/openssl ||
    die "openssl could not make a certificate (version 3 is needed): $(tail -n 1 log/openssl)"
}

signed=(-CA pki/ca.crt -CAkey pki/ca.key -addext "basicConstraints=critical,CA:FALSE")
certificate ca /CN=logcollection-test-ca
certificate admin /O=system:masters/CN=admin "${signed[@]}"
certificate serving /CN=node "${signed[@]}" -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,DNS:kubernetes.default.svc"
openssl ecparam -genkey -noout -name prime256v1 -out pki/tokens.key

cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: test
contexts:
  - name: test
    context: {cluster: test, user: admin}
clusters:
  - name: test
    cluster:
      server: https://127.0.0.1:443
      certificate-authority-data: $(base64 -w0 pki/ca.crt)
users:
  - name: admin
    user:
      client-certificate-data: $(base64 -w0 pki/admin.crt)
      client-key-data: $(base64 -w0 pki/admin.key)
END

# Configures the node of this number, in the working directory.
configure_node() {
  mkdir -p cni log components
  jq --null-input --arg pods "$(pod_range "$1")" --arg cluster "$CLUSTER_RANGE" '{
    cniVersion: "0.4.0", name: "test",
    plugins: [{
      type: "bridge", bridge: "cni0", isGateway: true,
      ipam: {type: "host-local", subnet: $pods, routes: [{dst: $cluster}]}
    }]
  }' >cni/test.conflist

  cat >containerd.toml <<END
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "local.test/pause:1"
# A machine that is itself a container may not grant these.
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$DEBIAN_ROOT/usr/lib/cni"
conf_dir = "$PWD/cni"
END

  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
tlsCertFile: $CLUSTER_STATE/pki/serving.crt
tlsPrivateKeyFile: $CLUSTER_STATE/pki/serving.key
authentication:
  x509: {clientCAFile: $CLUSTER_STATE/pki/ca.crt}
containerLogMaxSize: ${CLUSTER_LOG_MAX_SIZE:-10Mi}
maxPods: 250
# It is renewed four times as often.
nodeLeaseDurationSeconds: 12

# The kubelet is a guest here: it manages none of the machine's resources.
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 100Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
maxOpenFiles: $(ulimit -Hn)
oomScoreAdj: 0
resolvConf: ""
END

  # A crash loop turns in seconds, not minutes. An older kubelet refuses the gate.
  [[ $KUBERNETES_VERSION == 1.3[01].* ]] || cat >>kubelet.yaml <<END
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 3s}
END
}

configure_node 0
for number in $(seq "$CLUSTER_WORKERS"); do
  mkdir "worker-$number"
  (cd "worker-$number" && configure_node "$number")
  sed "s#//127.0.0.1#//$NODE_HOST#" kubeconfig >"worker-$number/kubeconfig"
done

# The components all act as the administrator, so this log holds what the programs under test asked for.
cat >audit.yaml <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ["system:serviceaccounts"]}
END

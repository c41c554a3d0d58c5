# The chart of a release names its image. In a checkout, build one and name it here.
image:
  repository: logcollection
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
# Secrets in the release's namespace. They are copied to the agents', unless it has its own of the same names.
imagePullSecrets: []

# Collects every batch workload in every namespace, and lets each namespace's users read its logs. See docs/collect.md.
clusterLogCollection:
  enabled: false
  name: all
  namespaceSelector: {}
  # A LogCollection's spec, such as {retention: 90d}.
  template: {}

store:
  # An s3://, gs:// or az:// URL. If empty, logs are stored on the volume.
  url: ""
  # A Secret whose keys become the operator's variables, such as AWS_ACCESS_KEY_ID.
  secretName: ""

# Holds the spool, and the logs unless store.url is set. It is kept on uninstall.
persistence:
  size: 50Gi
  # The cluster's default if empty.
  storageClassName: ""
  # A claim to use in place of the chart's own.
  existingClaim: ""

# Each shard's name and its number of replicas, such as {default: 2, large: 1}. Replicas past the first are standbys.
# It needs store.url, and uses no volume. See docs/scaling.md.
shards: {}

# Serve only these namespaces, which must exist, and get no access to pods elsewhere. All if empty.
namespaces: []
# Grant pods/exec in these namespaces, for `rayFiles: true`.
rayFilesNamespaces: []
# Withhold pods/attach, through which the operator tells a slow progress bar from a hang. See docs/reference/stuck.md.
withoutAttach: false

# The pod's port for the read API. The API server must be able to reach it, and EKS and GKE leave this one open.
# On Fargate, where the kubelet has it, choose another, such as 9443.
readPort: 10250

# This site's own causes of failure, such as [{cause: NoLicence, class: Auth, pattern: seats are taken}]. A change
# restarts the operator. See docs/reference/why.md.
causeRules: []

# Forwards stored lines, gaps and verdicts over OTLP/HTTP. See docs/forwarding.md.
otlp:
  # Such as http://otel-collector.monitoring:4318. /v1/logs is added.
  endpoint: ""
  # A Secret whose key `headers` has one `Name: value` on each line. A change needs no restart.
  headersSecret: ""
  # A ConfigMap whose key `ca.crt` has the certificates to trust for the endpoint.
  caConfigMap: ""
  # Resource attributes for all that is forwarded, such as {k8s.cluster.name: east}.
  attributes: {}

# Posts an alert for each run that fails or is stuck. See docs/alertmanager.md.
alertmanager:
  # Each replica's, such as http://alertmanager-operated.monitoring:9093.
  urls: []
  # Whether alerts quote the error's line, which is log text.
  evidence: false
# Where people reach the viewer, for links and for sign-in. It may have a path.
externalURL: ""

# Lets people sign in to the viewer. It needs externalURL. An empty value leaves the flag's default. See docs/sign-in.md.
oidc:
  issuer: ""
  clientID: ""
  # A Secret with the key client-secret. If empty, the client is a public one.
  secretName: ""
  # The provider's CA, in a file from `volumes`.
  caFile: ""
  # Give these four the values that the API server has.
  usernameClaim: ""
  usernamePrefix: ""
  groupsClaim: ""
  groupsPrefix: ""
  # Such as {hd: example.com}.
  requiredClaims: {}
  # Besides openid, email and profile.
  extraScopes: []
  sessionLength: ""

# An Ingress for the host and the path of externalURL.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # The host's certificate. If empty, the controller uses its default one.
  tlsSecretName: ""

# Of the operator's own log: json or text.
logFormat: json
# More variables, as in a pod. Each of the operator's flags has one, such as LOGCOLLECTION_MAX_RETENTION.
env: []

# A DaemonSet that reads the nodes' log files, in the privileged namespace logcollection-agent.
# See docs/reference/agent.md.
# If you have made that namespace yourself, it stays yours, and needs the privileged Pod Security profile.
agent:
  enabled: true
  # The kubelet's podLogsDir.
  logDir: /var/log/pods
  # Such as LOGCOLLECTION_MAX_HELD.
  env: []
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  # Whether to add OpenShift's SecurityContextConstraints for the agent. If null, it is added on OpenShift.
  securityContextConstraints: null
  # With SELinux, except on OpenShift, add seLinuxOptions of a type that may read the logs.
  podSecurityContext:
    runAsUser: 0
    runAsGroup: 0
    seccompProfile:
      type: RuntimeDefault
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: type, operator: NotIn, values: [virtual-kubelet]}
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
  priorityClassName: ""

monitoring:
  # A ServiceMonitor, a PrometheusRule and a Grafana dashboard. Needs the Prometheus Operator's definitions.
  enabled: false
  # For those three. kube-prometheus-stack selects by `release`.
  labels: {}

networkPolicy:
  enabled: true
  # Who may scrape the metrics, which name every tenant's collections. Nobody if empty.
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
    - namespaceSelector:
        matchLabels:
          metrics: enabled

# For workload identity.
serviceAccountAnnotations: {}
podLabels: {}
podAnnotations: {}

# No CPU limit: a throttled reader falls behind log rotation, and loses lines.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# On OpenShift, set the three IDs to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
# More volumes, as in a pod: a private CA's certificate, say.
volumes: []
volumeMounts: []

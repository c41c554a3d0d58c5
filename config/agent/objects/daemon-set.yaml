apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: logcollection-agent
  namespace: logcollection-agent
  annotations:
    # The operator works without any agent, so a node that takes none must not hold up a sync.
    argocd.argoproj.io/ignore-healthcheck: "true"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: logcollection
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: logcollection
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: logcollection-agent
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # GPU nodes are mostly tainted.
      tolerations:
        - operator: Exists
      # A virtual kubelet has no log files.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
      # Root owns the files, so no capability is needed to read them.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: logcollection:0.2.0
          imagePullPolicy: IfNotPresent
          args: [agent]
          env:
            - {name: LOGCOLLECTION_LOG_FORMAT, value: json}
            - {name: LOGCOLLECTION_OPERATOR_NAMESPACE, value: logcollection-system}
            - {name: LOGCOLLECTION_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: LOGCOLLECTION_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: LOGCOLLECTION_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: LOGCOLLECTION_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          ports:
            - name: logs
              containerPort: 8082
            - name: metrics
              containerPort: 8080
          # No liveness probe: a restart lets go of every file that is held.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: logs
              mountPath: /var/log/pods
              readOnly: true
      volumes:
        - name: logs
          hostPath: {path: /var/log/pods, type: Directory}

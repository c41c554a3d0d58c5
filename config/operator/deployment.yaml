apiVersion: apps/v1
kind: Deployment
metadata:
  name: logcollection-operator
  namespace: logcollection-system
  labels:
    logcollection.dev/shard: default
spec:
  # An archive has one writer, and the volume one node.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: logcollection
      app.kubernetes.io/component: operator
      # Without shards too: a selector cannot be changed, and with config/shards this becomes the default shard.
      logcollection.dev/shard: default
  template:
    metadata:
      labels:
        app.kubernetes.io/name: logcollection
        app.kubernetes.io/component: operator
        logcollection.dev/shard: default
    spec:
      serviceAccountName: logcollection-operator
      # The Service's variables would land among the operator's own, which also start with LOGCOLLECTION_.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise every start waits while the kubelet visits each stored file.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: logcollection:0.2.0
          imagePullPolicy: IfNotPresent
          args: [run]
          # With a bucket as the store, the spool is ./spool.
          workingDir: /var/lib/logcollection
          env:
            - name: LOGCOLLECTION_STORE
              value: /var/lib/logcollection/store
            - name: LOGCOLLECTION_LOG_FORMAT
              value: json
            # The kubelet's port, which a managed control plane's firewall leaves open.
            - name: LOGCOLLECTION_LISTEN
              value: "[::]:10250"
            - name: LOGCOLLECTION_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: LOGCOLLECTION_POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            # config/agent/remove takes this out.
            - name: LOGCOLLECTION_AGENT_NAMESPACE
              value: logcollection-agent
          ports:
            - name: read
              containerPort: 10250
            - name: metrics
              containerPort: 8080
          # The port opens once the spool has been read back, which takes a while if it is full.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: a throttled reader falls behind log rotation, and loses lines.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: data
              mountPath: /var/lib/logcollection
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: logcollection-data

# A Workflow whose step `output` prints what its PyTorchJob's pods do, so that Argo's UI shows it. See docs/argo.md.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: shown-jobs
spec:
  # The job, and not the Workflow: a follow ends with its run, and the Workflow would wait for the follow.
  workload:
    kind: PyTorchJob
    selector:
      matchLabels: {output: shown}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: show-output
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: show-output
rules:
  # Argo's executor reports each step's result.
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  # The steps `submit` and `result`.
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs]
    verbs: [create, get]
  # The step `output`.
  - apiGroups: [logcollection.dev]
    resources: [logcollections/log]
    resourceNames: [shown-jobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: show-output
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: show-output}
subjects: [{kind: ServiceAccount, name: show-output}]
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: show-output
spec:
  serviceAccountName: show-output
  entrypoint: main
  volumes:
    - name: logcollection
      projected:
        sources: [{serviceAccountToken: {audience: logcollection, path: token}}]
  templates:
    - name: main
      steps:
        - [{name: submit, template: submit}]
        # Failing to show the output does not fail the training.
        - [{name: output, template: output, continueOn: {failed: true, error: true}}]
        - [{name: result, template: result}]

    - name: submit
      resource:
        action: create
        setOwnerReference: true
        manifest: |
          apiVersion: kubeflow.org/v1
          kind: PyTorchJob
          metadata:
            name: train-{{workflow.uid}}
            labels: {output: shown}
          spec:
            # A pod that outlived the job would keep the follow going.
            runPolicy: {cleanPodPolicy: Running}
            pytorchReplicaSpecs:
              Master: &replica
                restartPolicy: Never
                template:
                  spec:
                    containers:
                      - name: pytorch
                        image: busybox:1.37
                        command: [sh, -c, 'for step in 1 2 3; do echo "rank $RANK, step $step"; sleep 5; done']
              Worker: *replica

    - name: output
      container:
        image: logcollection:0.2.0
        command: [kubectl-logcollection]
        args: [logs, shown-jobs, --follow, --prefix, --run, "train-{{workflow.uid}}", --namespace, "{{workflow.namespace}}"]
        env:
          - {name: LOGCOLLECTION_OPERATOR_URL, value: "https://logcollection-operator.logcollection-system:8081"}
          - {name: LOGCOLLECTION_TOKEN_FILE, value: /var/run/logcollection/token}
        volumeMounts: [{name: logcollection, mountPath: /var/run/logcollection}]

    # `logs` succeeds however the job ended, so this step gives the Workflow the job's outcome.
    - name: result
      resource:
        action: get
        successCondition: status.replicaStatuses.Master.succeeded > 0
        failureCondition: status.replicaStatuses.Master.failed > 0, status.replicaStatuses.Worker.failed > 0
        manifest: |
          apiVersion: kubeflow.org/v1
          kind: PyTorchJob
          metadata:
            name: train-{{workflow.uid}}

# Generated from config/rbac/cluster-role.yaml by config/generate. Do not edit.
# The operator can change no pod and no workload, and can read no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: logcollection-operator
rules:
  # Learn what to collect. `patch` adds and removes the finalizer of `deletionPolicy: Delete`.
  - apiGroups: [logcollection.dev]
    resources: [logcollections]
    verbs: [get, list, watch, patch]
  # Keep the collections of a ClusterLogCollection.
  - apiGroups: [logcollection.dev]
    resources: [logcollections]
    verbs: [create, update, delete]
  # Make the accounts through which a covered namespace's users read and change logs. The operator cannot create their tokens.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [logcollection-viewer, logcollection-editor]
    verbs: [get, create, patch]
  # Make those accounts' bindings.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [logcollection-viewer, logcollection-editor]
    verbs: [get, create, patch]
  # Bind them to the roles for stored logs, which the operator holds anyway.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [logcollection-log-reader, logcollection-log-editor]
    verbs: [bind]
  # Report progress and inconsistencies.
  - apiGroups: [logcollection.dev]
    resources: [logcollections/status]
    verbs: [patch]
  # Find a workload's pods, and see their containers start and end.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # Read what the containers print.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # See a silent container's progress bar, which containerd keeps out of the log until its line ends. Which of the
  # verbs that needs depends on the Kubernetes release.
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [get, create]
  # This grants nothing. The policy logcollection-output-only denies a container's input to whoever has it.
  - apiGroups: [logcollection.dev]
    resources: [attachments]
    verbs: [output-only]
  # Read warnings. An Event can be the only trace of an eviction, or of a pod that cannot be made.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Announce failed and stuck runs, inconsistencies, and changes to stored runs.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Archives are filed by namespace UID, so that a new namespace does not inherit the logs of an old namesake.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # Read a Workflow's steps, retries and outcome, and a CronWorkflow's labels.
  - apiGroups: [argoproj.io]
    resources: [workflows, cronworkflows]
    verbs: [list, watch]
  # Read the outcome of Kubeflow's jobs.
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs]
    verbs: [list, watch]
  # Read a TrainJob's outcome.
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, watch]
  # Read a JobSet's outcome, and trace pods through it to their TrainJob.
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  # Read a RayJob's outcome, and find the cluster of each of its tries.
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [list, watch]
  # Read a Volcano Job's retries and outcome.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [list, watch]
  # Read the outcome of Tekton's runs, and trace pods through a TaskRun to its PipelineRun.
  - apiGroups: [tekton.dev]
    resources: [pipelineruns, taskruns]
    verbs: [list, watch]
  # Read a SparkApplication's submissions and outcome.
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [list, watch]
  # Learn when a LeaderWorkerSet is made and deleted.
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  # Read what an AppWrapper wraps, and its resets and outcome.
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [list, watch]
  # Trace pods through StatefulSets to their LeaderWorkerSet.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, watch]
  # Read a Job's outcome, and trace pods through it to the workload that made it. Read a CronJob's labels.
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]

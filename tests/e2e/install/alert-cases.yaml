# For `promtool test rules`.
rule_files: [../../../config/monitoring/alerts.yaml]
tests:
  - name: an inconsistency alerts once, through a restart of the operator, until it heals
    interval: 1m
    input_series:
      - series: logcollection_inconsistencies{namespace="ml", collection="train", reason="FailedWithoutTermination", pod="old"}
        values: 0 2 2 stale
      - series: logcollection_inconsistencies{namespace="ml", collection="train", reason="FailedWithoutTermination", pod="new"}
        values: _x5 2 2 0x10
    alert_rule_test:
      - {eval_time: 0m, alertname: LogCollectionInconsistentStatus}
      - eval_time: 1m
        alertname: LogCollectionInconsistentStatus
        exp_alerts: &inconsistent
          - exp_labels: {severity: warning, namespace: ml, collection: train, reason: FailedWithoutTermination}
            exp_annotations:
              summary: A workload's status contradicts itself, so its result cannot be trusted.
              description: "ml/train has inconsistencies of reason FailedWithoutTermination: 2."
              command: kubectl describe lc train -n ml
              runbook: docs/alerts.md#logcollectioninconsistentstatus
      - {eval_time: 4m, alertname: LogCollectionInconsistentStatus, exp_alerts: *inconsistent}
      - {eval_time: 6m, alertname: LogCollectionInconsistentStatus, exp_alerts: *inconsistent}
      - {eval_time: 13m, alertname: LogCollectionInconsistentStatus}

  - name: only gaps that nobody asked for alert
    interval: 1m
    input_series:
      - {series: 'logcollection_gaps{namespace="ml", collection="train", reason="Rotated"}', values: 3 3}
      - {series: 'logcollection_gaps{namespace="ml", collection="train", reason="LogRemoved"}', values: 0 0}
      - {series: 'logcollection_gaps{namespace="ml", collection="train", reason="SizeLimit"}', values: 1 1}
      - {series: 'logcollection_gaps{namespace="ml", collection="train", reason="Suspended"}', values: 1 1}
      - {series: 'logcollection_gaps{namespace="ml", collection="train", reason="EndUnconfirmed"}', values: 1 1}
      - {series: 'logcollection_gaps{namespace="ml", collection="train", reason="StartUnconfirmed"}', values: 1 1}
    alert_rule_test:
      - eval_time: 1m
        alertname: LogCollectionLogsLost
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ml, collection: train, reason: Rotated}
            exp_annotations:
              summary: Some of a workload's output could not be stored.
              description: "ml/train has gaps of reason Rotated: 3."
              command: kubectl logcollection streams train -n ml
              runbook: docs/alerts.md#logcollectionlogslost

  - name: a stall alerts if it lasts
    interval: 1m
    input_series:
      - {series: 'logcollection_stalled{namespace="ml", collection="train"}', values: 1x10}
      - {series: 'logcollection_stalled{namespace="ml", collection="mended"}', values: 1x3 0x6}
    alert_rule_test:
      - {eval_time: 3m, alertname: LogCollectionStalled}
      - eval_time: 6m
        alertname: LogCollectionStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ml, collection: train}
            exp_annotations:
              summary: A collection stores nothing until someone acts.
              description: ml/train is stalled. Its Stalled condition says why.
              command: kubectl describe lc train -n ml
              runbook: docs/alerts.md#logcollectionstalled

  - name: a failing store is one alert, whether collections or errors show it, and stray errors are none
    interval: 1m
    input_series:
      - {series: 'logcollection_store_healthy{namespace="ml", collection="a"}', values: 1x9 0x9 1x30}
      - {series: 'logcollection_store_healthy{namespace="ml", collection="b"}', values: 1x9 0x9 1x30}
      - {series: 'logcollection_store_errors_total{operation="put"}', values: 0+1x29 39+10x10}
      - {series: 'logcollection_store_request_duration_seconds_count{operation="put"}', values: 0+10x40}
    alert_rule_test:
      - {eval_time: 12m, alertname: LogCollectionStoreFailing}
      - eval_time: 16m
        alertname: LogCollectionStoreFailing
        exp_alerts: &failing
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The log store is failing or slow.
              description: Lines wait in the spool. Once that is full, reading pauses, and what the nodes drop meanwhile is lost.
              command: kubectl describe lc -A
              runbook: docs/alerts.md#logcollectionstorefailing
      - {eval_time: 28m, alertname: LogCollectionStoreFailing}
      - {eval_time: 38m, alertname: LogCollectionStoreFailing, exp_alerts: *failing}

  - name: a spool alerts when it stays nearly full
    interval: 1m
    input_series:
      - {series: logcollection_spool_bytes, values: 50x6 95 95 10 90x10}
      - {series: logcollection_spool_capacity_bytes, values: 100x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: LogCollectionSpoolFilling}
      - eval_time: 16m
        alertname: LogCollectionSpoolFilling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Lines arrive faster than the store takes them.
              description: The spool is 90% full. Reading pauses at 100%.
              command: kubectl logcollection list -A
              runbook: docs/alerts.md#logcollectionspoolfilling

  - name: a disk alerts when nearly full or soon full, and not when steady or mostly empty
    interval: 1m
    input_series:
      - {series: 'logcollection_volume_free_bytes{volume="spool"}', values: 50x20}
      - {series: 'logcollection_volume_free_bytes{volume="store"}', values: 320-1x20}
      - {series: 'logcollection_volume_free_bytes{volume="steady"}', values: 200x20}
      - {series: 'logcollection_volume_free_bytes{volume="bursting"}', values: 900-10x20}
      - {series: 'logcollection_volume_free_inodes{volume="crowded"}', values: 150x20}
      - {series: 'logcollection_volume_inodes{volume="crowded"}', values: 1000x20}
      - {series: 'logcollection_volume_free_inodes{volume="steady"}', values: 0x20}
      - {series: 'logcollection_volume_inodes{volume="steady"}', values: 0x20}
      - {series: 'logcollection_volume_size_bytes{volume="spool"}', values: 1000x20}
      - {series: 'logcollection_volume_size_bytes{volume="store"}', values: 1000x20}
      - {series: 'logcollection_volume_size_bytes{volume="steady"}', values: 1000x20}
      - {series: 'logcollection_volume_size_bytes{volume="bursting"}', values: 1000x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: LogCollectionVolumeFilling
        exp_alerts:
          - exp_labels: {severity: warning, volume: crowded}
            exp_annotations:
              summary: The operator's disk is nearly full, or will be within a day.
              description: The crowded's disk has 15% left.
              command: kubectl logcollection list -A
              runbook: docs/alerts.md#logcollectionvolumefilling
          - exp_labels: {severity: warning, volume: spool}
            exp_annotations:
              summary: The operator's disk is nearly full, or will be within a day.
              description: The spool's disk has 5% left.
              command: kubectl logcollection list -A
              runbook: docs/alerts.md#logcollectionvolumefilling
          - exp_labels: {severity: warning, volume: store}
            exp_annotations:
              summary: The operator's disk is nearly full, or will be within a day.
              description: The store's disk has 30% left.
              command: kubectl logcollection list -A
              runbook: docs/alerts.md#logcollectionvolumefilling

  - name: a watch alerts when it keeps failing, and not when the API server restarts
    interval: 1m
    input_series:
      - {series: logcollection_watch_errors_total, values: 0 15 30x15 45+15x15}
    alert_rule_test:
      - {eval_time: 3m, alertname: LogCollectionCannotWatch}
      - {eval_time: 15m, alertname: LogCollectionCannotWatch}
      - eval_time: 30m
        alertname: LogCollectionCannotWatch
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The operator cannot watch LogCollections, in one namespace or in all.
              description: Collections that are created or changed there go unnoticed. The operator's log says why.
              command: kubectl logs -n logcollection-system deployment/logcollection-operator
              runbook: docs/alerts.md#logcollectioncannotwatch

  - name: a kind's watch alerts once for all namespaces, also if it hangs on and off, and not for a moment's lag
    interval: 1m
    input_series:
      - series: logcollection_failing_watches{namespace="a", resource="pods", reason="Stale"}
        values: 1 stale _x8 1 stale 1 stale 1 stale 1 stale 1 stale 1
      - series: logcollection_failing_watches{namespace="b", resource="pods", reason="Failing"}
        values: _x10 1x10
      - series: logcollection_failing_watches{namespace="a", resource="replicasets.apps", reason="Forbidden"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 6m, alertname: LogCollectionWatchFailing}
      - eval_time: 19m
        alertname: LogCollectionWatchFailing
        exp_alerts:
          - exp_labels: {severity: critical, resource: pods}
            exp_annotations:
              summary: A watch fails, hangs or is behind, so new pods may go uncollected.
              description: "Namespaces in which the operator does not learn of changes to pods: 2."
              command: kubectl logs -n logcollection-system deployment/logcollection-operator
              runbook: docs/alerts.md#logcollectionwatchfailing

  - name: an operator alerts when it is gone or not ready, and not when it restarts
    interval: 1m
    input_series:
      - {series: logcollection_ready, values: 1 stale _ 0 1x5 0x9 1 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: LogCollectionOperatorAbsent}
      - {eval_time: 9m, alertname: LogCollectionOperatorAbsent}
      - eval_time: 16m
        alertname: LogCollectionOperatorAbsent
        exp_alerts: &absent
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No operator is collecting logs, or Prometheus cannot see it.
              description: The logs of pods that are deleted now are lost, and no other alert of this group can be relied on.
              command: kubectl describe pods -A -l app.kubernetes.io/name=logcollection
              runbook: docs/alerts.md#logcollectionoperatorabsent
      - {eval_time: 27m, alertname: LogCollectionOperatorAbsent, exp_alerts: *absent}

  - name: an agent alerts when it stays out of reach, and not when it restarts
    interval: 1m
    input_series:
      - {series: logcollection_unreachable_agents, values: 0 1 1 0x15 2x20}
    alert_rule_test:
      - {eval_time: 17m, alertname: LogCollectionAgentUnreachable}
      - eval_time: 36m
        alertname: LogCollectionAgentUnreachable
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The operator cannot reach a node agent.
              description: "Nodes that are read through pods/log instead, which can lose lines: 2."
              command: kubectl get pods -n logcollection-agent -o wide
              runbook: docs/alerts.md#logcollectionagentunreachable

  - name: a shard alerts when it stays without a leader, and not during a takeover
    interval: 1m
    input_series:
      - {series: 'logcollection_unserved_collections{shard="large"}', values: 3 stale _x7 3x8}
    alert_rule_test:
      - {eval_time: 6m, alertname: LogCollectionShardAbsent}
      - eval_time: 16m
        alertname: LogCollectionShardAbsent
        exp_alerts:
          - exp_labels: {severity: critical, shard: large}
            exp_annotations:
              summary: A shard has collections and no leader.
              description: "Collections that nobody collects, and whose status is out of date: 3."
              command: kubectl get lc -A -L logcollection.dev/shard
              runbook: docs/alerts.md#logcollectionshardabsent

  - name: one panic alerts for a quarter of an hour, and the operator's restart does not
    interval: 1m
    input_series:
      - {series: 'logcollection_task_panics_total{task="collection"}', values: 0x5 1x25 0x10}
      - {series: 'logcollection_task_panics_total{task="janitor"}', values: 0x42}
    alert_rule_test:
      - {eval_time: 5m, alertname: LogCollectionTaskPanicked}
      - eval_time: 7m
        alertname: LogCollectionTaskPanicked
        exp_alerts:
          - exp_labels: {severity: warning, task: collection}
            exp_annotations:
              summary: A task of the operator has hit a bug.
              description: A collection task panicked and was restarted. Its work waits while it keeps panicking.
              command: kubectl logs -n logcollection-system deployment/logcollection-operator
              runbook: docs/alerts.md#logcollectiontaskpanicked
      - {eval_time: 25m, alertname: LogCollectionTaskPanicked}
      - {eval_time: 35m, alertname: LogCollectionTaskPanicked}

  - name: failed and stuck runs alert at once, by class and by reason
    interval: 1m
    input_series:
      - {series: 'logcollection_failed_runs{namespace="ml", collection="all", class="GPUMemory"}', values: 0 2 0x10}
      - {series: 'logcollection_stuck_runs{namespace="ml", collection="all", reason="Silent"}', values: 0 1 0x10}
    alert_rule_test:
      - eval_time: 1m
        alertname: LogCollectionRunFailed
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ml, collection: all, class: GPUMemory}
            exp_annotations:
              summary: A run has failed.
              description: "ml/all has runs that failed in the last hour, of class GPUMemory: 2."
              command: kubectl logcollection runs -n ml --failed --since 2h
              runbook: docs/alerts.md#logcollectionrunfailed
      - eval_time: 1m
        alertname: LogCollectionRunStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ml, collection: all, reason: Silent}
            exp_annotations:
              summary: A run makes no progress.
              description: "ml/all has runs that are stuck, of reason Silent: 1."
              command: kubectl logcollection runs -n ml --stuck
              runbook: docs/alerts.md#logcollectionrunstuck
      - {eval_time: 8m, alertname: LogCollectionRunFailed}
      - {eval_time: 8m, alertname: LogCollectionRunStuck}

  - name: forwarding alerts when it is far behind, and for an hour when it drops something
    interval: 1m
    input_series:
      - {series: logcollection_forwarding_delay_seconds, values: 0+60x20 0x70}
      - {series: 'logcollection_forwarding_dropped_records_total{reason="Rejected"}', values: 0x5 7x85}
      - {series: 'logcollection_forwarding_dropped_records_total{reason="Trimmed"}', values: 0x90}
      - {series: logcollection_forwarding_expired_runs_total, values: 0x5 1x85}
    alert_rule_test:
      - {eval_time: 14m, alertname: LogCollectionForwardingBehind}
      - eval_time: 20m
        alertname: LogCollectionForwardingBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The OTLP receiver is down, refuses the operator, or does not keep up.
              description: Lines have waited in the archive for 20m 0s. None is lost until it expires or is trimmed.
              command: kubectl logs -n logcollection-system deployment/logcollection-operator
              runbook: docs/alerts.md#logcollectionforwardingbehind
      - {eval_time: 22m, alertname: LogCollectionForwardingBehind}
      - {eval_time: 4m, alertname: LogCollectionForwardingDropped}
      - eval_time: 30m
        alertname: LogCollectionForwardingDropped
        exp_alerts:
          - exp_labels: {severity: warning, reason: Rejected}
            exp_annotations:
              summary: Some lines will never reach the OTLP receiver.
              description: Lines were dropped from forwarding in the last hour, for the reason Rejected.
              command: kubectl logs -n logcollection-system deployment/logcollection-operator
              runbook: docs/alerts.md#logcollectionforwardingdropped
          - exp_labels: {severity: warning, reason: Expired}
            exp_annotations:
              summary: Some lines will never reach the OTLP receiver.
              description: Lines were dropped from forwarding in the last hour, for the reason Expired.
              command: kubectl logs -n logcollection-system deployment/logcollection-operator
              runbook: docs/alerts.md#logcollectionforwardingdropped
      - {eval_time: 80m, alertname: LogCollectionForwardingDropped}

  - name: posts that keep failing alert
    interval: 1m
    input_series:
      - {series: logcollection_alert_errors_total, values: 0+1x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: LogCollectionAlertsFailing}
      - eval_time: 12m
        alertname: LogCollectionAlertsFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The operator cannot post to an Alertmanager.
              description: Unless another replica of it takes them, nobody hears of failed and stuck runs.
              command: kubectl logs -n logcollection-system deployment/logcollection-operator
              runbook: docs/alerts.md#logcollectionalertsfailing

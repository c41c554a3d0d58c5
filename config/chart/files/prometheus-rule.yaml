# Generated from alerts.yaml by config/generate. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: logcollection
  namespace: logcollection-system
spec:
  groups:
    - name: logcollection
      rules:
        # The 5 minutes bridge a restart of the operator, which would otherwise resolve the alert and send it again.
        - alert: LogCollectionInconsistentStatus
          expr: max by (namespace, collection, reason) (max_over_time(logcollection_inconsistencies[5m])) > 0
          labels:
            severity: warning
          annotations:
            summary: A workload's status contradicts itself, so its result cannot be trusted.
            description: "{{ $labels.namespace }}/{{ $labels.collection }} has inconsistencies of reason {{ $labels.reason }}: {{ $value }}."
            command: kubectl describe lc {{ $labels.collection }} -n {{ $labels.namespace }}
            runbook: docs/alerts.md#logcollectioninconsistentstatus

        - alert: LogCollectionLogsLost
          expr: |-
            max by (namespace, collection, reason) (
              max_over_time(logcollection_gaps{reason!~"SizeLimit|Suspended|StartUnconfirmed|EndUnconfirmed"}[5m])
            ) > 0
          labels:
            severity: warning
          annotations:
            summary: Some of a workload's output could not be stored.
            description: "{{ $labels.namespace }}/{{ $labels.collection }} has gaps of reason {{ $labels.reason }}: {{ $value }}."
            command: kubectl logcollection streams {{ $labels.collection }} -n {{ $labels.namespace }}
            runbook: docs/alerts.md#logcollectionlogslost

        # These two count runs. With --alertmanager, the operator posts an alert for each run instead.
        - alert: LogCollectionRunFailed
          expr: max by (namespace, collection, class) (max_over_time(logcollection_failed_runs[5m])) > 0
          labels:
            severity: warning
          annotations:
            summary: A run has failed.
            description: "{{ $labels.namespace }}/{{ $labels.collection }} has runs that failed in the last hour, of class {{ $labels.class }}: {{ $value }}."
            command: kubectl logcollection runs -n {{ $labels.namespace }} --failed --since 2h
            runbook: docs/alerts.md#logcollectionrunfailed

        - alert: LogCollectionRunStuck
          expr: max by (namespace, collection, reason) (max_over_time(logcollection_stuck_runs[5m])) > 0
          labels:
            severity: warning
          annotations:
            summary: A run makes no progress.
            description: "{{ $labels.namespace }}/{{ $labels.collection }} has runs that are stuck, of reason {{ $labels.reason }}: {{ $value }}."
            command: kubectl logcollection runs -n {{ $labels.namespace }} --stuck
            runbook: docs/alerts.md#logcollectionrunstuck

        - alert: LogCollectionStalled
          expr: max by (namespace, collection) (logcollection_stalled) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A collection stores nothing until someone acts.
            description: "{{ $labels.namespace }}/{{ $labels.collection }} is stalled. Its Stalled condition says why."
            command: kubectl describe lc {{ $labels.collection }} -n {{ $labels.namespace }}
            runbook: docs/alerts.md#logcollectionstalled

        # One alert for the store, however many collections wait for it. The second half needs no collection at all.
        - alert: LogCollectionStoreFailing
          expr: |-
            count(logcollection_store_healthy == 0)
            or
            sum(rate(logcollection_store_errors_total[2m]))
              / sum(rate(logcollection_store_request_duration_seconds_count[2m])) > 0.5
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: The log store is failing or slow.
            description: Lines wait in the spool. Once that is full, reading pauses, and what the nodes drop meanwhile is lost.
            command: kubectl describe lc -A
            runbook: docs/alerts.md#logcollectionstorefailing

        - alert: LogCollectionSpoolFilling
          expr: max(logcollection_spool_bytes / logcollection_spool_capacity_bytes) > 0.8
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: Lines arrive faster than the store takes them.
            description: The spool is {{ $value | humanizePercentage }} full. Reading pauses at 100%.
            command: kubectl logcollection list -A
            runbook: docs/alerts.md#logcollectionspoolfilling

        # The reserve is at most 10%, so this comes well before any run is trimmed for it.
        # A burst on a mostly empty disk is no reason to wake anyone, so the forecast counts only below 40%.
        - alert: LogCollectionVolumeFilling
          expr: |-
            min by (volume) (
              logcollection_volume_free_bytes / logcollection_volume_size_bytes < 0.2
              or
              logcollection_volume_free_inodes / logcollection_volume_inodes < 0.2
              or
              logcollection_volume_free_bytes / logcollection_volume_size_bytes < 0.4
                and predict_linear(logcollection_volume_free_bytes[6h], 24 * 3600) < 0
            )
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The operator's disk is nearly full, or will be within a day.
            description: The {{ $labels.volume }}'s disk has {{ $value | humanizePercentage }} left.
            command: kubectl logcollection list -A
            runbook: docs/alerts.md#logcollectionvolumefilling

        - alert: LogCollectionAgentUnreachable
          expr: max(logcollection_unreachable_agents) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The operator cannot reach a node agent.
            description: "Nodes that are read through pods/log instead, which can lose lines: {{ $value }}."
            command: kubectl get pods -n logcollection-agent -o wide
            runbook: docs/alerts.md#logcollectionagentunreachable

        # A ready operator can still lose its rights, its definition or the API server.
        - alert: LogCollectionCannotWatch
          expr: sum(rate(logcollection_watch_errors_total[2m])) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The operator cannot watch LogCollections, in one namespace or in all.
            description: Collections that are created or changed there go unnoticed. The operator's log says why.
            command: kubectl logs -n logcollection-system deployment/logcollection-operator
            runbook: docs/alerts.md#logcollectioncannotwatch

        # A watch that hangs again each time it is restarted looks well in between, which the 2 minutes bridge.
        # A missing permission has its own alerts, above.
        - alert: LogCollectionWatchFailing
          expr: |-
            count by (resource) (
              max by (namespace, resource) (max_over_time(logcollection_failing_watches{reason=~"Failing|Stale"}[2m]))
            )
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: A watch fails, hangs or is behind, so new pods may go uncollected.
            description: "Namespaces in which the operator does not learn of changes to {{ $labels.resource }}: {{ $value }}."
            command: kubectl logs -n logcollection-system deployment/logcollection-operator
            runbook: docs/alerts.md#logcollectionwatchfailing

        - alert: LogCollectionAlertsFailing
          expr: sum(rate(logcollection_alert_errors_total[3m])) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The operator cannot post to an Alertmanager.
            description: Unless another replica of it takes them, nobody hears of failed and stuck runs.
            command: kubectl logs -n logcollection-system deployment/logcollection-operator
            runbook: docs/alerts.md#logcollectionalertsfailing

        - alert: LogCollectionForwardingBehind
          expr: max(logcollection_forwarding_delay_seconds) > 900
          labels:
            severity: warning
          annotations:
            summary: The OTLP receiver is down, refuses the operator, or does not keep up.
            description: Lines have waited in the archive for {{ $value | humanizeDuration }}. None is lost until it expires or is trimmed.
            command: kubectl logs -n logcollection-system deployment/logcollection-operator
            runbook: docs/alerts.md#logcollectionforwardingbehind

        - alert: LogCollectionForwardingDropped
          expr: |-
            sum by (reason) (
              increase(logcollection_forwarding_dropped_records_total[1h])
              or
              label_replace(increase(logcollection_forwarding_expired_runs_total[1h]), "reason", "Expired", "", "")
            ) > 0
          labels:
            severity: warning
          annotations:
            summary: Some lines will never reach the OTLP receiver.
            description: Lines were dropped from forwarding in the last hour, for the reason {{ $labels.reason }}.
            command: kubectl logs -n logcollection-system deployment/logcollection-operator
            runbook: docs/alerts.md#logcollectionforwardingdropped

        - alert: LogCollectionTaskPanicked
          expr: sum by (task) (increase(logcollection_task_panics_total[15m])) > 0
          labels:
            severity: warning
          annotations:
            summary: A task of the operator has hit a bug.
            description: A {{ $labels.task }} task panicked and was restarted. Its work waits while it keeps panicking.
            command: kubectl logs -n logcollection-system deployment/logcollection-operator
            runbook: docs/alerts.md#logcollectiontaskpanicked

        - alert: LogCollectionShardAbsent
          expr: max by (shard) (logcollection_unserved_collections) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: A shard has collections and no leader.
            description: "Collections that nobody collects, and whose status is out of date: {{ $value }}."
            command: kubectl get lc -A -L logcollection.dev/shard
            runbook: docs/alerts.md#logcollectionshardabsent

        - alert: LogCollectionOperatorAbsent
          expr: absent(logcollection_ready == 1)
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No operator is collecting logs, or Prometheus cannot see it.
            description: The logs of pods that are deleted now are lost, and no other alert of this group can be relied on.
            command: kubectl describe pods -A -l app.kubernetes.io/name=logcollection
            runbook: docs/alerts.md#logcollectionoperatorabsent

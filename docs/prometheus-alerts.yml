# Alerts for hana-cdc sources. docs/operations.md explains the metrics; suit the thresholds to your tables.
groups:
  - name: hana-cdc
    rules:
      - alert: HanaCdcNotPolling
        expr: flink_jobmanager_job_operator_coordinator_enumerator_pollAge > 120000
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job_name }} sees no new changes"
          description: A seal is blocked or HANA is away. Look at the JobManager's log and at SYS.M_BLOCKED_TRANSACTIONS.
      - alert: HanaCdcJobGone
        expr: >-
          group by (job_name) (last_over_time(flink_jobmanager_job_operator_coordinator_enumerator_sealedEpoch[1d]) >= 0)
          unless group by (job_name) (flink_jobmanager_job_operator_coordinator_enumerator_sealedEpoch >= -1)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job_name }} has stopped, or its metrics have"
          description: Run hana-cdc status for the cause. If the job was retired, this ends after a day.
      - alert: HanaCdcFallingBehind
        expr: >-
          flink_taskmanager_job_task_operator_change_event_latency > 300000
          and flink_taskmanager_job_task_operator_pendingRecords > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} is more than five minutes behind"
          description: Look for backpressure from the sink, or raise the parallelism.
      - alert: HanaCdcSlotStuck
        expr: >-
          flink_jobmanager_job_operator_coordinator_enumerator_sealedEpoch
          > flink_jobmanager_job_operator_coordinator_enumerator_slotEpoch
          and changes(flink_jobmanager_job_operator_coordinator_enumerator_slotEpoch[1h]) == 0
          and flink_jobmanager_job_operator_coordinator_enumerator_isSnapshotting == 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} keeps the log from being purged"
          description: Its checkpoints do not complete, or a lane does not move.
      - alert: HanaCdcLogLarge
        expr: flink_jobmanager_job_operator_coordinator_enumerator_logRows > 1e8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The logs of {{ $labels.job_name }} hold over 100 million rows"
          description: Run hana-cdc status to find the slot that holds them, or lower capture.retention.
      - alert: HanaCdcLogNearlyFull
        expr: flink_jobmanager_job_operator_coordinator_enumerator_logFill > 75
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A log of {{ $labels.job_name }} is near its ceiling"
          description: Run hana-cdc status to find the table and the job that holds it, or raise capture.max-log-size.
      - alert: HanaCdcLogOverflowed
        expr: increase(flink_jobmanager_job_operator_coordinator_enumerator_numOverflows[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A log of {{ $labels.job_name }} reached its ceiling"
          description: Its table is mended from the mirror. Raise capture.max-log-size, or suspend the table around bulk loads.
      - alert: HanaCdcMended
        expr: increase(flink_jobmanager_job_operator_coordinator_enumerator_numMends[1h]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.job_name }} missed changes, and sends the difference from a mirror"
          description: The JobManager's log names the table and the cause. Versions that rows had in between are not sent.
      - alert: HanaCdcTablePaused
        expr: flink_jobmanager_job_operator_coordinator_enumerator_numTablesPaused > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job_name }} has paused a table over a gap"
          description: Run hana-cdc status for the table, the cause and the command that repairs it.
      - alert: HanaCdcNotAudited
        expr: flink_jobmanager_job_operator_coordinator_enumerator_auditAge > 7 * 86400000
        labels:
          severity: warning
        annotations:
          summary: "A table of {{ $labels.job_name }} has not been proved equal for a week"
          description: Run hana-cdc status to find it, and hana-cdc verify to audit it at full speed.
      - alert: HanaCdcTableSuspended
        expr: flink_jobmanager_job_operator_coordinator_enumerator_numTablesSuspended > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} emits nothing for a suspended table"
          description: Run hana-cdc status to find it, and hana-cdc resume once its transport or load is done.
      - alert: HanaCdcTriggersOff
        expr: flink_jobmanager_job_operator_coordinator_enumerator_numTablesComparing > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} keeps comparing a table whose triggers are off"
          description: Its changes come late, and each comparison reads all of it. Run hana-cdc status to find it, then hana-cdc resume.
      - alert: HanaCdcSchemaChanged
        expr: increase(flink_jobmanager_job_operator_coordinator_enumerator_numSchemaChanges[1h]) > 0
        labels:
          severity: info
        annotations:
          summary: "A table of {{ $labels.job_name }} has other columns"
          description: The JobManager's log names the table, and hana-cdc status the columns that no job reads.
      - alert: HanaCdcReconnecting
        expr: delta({__name__=~"flink_.+_numReconnects"}[15m]) > 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} keeps losing its connections to HANA"
          description: The job's log has each cause.
      - alert: HanaCdcInvalidText
        expr: delta(flink_taskmanager_job_task_operator_numReplacedTextValues[1h]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.job_name }} read text that is not valid Unicode"
          description: The TaskManager's log names the first column.

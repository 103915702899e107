# promtool test rules deploy/prometheus/alerts_test.yml
rule_files:
  - alerts.yml
evaluation_interval: 15s

tests:
  - name: a fallback alerts while its process lives, and not for a successor that chooses futex
    interval: 15s
    input_series:
      - {series: 'wakeup_backend_fallen_back_processes{source="fallen",reason="denied"}', values: 1x20 0x19}
      - {series: 'wakeup_backend_fallen_back_processes{source="fallen",reason="ring_failed"}', values: 0x40}
      - {series: 'wakeup_backend_fallbacks_total{source="fallen",reason="denied"}', values: 1x40}
      - {series: 'wakeup_backend_processes{source="fallen",backend="futex"}', values: 1x40}
    alert_rule_test:
      - eval_time: 2m
        alertname: WakeupFellBackFromRing
        exp_alerts:
          - exp_labels: {source: fallen, reason: denied, severity: info}
            exp_annotations:
              summary: "fallen fell back from io_uring to futex calls: denied"
              description: No wake is lost, but large batches take a system call per wake. Run wakebench doctor there.
      - {eval_time: 6m, alertname: WakeupFellBackFromRing, exp_alerts: []}

  - name: only waiters that are owed a wake and get none are no progress
    interval: 15s
    input_series:
      # Stuck from minute 2 to minute 8.
      - {series: 'wakeup_waiters{source="stuck"}', values: 7x40}
      - {series: 'wakeup_batch_size_sum{source="stuck"}', values: 0+100x8 800x23 900+100x7}
      - {series: 'wakeup_waiters{source="busy"}', values: 4096x40}
      - {series: 'wakeup_batch_size_sum{source="busy"}', values: 0+1x40}
      - {series: 'wakeup_waiters{source="unused"}', values: 0x40}
      - {series: 'wakeup_batch_size_sum{source="unused"}', values: 5x40}
      - {series: 'wakeup_waiters{source="senders_idle"}', values: 2x40}
      - {series: 'wakeup_batch_size_sum{source="senders_idle"}', values: 5x40}
      # A pipeline from New or OpenFile, whose leader has no work.
      - {series: 'wakeup_waiters{source="requests"}', values: 1x40}
      - {series: 'wakeup_batch_size_sum{source="requests"}', values: 5x40}
      - {series: 'wakeup_pipeline_has_leader{source="requests"}', values: 1x40}
      # The first waiter after a quiet spell, seen by one scrape.
      - {series: 'wakeup_waiters{source="rare"}', values: 0x23 1 0x15}
      - {series: 'wakeup_batch_size_sum{source="rare"}', values: 5x24 6x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: WakeupNoProgress, exp_alerts: []}
      - eval_time: 6m
        alertname: WakeupNoProgress
        exp_alerts:
          - exp_labels: {source: stuck, severity: warning}
            exp_annotations:
              summary: stuck has 7 waiters, and none has been woken for minutes
              description: Look for a batch function or lock holder that is stuck, or a process that is stopped.
      - {eval_time: 9m, alertname: WakeupNoProgress, exp_alerts: []}

  - name: only a drain that lasts, and has clients, is an outage
    interval: 1m
    input_series:
      - {series: 'wakeup_pipeline_draining{source="forgotten"}', values: 1x8}
      - {series: 'wakeup_pipeline_clients{source="forgotten"}', values: 4x8}
      - {series: 'wakeup_pipeline_draining{source="restarted"}', values: 1x2 0x5}
      - {series: 'wakeup_pipeline_clients{source="restarted"}', values: 4x8}
      - {series: 'wakeup_pipeline_draining{source="stopped"}', values: 1x8}
      - {series: 'wakeup_pipeline_clients{source="stopped"}', values: 0x8}
    alert_rule_test:
      - eval_time: 6m
        alertname: WakeupPipelineStillDraining
        exp_alerts:
          - exp_labels: {source: forgotten, severity: critical}
            exp_annotations:
              summary: forgotten has clients, and has refused their requests since a drain
              description: A drain lasts until Lead or Serve is next called. Start a leader or a standby, or finish the shutdown.

  - name: each level stalls by itself
    interval: 15s
    input_series:
      - {series: 'wakeup_syncrep_queue_depth{source="primary",level="write"}', values: 0x20}
      - {series: 'wakeup_syncrep_released_position{source="primary",level="write"}', values: 64x20}
      - {series: 'wakeup_syncrep_queue_depth{source="primary",level="flush"}', values: 9x20}
      - {series: 'wakeup_syncrep_released_position{source="primary",level="flush"}', values: 0+64x20}
      - {series: 'wakeup_syncrep_queue_depth{source="primary",level="apply"}', values: 3x20}
      - {series: 'wakeup_syncrep_released_position{source="primary",level="apply"}', values: 64x12 128+64x7}
    alert_rule_test:
      - eval_time: 2m
        alertname: WakeupQueueStalled
        exp_alerts:
          - exp_labels: {source: primary, level: apply, severity: critical}
            exp_annotations:
              summary: primary has 3 waiters at level apply, and its position stands still
              description: Too few standbys are connected and answering, or nothing advances the queue.
      - {eval_time: 4m, alertname: WakeupQueueStalled, exp_alerts: []}

  - name: a pipeline alerts if its clients have no leader or a stuck one, and not if it is idle or changes leader
    interval: 15s
    input_series:
      - {series: 'wakeup_pipeline_has_leader{source="leaderless"}', values: 0x20}
      - {series: 'wakeup_pipeline_clients{source="leaderless"}', values: 4x20}
      - {series: 'wakeup_pipeline_requests_in_flight{source="leaderless"}', values: 9x20}
      - {series: 'wakeup_pipeline_batch_size_count{source="leaderless"}', values: 5x20}
      - {series: 'wakeup_pipeline_has_leader{source="stuck"}', values: 1x20}
      - {series: 'wakeup_pipeline_clients{source="stuck"}', values: 4x20}
      - {series: 'wakeup_pipeline_requests_in_flight{source="stuck"}', values: 9x20}
      - {series: 'wakeup_pipeline_batch_size_count{source="stuck"}', values: 5x20}
      - {series: 'wakeup_pipeline_has_leader{source="busy"}', values: 1x11 0 1x7}
      - {series: 'wakeup_pipeline_clients{source="busy"}', values: 4x20}
      - {series: 'wakeup_pipeline_requests_in_flight{source="busy"}', values: 9x20}
      - {series: 'wakeup_pipeline_batch_size_count{source="busy"}', values: 0+100x20}
      - {series: 'wakeup_pipeline_has_leader{source="quiet"}', values: 1x20}
      - {series: 'wakeup_pipeline_requests_in_flight{source="quiet"}', values: 0x20}
      - {series: 'wakeup_pipeline_batch_size_count{source="quiet"}', values: 5x20}
      - {series: 'wakeup_pipeline_has_leader{source="unused"}', values: 0x20}
      - {series: 'wakeup_pipeline_clients{source="unused"}', values: 0x20}
    alert_rule_test:
      - eval_time: 3m
        alertname: WakeupPipelineHasNoLeader
        exp_alerts:
          - exp_labels: {source: leaderless, severity: critical}
            exp_annotations:
              summary: leaderless has clients and no leader
              description: Requests wait until a process calls Lead or Serve. See why none has, or why it keeps returning.
      - eval_time: 3m
        alertname: WakeupPipelineStalled
        exp_alerts:
          - exp_labels: {source: stuck, severity: critical}
            exp_annotations:
              summary: stuck has 9 requests in flight, and its leader takes no batch
              description: The leader is stuck or stopped, or holds a batch that it never releases.

  - name: a death alerts for ten minutes, and an old one or a new segment never does
    interval: 15s
    input_series:
      - {series: 'wakeup_peer_deaths_total{source="clients"}', values: 0x8 1x60}
      - {series: 'wakeup_peer_deaths_total{source="old"}', values: 2x69}
      - {series: 'wakeup_peer_deaths_total{source="recreated"}', values: 2x8 0x60}
    alert_rule_test:
      - {eval_time: 2m, alertname: WakeupPeerDied, exp_alerts: []}
      - eval_time: 3m
        alertname: WakeupPeerDied
        exp_alerts:
          - exp_labels: {source: clients, severity: warning}
            exp_annotations:
              summary: A process that shared clients died in the last 10 minutes
              description: Its slots have been reclaimed. If it was leading, its batch's callers were told that the outcome is unknown.
      - {eval_time: 13m, alertname: WakeupPeerDied, exp_alerts: []}

  - name: a long hold alerts only if someone waits for it
    interval: 15s
    input_series:
      - {series: 'wakeup_hold_age_seconds{source="stuck"}', values: 0+15x8 0x8}
      - {series: 'wakeup_primitive_waiters{source="stuck"}', values: 15x17}
      - {series: 'wakeup_hold_age_seconds{source="unwanted"}', values: 0+15x17}
      - {series: 'wakeup_primitive_waiters{source="unwanted"}', values: 0x17}
    alert_rule_test:
      - {eval_time: 30s, alertname: WakeupHeldTooLong, exp_alerts: []}
      - eval_time: 45s
        alertname: WakeupHeldTooLong
        exp_alerts:
          - exp_labels: {source: stuck, severity: critical}
            exp_annotations:
              summary: "stuck has waiters, and one holder or batch has had it for 45s"
              description: Run wakestat on the segment to see which process it is, and whether that is stopped.
      - {eval_time: 3m, alertname: WakeupHeldTooLong, exp_alerts: []}

  - name: an old transaction alerts until it ends
    interval: 15s
    input_series:
      - {series: 'wakeup_oldest_transaction_age_seconds{source="array"}', values: 0+15x48 0x8}
    alert_rule_test:
      - {eval_time: 10m, alertname: WakeupOldTransaction, exp_alerts: []}
      - eval_time: 11m
        alertname: WakeupOldTransaction
        exp_alerts:
          - exp_labels: {source: array, severity: warning}
            exp_annotations:
              summary: "array has had the same oldest transaction for 11m 0s"
              description: Nothing that it can see may be cleaned up. Run wakestat on the segment to see which process has it.
      - {eval_time: 13m, alertname: WakeupOldTransaction, exp_alerts: []}

  - name: a broken primitive and a lost name alert at once
    interval: 15s
    input_series:
      - {series: 'wakeup_broken{source="commits"}', values: 0x4 1x4}
      - {series: 'wakeup_broken{source="index"}', values: 0x9}
      - {series: 'wakeup_segment_name_lost{source="slots"}', values: 0x4 1x4}
    alert_rule_test:
      - {eval_time: 1m, alertname: WakeupBroken, exp_alerts: []}
      - {eval_time: 1m, alertname: WakeupNameLost, exp_alerts: []}
      - eval_time: 75s
        alertname: WakeupBroken
        exp_alerts:
          - exp_labels: {source: commits, severity: critical}
            exp_annotations:
              summary: "commits is broken, and its calls fail"
              description: Run wakestat on the segment for the cause. Then stop every process, and start them with Fresh.
      - eval_time: 75s
        alertname: WakeupNameLost
        exp_alerts:
          - exp_labels: {source: slots, severity: critical}
            exp_annotations:
              summary: "The segment of slots was deleted, moved or replaced while in use"
              description: No process can join the service, or replace one that dies. Restart it whole.

  - name: waits that keep ending early alert, and a burst or a trickle does not
    interval: 15s
    input_series:
      - {series: 'wakeup_waits_timed_out_total{source="steady"}', values: 0+100x40}
      - {series: 'wakeup_waits_timed_out_total{source="pollers_idle"}', values: 0+100x40}
      - {series: 'wakeup_waits_timed_out_total{source="trickle"}', values: 0+1x40}
      - {series: 'wakeup_waits_cancelled_total{source="steady"}', values: 0+100x40}
      - {series: 'wakeup_waits_cancelled_total{source="shutdown"}', values: 0x8 5000x31}
    alert_rule_test:
      - {eval_time: 4m, alertname: WakeupWaitsTimingOut, exp_alerts: []}
      - eval_time: 8m
        alertname: WakeupWaitsTimingOut
        exp_alerts:
          - exp_labels: {source: steady, severity: warning}
            exp_annotations:
              summary: "Waits on steady keep passing their deadlines"
              description: The service is overloaded, or something is stuck and its callers retry. Run wakestat on the segment.
      - eval_time: 8m
        alertname: WakeupWaitsCancelled
        exp_alerts:
          - exp_labels: {source: steady, severity: info}
            exp_annotations:
              summary: "Waits on steady keep being cancelled"
              description: Callers give up before they are served. Unless the service means them to, run wakestat on the segment.

  - name: a segment that stays without processes alerts, and a restart does not
    interval: 15s
    input_series:
      - {series: 'wakeup_peers{source="down"}', values: 3x4 0x12}
      - {series: 'wakeup_peers{source="restarted"}', values: 3x8 0 3x7}
    alert_rule_test:
      - eval_time: 150s
        alertname: WakeupSegmentStale
        exp_alerts:
          - exp_labels: {source: down, severity: critical}
            exp_annotations:
              summary: "No process is attached to the segment of down"
              description: The service is down.

  - name: an exporter that stops answering alerts, whatever its job, and no other target does
    interval: 15s
    input_series:
      - {series: 'up{job="wakeup",instance="never"}', values: 0x20}
      - {series: 'up{job="mydb",instance="stopped"}', values: 1x4 0x15}
      - {series: 'wakeup_waiters{job="mydb",instance="stopped",source="slots"}', values: 3x4 stale}
      - {series: 'up{job="mydb",instance="well"}', values: 1x20}
      - {series: 'wakeup_waiters{job="mydb",instance="well",source="slots"}', values: 3x20}
      - {series: 'up{job="node",instance="other"}', values: 0x20}
    alert_rule_test:
      - eval_time: 4m
        alertname: WakeupExporterDown
        exp_alerts:
          - exp_labels: {job: wakeup, instance: never, severity: critical}
            exp_annotations:
              summary: "never does not answer, so no other alert can fire for its segment"
              description: Its process is stopped or dead, or wakestat cannot read the segment.
          - exp_labels: {job: mydb, instance: stopped, severity: critical}
            exp_annotations:
              summary: "stopped does not answer, so no other alert can fire for its segment"
              description: Its process is stopped or dead, or wakestat cannot read the segment.

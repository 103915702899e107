# For Prometheus 2.42 or later, with a scrape at least every 30 seconds.
#
# Where a rule looks back over a window, it must hold for longer than that, so one event raises nothing.
# Every alert outlasts its cause by three minutes, so a lull or a restart of the exporter does not end it.
groups:
  - name: wakeup
    rules:
      # An error for a whole batch is the leader's failure. One for a request may be the request's own.
      - alert: WakeupPipelineFailing
        expr: |
          increase(wakeup_pipeline_failed_batches_total[2m]) > 2
          or rate(wakeup_pipeline_failed_batches_total[2m]) > 0.05 * rate(wakeup_pipeline_batch_size_count[2m])
          or rate(wakeup_pipeline_failed_requests_total[2m]) > 0.5 * rate(wakeup_pipeline_requests_total[2m])
        for: 3m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "Requests on {{ $labels.source }} keep failing"
          description: Its leader gives errors, or keeps dying. wakestat on the segment shows the last error.
          runbook_url: docs/troubleshooting.md#wakeuppipelinefailing

      - alert: WakeupGroupFailing
        expr: |
          increase(wakeup_group_failed_batches_total[2m]) > 2
          or rate(wakeup_group_failed_batches_total[2m]) > 0.05 * rate(wakeup_group_size_count[2m])
          or rate(wakeup_group_failed_items_total[2m]) > 0.5 * rate(wakeup_group_size_sum[2m])
        for: 3m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "Batches of {{ $labels.source }} keep failing"
          description: Its batch function returns errors. wakestat on the segment shows the last.
          runbook_url: docs/troubleshooting.md#wakeupgroupfailing

      # A few callers always give up, so these two go by shares: of a pipeline's requests, or of the sleepers woken.
      - alert: WakeupWaitsTimingOut
        expr: |
          rate(wakeup_pipeline_timeouts_total[2m]) > 0.05 * rate(wakeup_pipeline_requests_total[2m])
          or rate(wakeup_calls_timed_out_total[2m]) > 0.05 * rate(wakeup_batch_size_sum[2m])
        for: 3m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "Calls on {{ $labels.source }} keep passing their deadlines"
          description: The service is overloaded, or something is stuck and its callers retry. Run wakestat on the segment.
          runbook_url: docs/troubleshooting.md#wakeupwaitstimingout

      - alert: WakeupWaitsCancelled
        expr: |
          rate(wakeup_pipeline_cancellations_total[2m]) > 0.25 * rate(wakeup_pipeline_requests_total[2m])
          or rate(wakeup_calls_cancelled_total[2m]) > 0.25 * rate(wakeup_batch_size_sum[2m])
        for: 3m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: "Calls on {{ $labels.source }} keep being cancelled"
          description: Callers give up before they are served. Unless the service means them to, run wakestat on the segment.
          runbook_url: docs/troubleshooting.md#wakeupwaitscancelled

      # One goroutine that submits as fast as it can is always waiting for room, and is in no trouble.
      - alert: WakeupPipelineSaturated
        expr: |
          avg_over_time(wakeup_pipeline_blocked_callers[2m]) > 1
          or rate(wakeup_pipeline_space_waits_total[2m]) > 0.5 * rate(wakeup_pipeline_requests_total[2m])
        for: 3m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: "Callers of {{ $labels.source }} keep finding their client full"
          description: The leader is behind, or nobody reaps. Run wakestat on the segment.
          runbook_url: docs/troubleshooting.md#wakeuppipelinesaturated

      - alert: WakeupOutOfSlots
        expr: avg_over_time(wakeup_slots_exhausted[2m]) > 0.5
        for: 3m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} has no free slot, and callers wait for one"
          description: The set is too small, or slots are never given back.
          runbook_url: docs/troubleshooting.md#wakeupoutofslots

      # Callers that time out and retry are waiters only now and then.
      - alert: WakeupHeldTooLong
        expr: wakeup_hold_age_seconds > 30 and max_over_time(wakeup_primitive_waiters[5m]) > 0
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has waiters, and one holder or batch has had it for {{ $value | humanizeDuration }}"
          description: Run wakestat on the segment to see which process it is, and whether that is stopped.
          runbook_url: docs/troubleshooting.md#wakeupheldtoolong

      # An idle follower of a queue or a watermark waits for the next position, which is a lag of 1. A primary has none.
      - alert: WakeupQueueStalled
        expr: |
          (
            max_over_time(wakeup_syncrep_lag[2m]) > 1
            or max_over_time(wakeup_syncrep_lag{level=~"write|flush|apply"}[2m]) > 0
          )
          and changes(wakeup_syncrep_released_position[2m]) == 0
        for: 2m15s
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has waiters at level {{ $labels.level }}, and its position stands still"
          description: Too few standbys are connected and answering, or nothing advances the queue.
          runbook_url: docs/troubleshooting.md#wakeupqueuestalled

      - alert: WakeupQueueClosed
        expr: wakeup_syncrep_closed == 1
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} is closed, and its waits fail"
          description: wakestat on the segment shows the cause. It stays closed until the service is restarted whole.
          runbook_url: docs/troubleshooting.md#wakeupqueueclosed

      # A leader that keeps failing as it starts is there now and then.
      - alert: WakeupPipelineHasNoLeader
        expr: avg_over_time(wakeup_pipeline_has_leader[1m]) < 0.5 and wakeup_pipeline_clients > 0
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has clients and no leader"
          description: Requests wait until a process calls Lead or Serve. See why none has, or why it keeps returning.
          runbook_url: docs/troubleshooting.md#wakeuppipelinehasnoleader

      - alert: WakeupPipelineStalled
        expr: |
          wakeup_pipeline_requests_in_flight > 0
          and wakeup_pipeline_has_leader == 1
          and changes(wakeup_pipeline_batch_size_count[1m]) == 0
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has {{ $value }} requests in flight, and its leader takes no batch"
          description: The leader is stuck or stopped, or holds a batch that it never releases.
          runbook_url: docs/troubleshooting.md#wakeuppipelinestalled

      - alert: WakeupPipelineStillDraining
        expr: wakeup_pipeline_draining == 1 and wakeup_pipeline_clients > 0
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has clients, and has refused their requests since a drain"
          description: A drain lasts until Lead or Serve is next called. Start a leader or a standby, or finish the shutdown.
          runbook_url: docs/troubleshooting.md#wakeuppipelinestilldraining

      - alert: WakeupOldTransaction
        expr: wakeup_oldest_transaction_age_seconds > 600
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} has had the same oldest transaction for {{ $value | humanizeDuration }}"
          description: Nothing that it can see may be cleaned up. Run wakestat on the segment to see which process has it.
          runbook_url: docs/troubleshooting.md#wakeupoldtransaction

      - alert: WakeupBroken
        expr: wakeup_broken == 1
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} is broken, and its calls fail"
          description: Run wakestat on the segment for the cause. Then stop every process, and start them with Fresh.
          runbook_url: docs/troubleshooting.md#wakeupbroken

      - alert: WakeupPeerStopped
        expr: wakeup_peers_stopped > 0
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: "A process that shares {{ $labels.source }} is stopped or frozen"
          description: Whatever it holds stays held. Run wakestat on the segment to see which it is.
          runbook_url: docs/troubleshooting.md#wakeuppeerstopped

      - alert: WakeupPeerDied
        expr: increase(wakeup_peer_deaths_total[10m]) > 0
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: "A process that shared {{ $labels.source }} died in the last 10 minutes"
          description: The others have taken back what it held. wakestat on the segment says who it was, and when.
          runbook_url: docs/troubleshooting.md#wakeuppeerdied

      - alert: WakeupNameLost
        expr: wakeup_segment_name_lost == 1
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "The segment of {{ $labels.source }} was deleted, moved or replaced while in use"
          description: No process can join the service, or replace one that dies. Restart it whole.
          runbook_url: docs/troubleshooting.md#wakeupnamelost

      # Only wakestat can report this: an exporter inside the service is itself attached.
      # A service that keeps crashing is there now and then.
      - alert: WakeupSegmentStale
        expr: avg_over_time((wakeup_peers == bool 0)[1m:15s]) >= 0.5
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "No process is attached to the segment of {{ $labels.source }}"
          description: The service is down.
          runbook_url: docs/troubleshooting.md#wakeupsegmentstale

      # The second half finds an exporter in a job of any name, for an hour.
      - alert: WakeupExporterDown
        expr: |
          up{job="wakeup"} == 0
          or (up == 0 and on (job, instance) last_over_time(wakeup_waiters[1h]))
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer, so no other alert can fire for its segment"
          description: Its process is stopped or dead, or wakestat cannot read the segment.
          runbook_url: docs/troubleshooting.md#wakeupexporterdown

      - alert: WakeupFellBackFromRing
        expr: wakeup_backend_fallen_back_processes > 0
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.source }} fell back from io_uring to futex calls: {{ $labels.reason }}"
          description: No wake is lost, but large batches take a system call per wake. Run wakebench doctor there.
          runbook_url: docs/troubleshooting.md#wakeupfellbackfromring

groups:
  - name: wakeup
    rules:
      - alert: WakeupFellBackFromRing
        expr: wakeup_backend_fallen_back_processes > 0
        for: 1m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.source }} fell back from io_uring to futex calls: {{ $labels.reason }}"
          description: No wake is lost, but large batches take a system call per wake. Run wakebench doctor there.

      # The metrics cannot tell a stuck waiter from one with nothing to do. End
      # the name of a source whose waiters may rightly sleep for long in "idle". A pipeline has alerts of its own.
      - alert: WakeupNoProgress
        expr: |
          wakeup_waiters{source!~".*idle"} > 0
          and
          changes(wakeup_batch_size_sum[1m]) == 0
          unless
          wakeup_pipeline_has_leader
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} has {{ $value }} waiters, and none has been woken for minutes"
          description: Look for a batch function or lock holder that is stuck, or a process that is stopped.

      # A queued waiter is never idle: it is owed a position.
      - alert: WakeupQueueStalled
        expr: |
          wakeup_syncrep_queue_depth > 0
          and
          changes(wakeup_syncrep_released_position[1m]) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has {{ $value }} waiters at level {{ $labels.level }}, and its position stands still"
          description: Too few standbys are connected and answering, or nothing advances the queue.

      - alert: WakeupPipelineHasNoLeader
        expr: wakeup_pipeline_has_leader == 0 and wakeup_pipeline_clients > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has clients and no leader"
          description: Requests wait until a process calls Lead or Serve. See why none has, or why it keeps returning.

      - alert: WakeupPipelineStillDraining
        expr: wakeup_pipeline_draining == 1 and wakeup_pipeline_clients > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has clients, and has refused their requests since a drain"
          description: A drain lasts until Lead or Serve is next called. Start a leader or a standby, or finish the shutdown.

      - alert: WakeupPipelineStalled
        expr: |
          wakeup_pipeline_requests_in_flight > 0
          and wakeup_pipeline_has_leader == 1
          and changes(wakeup_pipeline_batch_size_count[1m]) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has {{ $value }} requests in flight, and its leader takes no batch"
          description: The leader is stuck or stopped, or holds a batch that it never releases.

      - alert: WakeupPeerDied
        expr: increase(wakeup_peer_deaths_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A process that shared {{ $labels.source }} died in the last 10 minutes"
          description: Its slots have been reclaimed. If it was leading, its batch's callers were told that the outcome is unknown.

      - alert: WakeupHeldTooLong
        expr: wakeup_hold_age_seconds > 30 and wakeup_primitive_waiters > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has waiters, and one holder or batch has had it for {{ $value | humanizeDuration }}"
          description: Run wakestat on the segment to see which process it is, and whether that is stopped.

      - alert: WakeupOldTransaction
        expr: wakeup_oldest_transaction_age_seconds > 600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} has had the same oldest transaction for {{ $value | humanizeDuration }}"
          description: Nothing that it can see may be cleaned up. Run wakestat on the segment to see which process has it.

      - alert: WakeupBroken
        expr: wakeup_broken == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} is broken, and its calls fail"
          description: Run wakestat on the segment for the cause. Then stop every process, and start them with Fresh.

      - alert: WakeupNameLost
        expr: wakeup_segment_name_lost == 1
        labels:
          severity: critical
        annotations:
          summary: "The segment of {{ $labels.source }} was deleted, moved or replaced while in use"
          description: No process can join the service, or replace one that dies. Restart it whole.

      # A few callers always give up. This is one in a second, for five minutes.
      - alert: WakeupWaitsTimingOut
        expr: rate(wakeup_waits_timed_out_total{source!~".*idle"}[1m]) > 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Waits on {{ $labels.source }} keep passing their deadlines"
          description: The service is overloaded, or something is stuck and its callers retry. Run wakestat on the segment.

      - alert: WakeupWaitsCancelled
        expr: rate(wakeup_waits_cancelled_total{source!~".*idle"}[1m]) > 1
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "Waits on {{ $labels.source }} keep being cancelled"
          description: Callers give up before they are served. Unless the service means them to, run wakestat on the segment.

      # Only wakestat can report this: an exporter inside the service is itself attached.
      - alert: WakeupSegmentStale
        expr: wakeup_peers == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No process is attached to the segment of {{ $labels.source }}"
          description: The service is down.

      # The second half finds an exporter in a job of any name, for an hour.
      - alert: WakeupExporterDown
        expr: |
          up{job="wakeup"} == 0
          or
          (up == 0 and on (job, instance) last_over_time(wakeup_waiters[1h]))
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer, so no other alert can fire for its segment"
          description: Its process is stopped or dead, or wakestat cannot read the segment.

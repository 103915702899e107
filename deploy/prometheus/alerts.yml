groups:
  - name: wakeup
    rules:
      # Most fallbacks happen at start, before the first scrape, so the counter
      # is never seen to rise. The alert lasts while a live process is on futex.
      - alert: WakeupFellBackFromRing
        expr: |
          wakeup_backend_fallbacks_total > 0
          and ignoring (reason, backend)
          wakeup_backend_processes{backend="futex"} > 0
        for: 1m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.source }} fell back from io_uring to futex calls: {{ $labels.reason }}"
          description: No wake is lost, but large batches take a system call per wake. Run wakebench doctor there.

      # The metrics cannot tell a stuck waiter from one with nothing to do. End
      # the name of a source whose waiters may rightly sleep for long in "idle".
      - alert: WakeupNoProgress
        expr: |
          wakeup_waiters{source!~".*idle"} > 0
          and
          changes(wakeup_batch_size_sum[1m]) == 0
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

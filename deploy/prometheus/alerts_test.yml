# promtool test rules deploy/prometheus/alerts_test.yml
# Each check lists every alert that is firing at that time.
rule_files:
  - alerts.yml
evaluation_interval: 15s

tests:
  - name: failed batches alert if they go on, failed requests if they are most, and a stray failure or two never do
    interval: 15s
    input_series:
      - {series: 'wakeup_pipeline_failed_batches_total{source="disk"}', values: 0+1x40}
      - {series: 'wakeup_pipeline_failed_batches_total{source="twice"}', values: 0x4 1x5 2x29}
      - {series: 'wakeup_pipeline_batch_size_count{source="twice"}', values: 0+100x40}
      - {series: 'wakeup_pipeline_failed_batches_total{source="quiet"}', values: 0x5 1x5 2x5 3x5 4x5 5x5}
      - {series: 'wakeup_pipeline_batch_size_count{source="quiet"}', values: 0x5 1x5 2x5 3x5 4x5 5x5}
      - {series: 'wakeup_pipeline_failed_requests_total{source="all"}', values: 0+9x40}
      - {series: 'wakeup_pipeline_requests_total{source="all"}', values: 0+9x40}
      - {series: 'wakeup_pipeline_failed_requests_total{source="not_found"}', values: 0+9x40}
      - {series: 'wakeup_pipeline_requests_total{source="not_found"}', values: 0+90x40}
      - {series: 'wakeup_group_failed_batches_total{source="log"}', values: 0+1x40}
      - {series: 'wakeup_group_failed_items_total{source="each"}', values: 0+9x40}
      - {series: 'wakeup_group_size_sum{source="each"}', values: 0+9x40}
      - {series: 'wakeup_group_failed_items_total{source="some"}', values: 0+9x40}
      - {series: 'wakeup_group_size_sum{source="some"}', values: 0+90x40}
    promql_expr_test:
      - eval_time: 3m
        expr: &firing count without (alertstate, severity) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupPipelineFailing",source="disk"}', value: 1}
          - {labels: '{alertname="WakeupPipelineFailing",source="all"}', value: 1}
          - {labels: '{alertname="WakeupPipelineFailing",source="quiet"}', value: 1}
          - {labels: '{alertname="WakeupGroupFailing",source="log"}', value: 1}
          - {labels: '{alertname="WakeupGroupFailing",source="each"}', value: 1}

  - name: calls that keep ending early alert however few they are, and a burst or a small share does not
    interval: 15s
    input_series:
      - {series: 'wakeup_pipeline_timeouts_total{source="lone"}', values: 0+1x40}
      - {series: 'wakeup_pipeline_requests_total{source="lone"}', values: 0+1x40}
      - {series: 'wakeup_pipeline_timeouts_total{source="busy"}', values: 0+100x40}
      - {series: 'wakeup_pipeline_cancellations_total{source="busy"}', values: 0+1000x40}
      - {series: 'wakeup_pipeline_requests_total{source="busy"}', values: 0+10000x40}
      - {series: 'wakeup_pipeline_cancellations_total{source="impatient"}', values: 0+5x40}
      - {series: 'wakeup_pipeline_requests_total{source="impatient"}', values: 0+5x40}
      - {series: 'wakeup_calls_timed_out_total{source="slots_idle"}', values: 0+1x40}
      - {series: 'wakeup_calls_cancelled_total{source="slots_idle"}', values: 0+1x40}
      - {series: 'wakeup_batch_size_sum{source="slots_idle"}', values: 0+2x40}
      - {series: 'wakeup_calls_cancelled_total{source="shutdown"}', values: 0x8 5000x31}
      - {series: 'wakeup_batch_size_sum{source="shutdown"}', values: 0x40}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupWaitsTimingOut",source="lone"}', value: 1}
          - {labels: '{alertname="WakeupWaitsCancelled",source="impatient"}', value: 1}
          - {labels: '{alertname="WakeupWaitsTimingOut",source="slots_idle"}', value: 1}
          - {labels: '{alertname="WakeupWaitsCancelled",source="slots_idle"}', value: 1}

  - name: a crowd that waits for room or for slots alerts, and one bulk loader does not
    interval: 15s
    input_series:
      - {series: 'wakeup_pipeline_blocked_callers{source="crowd"}', values: 50x40}
      - {series: 'wakeup_pipeline_blocked_callers{source="loader"}', values: 1x40}
      - {series: 'wakeup_pipeline_space_waits_total{source="loader"}', values: 0+10x40}
      - {series: 'wakeup_pipeline_requests_total{source="loader"}', values: 0+10000x40}
      - {series: 'wakeup_pipeline_space_waits_total{source="refused"}', values: 0+10x40}
      - {series: 'wakeup_pipeline_requests_total{source="refused"}', values: 7x40}
      - {series: 'wakeup_slots_exhausted{source="small"}', values: 1x40}
      - {series: 'wakeup_slots_exhausted{source="spike"}', values: 0x8 1x2 0x29}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupPipelineSaturated",source="crowd"}', value: 1}
          - {labels: '{alertname="WakeupPipelineSaturated",source="refused"}', value: 1}
          - {labels: '{alertname="WakeupOutOfSlots",source="small"}', value: 1}

  - name: a long hold alerts only if someone waits for it, and through the gaps between retries
    interval: 15s
    input_series:
      - {series: 'wakeup_hold_age_seconds{source="stuck"}', values: 0+15x32 0x20}
      - {series: 'wakeup_primitive_waiters{source="stuck"}', values: 15x2 0x17 15 0x32}
      - {series: 'wakeup_hold_age_seconds{source="unwanted"}', values: 0+15x52}
      - {series: 'wakeup_primitive_waiters{source="unwanted"}', values: 0x52}
    promql_expr_test:
      - eval_time: 30s
        expr: *firing
        exp_samples: []
      - eval_time: 45s
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupHeldTooLong",source="stuck"}', value: 1}
      - eval_time: 4m30s
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupHeldTooLong",source="stuck"}', value: 1}
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupHeldTooLong",source="stuck"}', value: 1}
      - eval_time: 12m
        expr: *firing
        exp_samples: []

  - name: each level stalls by itself, and a follower of an idle log is no stall
    interval: 15s
    input_series:
      - {series: 'wakeup_syncrep_lag{source="primary",level="write"}', values: 0x24}
      - {series: 'wakeup_syncrep_released_position{source="primary",level="write"}', values: 64x24}
      - {series: 'wakeup_syncrep_lag{source="primary",level="flush"}', values: 900x24}
      - {series: 'wakeup_syncrep_released_position{source="primary",level="flush"}', values: 0+64x24}
      - {series: 'wakeup_syncrep_lag{source="primary",level="apply"}', values: 1x24}
      - {series: 'wakeup_syncrep_released_position{source="primary",level="apply"}', values: 64x24}
      - {series: 'wakeup_syncrep_lag{source="followed",level="position"}', values: 1x24}
      - {series: 'wakeup_syncrep_released_position{source="followed",level="position"}', values: 64x24}
      - {series: 'wakeup_syncrep_lag{source="retried",level="position"}', values: 9 0 0 9 0 0 9 0 0 9 0 0 9 0 0 9 0 0 9 0 0}
      - {series: 'wakeup_syncrep_released_position{source="retried",level="position"}', values: 64x24}
      - {series: 'wakeup_syncrep_lag{source="rare",level="position"}', values: 0x5 9 0x17}
      - {series: 'wakeup_syncrep_released_position{source="rare",level="position"}', values: 64x24}
    promql_expr_test:
      - eval_time: 3m30s
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupQueueStalled",source="primary",level="apply"}', value: 1}
          - {labels: '{alertname="WakeupQueueStalled",source="retried",level="position"}', value: 1}

  - name: a pipeline alerts if its clients have no leader or a stuck one, and not if it is idle or changes leader
    interval: 15s
    input_series:
      - {series: 'wakeup_pipeline_has_leader{source="leaderless"}', values: 0x20}
      - {series: 'wakeup_pipeline_clients{source="leaderless"}', values: 4x20}
      - {series: 'wakeup_pipeline_requests_in_flight{source="leaderless"}', values: 9x20}
      - {series: 'wakeup_pipeline_batch_size_count{source="leaderless"}', values: 5x20}
      - {series: 'wakeup_pipeline_has_leader{source="crashing"}', values: 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1}
      - {series: 'wakeup_pipeline_clients{source="crashing"}', values: 4x20}
      - {series: 'wakeup_pipeline_has_leader{source="stuck"}', values: 1x20}
      - {series: 'wakeup_pipeline_clients{source="stuck"}', values: 4x20}
      - {series: 'wakeup_pipeline_requests_in_flight{source="stuck"}', values: 9x20}
      - {series: 'wakeup_pipeline_batch_size_count{source="stuck"}', values: 5x20}
      - {series: 'wakeup_pipeline_has_leader{source="busy"}', values: 1x7 0 1x11}
      - {series: 'wakeup_pipeline_clients{source="busy"}', values: 4x20}
      - {series: 'wakeup_pipeline_requests_in_flight{source="busy"}', values: 9x20}
      - {series: 'wakeup_pipeline_batch_size_count{source="busy"}', values: 0+100x20}
      - {series: 'wakeup_pipeline_has_leader{source="quiet"}', values: 1x20}
      - {series: 'wakeup_pipeline_requests_in_flight{source="quiet"}', values: 0x20}
      - {series: 'wakeup_pipeline_batch_size_count{source="quiet"}', values: 5x20}
      - {series: 'wakeup_pipeline_has_leader{source="unused"}', values: 0x20}
      - {series: 'wakeup_pipeline_clients{source="unused"}', values: 0x20}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupPipelineHasNoLeader",source="leaderless"}', value: 1}
          - {labels: '{alertname="WakeupPipelineHasNoLeader",source="crashing"}', value: 1}
          - {labels: '{alertname="WakeupPipelineStalled",source="stuck"}', value: 1}

  - name: only a drain that has clients, or a closure, is an outage if it lasts
    interval: 15s
    input_series:
      - {series: 'wakeup_pipeline_draining{source="forgotten"}', values: 1x32}
      - {series: 'wakeup_pipeline_clients{source="forgotten"}', values: 4x32}
      - {series: 'wakeup_pipeline_draining{source="restarted"}', values: 1x8 0x23}
      - {series: 'wakeup_pipeline_clients{source="restarted"}', values: 4x32}
      - {series: 'wakeup_pipeline_draining{source="stopped"}', values: 1x32}
      - {series: 'wakeup_pipeline_clients{source="stopped"}', values: 0x32}
      - {series: 'wakeup_syncrep_closed{source="closed"}', values: 1x32}
      - {series: 'wakeup_syncrep_closed{source="reopened"}', values: 1x8 0x23}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupPipelineStillDraining",source="forgotten"}', value: 1}
          - {labels: '{alertname="WakeupQueueClosed",source="closed"}', value: 1}

  - name: an old transaction alerts until it has ended
    interval: 15s
    input_series:
      - {series: 'wakeup_oldest_transaction_age_seconds{source="array"}', values: 0+15x48 0x20}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupOldTransaction",source="array"}', value: 1}
      - eval_time: 16m
        expr: *firing
        exp_samples: []

  - name: a broken primitive and a lost name alert at once
    interval: 15s
    input_series:
      - {series: 'wakeup_broken{source="commits"}', values: 0x4 1x4}
      - {series: 'wakeup_broken{source="index"}', values: 0x9}
      - {series: 'wakeup_segment_name_lost{source="slots"}', values: 0x4 1x4}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: []
      - eval_time: 75s
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupBroken",source="commits"}', value: 1}
          - {labels: '{alertname="WakeupNameLost",source="slots"}', value: 1}

  - name: a death alerts for a while, and an old one or a new segment never does
    interval: 15s
    input_series:
      - {series: 'wakeup_peer_deaths_total{source="clients"}', values: 0x8 1x60}
      - {series: 'wakeup_peer_deaths_total{source="old"}', values: 2x69}
      - {series: 'wakeup_peer_deaths_total{source="recreated"}', values: 2x8 0x60}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupPeerDied",source="clients"}', value: 1}
      - eval_time: 16m
        expr: *firing
        exp_samples: []

  - name: processes that stay away or stopped alert, and a restart or a pause does not
    interval: 15s
    input_series:
      - {series: 'wakeup_peers{source="down"}', values: 3x4 0x12}
      - {series: 'wakeup_peers{source="crashing"}', values: 3 0x2 3 0x2 3 0x2 3 0x2}
      - {series: 'wakeup_peers{source="restarted"}', values: 3x8 0 3x7}
      - {series: 'wakeup_peers_stopped{source="frozen"}', values: 0x4 1x12}
      - {series: 'wakeup_peers_stopped{source="paused"}', values: 0x7 1x1 0x7}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupSegmentStale",source="down"}', value: 1}
          - {labels: '{alertname="WakeupSegmentStale",source="crashing"}', value: 1}
          - {labels: '{alertname="WakeupPeerStopped",source="frozen"}', value: 1}

  - name: an exporter that stops answering alerts, whatever its job, and no other target does
    interval: 15s
    input_series:
      - {series: 'up{job="wakeup",instance="never"}', values: 0x20}
      - {series: 'up{job="mydb",instance="stopped"}', values: 1x4 0x15}
      - {series: 'wakeup_waiters{job="mydb",instance="stopped",source="slots"}', values: 3x4 stale}
      - {series: 'up{job="mydb",instance="well"}', values: 1x20}
      - {series: 'wakeup_waiters{job="mydb",instance="well",source="slots"}', values: 3x20}
      - {series: 'up{job="node",instance="other"}', values: 0x20}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupExporterDown",job="wakeup",instance="never"}', value: 1}
          - {labels: '{alertname="WakeupExporterDown",job="mydb",instance="stopped"}', value: 1}

  - name: a fallback alerts while its process lives, and not for a successor that chooses futex
    interval: 15s
    input_series:
      - {series: 'wakeup_backend_fallen_back_processes{source="fallen",reason="denied"}', values: 1x20 0x19}
      - {series: 'wakeup_backend_fallbacks_total{source="fallen",reason="denied"}', values: 1x40}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WakeupFellBackFromRing",source="fallen",reason="denied"}', value: 1}
      - eval_time: 9m
        expr: *firing
        exp_samples: []

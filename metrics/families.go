package metrics

import (
	"time"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/wake"
)

// everyMetric has at least one sample of each metric. It comes from figures that have every part.
var everyMetric = samplesOf(observe.Figures{
	Kind: kind.Kind{Family: kind.Lock}, Oldest: new(observe.Transaction), Kernel: new(observe.Kernel), Waits: new(observe.Waits),
	Peers: new(observe.Peers), GroupSizes: new(observe.Histogram), Pipeline: new(observe.Pipeline), Permits: new(observe.Permits),
	Repairs: new(uint64), Locks: make([]observe.Lock, 1), Levels: make([]observe.Level, 1),
	SlotWanted: new(bool), Failures: new(observe.Failures),
})

// samplesOf defines the metrics. Which series it returns depends only on which parts f has.
// So each is there from the first scrape, and its first increase can be seen.
func samplesOf(f observe.Figures) (all []sample) {
	add := func(samples ...sample) { all = append(all, samples...) }
	if f.Kind != (kind.Kind{}) || f.Broken != "" { // damage can erase a kind
		add(flag("wakeup_broken", f.Broken != "", "1 while calls fail because the shared state is broken, or else 0."))
		if f.Kind.Family != kind.Set { // a set has waiters, and no holds
			add(
				gauge("wakeup_primitive_waiters", f.WaiterCount(), "Callers that wait on this primitive now."),
				gauge("wakeup_hold_age_seconds", longestHold(f.Holds).Seconds(), "For at least how long the oldest present hold or batch has lasted, or 0."),
			)
		}
		if f.Oldest != nil {
			add(gauge("wakeup_oldest_transaction_age_seconds", f.Oldest.Age.Seconds(), "For at least how long the oldest open transaction has been the oldest, or 0."))
		}
	}
	if f.Kernel != nil {
		add(kernelSamples(f.Kernel)...)
	}
	if w := f.Waits; w != nil {
		add(
			gauge("wakeup_waiters", w.Asleep, "Waiters asleep now, idle ones included."),
			counter("wakeup_slot_waits_total", w.SlotWaits, "Calls that found no free slot, and waited for one."),
			counter("wakeup_waits_cancelled_total", w.Cancelled, "Waits that were ended by the cancelling of their context."),
			counter("wakeup_waits_timed_out_total", w.TimedOut, "Waits that were ended by their context's deadline, or a pipeline client's timeout."),
			counter("wakeup_calls_cancelled_total", w.CancelledCalls, "Cancelled waits for a lock, permits, a group, a transaction, a promised position or a slot."),
			counter("wakeup_calls_timed_out_total", w.TimedOutCalls, "Waits for a lock, permits, a group, a transaction, a promised position or a slot that passed their deadline."),
			sizes.histogram("wakeup_batch_size", &w.BatchSizes, "Sleepers woken per flush."),
			seconds.histogram("wakeup_flush_duration_seconds", &w.FlushNanos, "Time that a flush took to wake its sleepers, sampled."),
			seconds.histogram("wakeup_wait_duration_seconds", &w.WaitNanos, "Time that a waiter slept, sampled."),
			counter("wakeup_busy_poll_hits_total", w.PollHits, "Busy polls that found what they were waiting for, and so saved a sleep."),
			counter("wakeup_busy_poll_misses_total", w.PollMisses, "Busy polls that ran out, and were followed by a sleep."),
		)
	}
	if f.SlotWanted != nil {
		add(
			gauge("wakeup_slots", f.Capacity, "Slots that a set has in all."),
			gauge("wakeup_slots_taken", f.Taken, "Slots that have an owner now."),
			flag("wakeup_slots_exhausted", f.OutOfSlots(), "1 while every slot is taken, and a caller has had to wait for one, or else 0."),
		)
	}
	if f.GroupSizes != nil {
		add(
			sizes.histogram("wakeup_group_size", f.GroupSizes, "Members served per batch of a group, the leader included."),
			counter("wakeup_group_failed_items_total", f.Failures.Items, "Items that a batch function failed."),
			counter("wakeup_group_failed_batches_total", f.Failures.Batches, "Batches whose function returned an error, or panicked."),
		)
	}
	if p := f.Pipeline; p != nil {
		add(
			gauge("wakeup_pipeline_requests_in_flight", p.InFlight, "Requests that were submitted, and that no leader has finished with."),
			gauge("wakeup_pipeline_request_bytes", p.RequestBytes, "Bytes of the clients' buffers that requests in flight take up."),
			gauge("wakeup_pipeline_reply_bytes", p.ReplyBytes, "Bytes of the clients' buffers that replies not yet collected take up."),
			gauge("wakeup_pipeline_blocked_callers", p.Blocked, "Callers that wait for room in their client now."),
			gauge("wakeup_pipeline_unreaped_completions", p.Unreaped, "Answers that no Reap or Call has returned yet."),
			sizes.histogram("wakeup_pipeline_batch_size", &p.BatchSizes, "Requests per batch that a leader took."),
			seconds.histogram("wakeup_pipeline_batch_duration_seconds", &p.BatchNanos, "Time from the taking of a batch to the end of its release."),
			counter("wakeup_pipeline_requests_total", p.Requests, "Requests that were submitted."),
			counter("wakeup_pipeline_failed_requests_total", f.Failures.Items, "Requests that ended with a leader's error, or because their leader had gone."),
			counter("wakeup_pipeline_failed_batches_total", f.Failures.Batches, "Batches that were released with an error."),
			counter("wakeup_pipeline_space_waits_total", p.SpaceWaits, "Requests that found their client full, and waited or were refused."),
			counter("wakeup_pipeline_timeouts_total", p.Timeouts, "Requests that were ended by their client's timeout, or their context's deadline."),
			counter("wakeup_pipeline_cancellations_total", p.Cancellations, "Requests that were ended by the cancelling of their context."),
			gauge("wakeup_pipeline_clients", f.Taken, "Clients that are connected."),
			flag("wakeup_pipeline_has_leader", p.HasLeader, "1 while the pipeline has a leader that is not known to be dead, or else 0."),
			gauge("wakeup_pipeline_standbys", p.Standbys, "Calls of Lead or Serve that are waiting to lead."),
			counter("wakeup_pipeline_leaders_total", p.Terms, "Times that a leader has taken over."),
			counter("wakeup_pipeline_retries_total", p.Retries, "Requests that a leader left unanswered, and that another was given."),
			counter("wakeup_pipeline_capped_batches_total", p.CappedBatches, "Batches that left requests waiting because of MaxBatch or MaxBatchBytes."),
			counter("wakeup_pipeline_early_answers_total", p.EarlyAnswers, "Requests that were released ahead of their batch."),
			flag("wakeup_pipeline_draining", p.Draining, "1 while a drain refuses new requests, or else 0."),
			counter("wakeup_pipeline_drain_refusals_total", p.Refusals, "Requests that a drain refused."),
		)
	}
	for _, l := range f.Locks {
		add(labelled("lock", l.Name,
			counter("wakeup_lock_acquisitions_total", l.Acquired, "Times that a lock was taken."),
			counter("wakeup_lock_blocks_total", l.Blocked, "Lock acquisitions that had to sleep."),
		)...)
	}
	if f.Repairs != nil {
		add(counter("wakeup_lock_repairs_total", *f.Repairs, "Times that Repair succeeded after a writer had died, or closed its set, with the lock held."))
	}
	if p := f.Permits; p != nil {
		add(
			gauge("wakeup_permits", f.Capacity, "Permits that a weighted semaphore has in all."),
			gauge("wakeup_permits_held", f.Taken, "Permits that are taken now."),
			gauge("wakeup_permit_waiters", p.Waiters, "Requests for permits that are queued now."),
			counter("wakeup_permit_waits_total", p.Waits, "Requests for permits that had to queue."),
			counter("wakeup_permits_reclaimed_total", p.Reclaimed, "Permits taken back from a process that died, or closed its set, with them."),
		)
	}
	for _, l := range f.Levels {
		add(labelled("level", l.Name,
			gauge("wakeup_syncrep_queue_depth", l.Depth, "Waiters for a position that has not been released."),
			gauge("wakeup_syncrep_lag", l.Lag, "How far the furthest waiter's position is beyond the released one, in the log's own unit."),
			gauge("wakeup_syncrep_released_position", l.Released, "Highest position released, in the log's own unit."),
		)...)
	}
	if f.Levels != nil {
		add(
			counter("wakeup_syncrep_fast_path_waits_total", f.WatermarkHits, "Waits that found their position released without taking the queue's lock."),
			flag("wakeup_syncrep_closed", f.Closed != "", "1 once CloseWithError has been called, or else 0."),
		)
	}
	if p := f.Peers; p != nil {
		add(
			gauge("wakeup_peers", p.Attached, "Live attachments to the segment."),
			gauge("wakeup_peers_stopped", p.Stopped, "Those of them whose process is stopped, or frozen with its cgroup."),
			counter("wakeup_peer_deaths_total", p.Deaths, "Attachments that ended without closing the segment."),
			flag("wakeup_segment_name_lost", p.NameLost, "1 if the segment's file was deleted, moved or replaced, or else 0."),
		)
	}
	return all
}

// longestHold leaves out a pipeline's leader, which holds nobody up by leading.
func longestHold(holds []observe.Hold) (longest time.Duration) {
	for _, hold := range holds {
		if hold.Role != observe.Leader {
			longest = max(longest, hold.Age)
		}
	}
	return longest
}

func kernelSamples(k *observe.Kernel) []sample {
	all := []sample{
		counter("wakeup_kernel_flushes_total", k.Flushes, "Flushes that sent at least one futex wake."),
		counter("wakeup_short_submits_total", k.ShortSubmits, "Times that io_uring took fewer wakes than it was offered. The rest were sent again."),
	}
	using, reasons := map[wake.Kind]int{}, map[wake.Reason]int{}
	for _, status := range k.Live {
		using[status.Kind]++
		reasons[status.Reason]++
	}
	backend := func(via wake.Kind, wakes, calls uint64) {
		all = append(all, labelled("backend", via.String(),
			gauge("wakeup_backend_processes", using[via], "Live processes, by how they send large batches of wakes."),
			counter("wakeup_kernel_wakes_total", wakes, "Futex wakes sent to the kernel. One wake of a doorbell serves a whole process."),
			counter("wakeup_wake_syscalls_total", calls, "System calls made to send futex wakes."),
		)...)
	}
	backend(wake.Ring, k.RingWakes, k.RingCalls)
	backend(wake.Futex, k.FutexWakes, k.FutexCalls)
	for reason := wake.ReasonNone + 1; reason <= wake.ReasonRingFailed; reason++ {
		all = append(all, labelled("reason", reason.String(),
			counter("wakeup_backend_fallbacks_total", k.Fallbacks[reason], "Times that a process gave up io_uring for futex calls."),
			gauge("wakeup_backend_fallen_back_processes", reasons[reason], "Live processes that have given up io_uring for futex calls."),
		)...)
	}
	return all
}

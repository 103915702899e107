package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

const sourceLabel = "source"

// A family is one metric name. Each label takes its values from a fixed set.
type family struct {
	name, label, help string
}

var (
	backendProcesses = &family{"wakeup_backend_processes", "backend",
		"Live processes, by how they send large batches of wakes."}
	fallbacks = &family{"wakeup_backend_fallbacks_total", "reason",
		"Times that a process gave up io_uring for futex calls."}
	fallenBack = &family{"wakeup_backend_fallen_back_processes", "reason",
		"Live processes that have given up io_uring for futex calls."}
	kernelWakes = &family{"wakeup_kernel_wakes_total", "backend",
		"Futex wakes sent to the kernel. One wake of a doorbell serves a whole process."}
	wakeSyscalls = &family{"wakeup_wake_syscalls_total", "backend",
		"System calls made to send futex wakes."}
	kernelFlushes = &family{"wakeup_kernel_flushes_total", "",
		"Flushes that sent at least one futex wake."}
	shortSubmits = &family{"wakeup_short_submits_total", "",
		"Times that io_uring took fewer wakes than it was offered. The rest were sent again."}

	waiters = &family{"wakeup_waiters", "",
		"Waiters asleep now, idle ones included."}
	slotWaits = &family{"wakeup_slot_waits_total", "",
		"Calls that found no free slot, and waited for one."}
	cancelledWaits = &family{"wakeup_waits_cancelled_total", "",
		"Waits that were ended by the cancelling of their context."}
	timedOutWaits = &family{"wakeup_waits_timed_out_total", "",
		"Waits that were ended by their context's deadline, or a pipeline client's timeout."}
	batchSize = &family{"wakeup_batch_size", "",
		"Sleepers woken per flush."}
	flushDuration = &family{"wakeup_flush_duration_seconds", "",
		"Time that a flush took to wake its sleepers, sampled."}
	waitDuration = &family{"wakeup_wait_duration_seconds", "",
		"Time that a waiter slept, sampled."}

	primitiveWaiters = &family{"wakeup_primitive_waiters", "",
		"Callers that wait on this primitive now."}
	holdAge = &family{"wakeup_hold_age_seconds", "",
		"For at least how long the oldest present hold or batch has lasted, or 0."}
	broken = &family{"wakeup_broken", "",
		"1 while calls fail because the shared state is broken, or else 0."}
	transactionAge = &family{"wakeup_oldest_transaction_age_seconds", "",
		"For at least how long the oldest open transaction has been the oldest, or 0."}

	groupSize = &family{"wakeup_group_size", "",
		"Members served per batch of a group, the leader included."}

	requestsInFlight = &family{"wakeup_pipeline_requests_in_flight", "",
		"Requests that were submitted, and that no leader has finished with."}
	requestBytes = &family{"wakeup_pipeline_request_bytes", "",
		"Bytes of the clients' buffers that requests in flight take up."}
	replyBytes = &family{"wakeup_pipeline_reply_bytes", "",
		"Bytes of the clients' buffers that replies not yet collected take up."}
	requestsPerBatch = &family{"wakeup_pipeline_batch_size", "",
		"Requests per batch that a leader took."}
	spaceWaits = &family{"wakeup_pipeline_space_waits_total", "",
		"Requests that found their client full, and waited or were refused."}
	timeouts = &family{"wakeup_pipeline_timeouts_total", "",
		"Requests that were ended by their client's timeout."}
	pipelineClients = &family{"wakeup_pipeline_clients", "",
		"Clients that are connected."}
	hasLeader = &family{"wakeup_pipeline_has_leader", "",
		"1 while the pipeline has a leader that is not known to be dead, or else 0."}

	lockAcquisitions = &family{"wakeup_lock_acquisitions_total", "lock",
		"Times that a lock was taken."}
	lockBlocks = &family{"wakeup_lock_blocks_total", "lock",
		"Lock acquisitions that had to sleep."}
	lockRepairs = &family{"wakeup_lock_repairs_total", "",
		"Times that Repair succeeded after a writer had died, or closed its set, with the lock held."}

	permits = &family{"wakeup_permits", "",
		"Permits that a weighted semaphore has in all."}
	permitsHeld = &family{"wakeup_permits_held", "",
		"Permits that are taken now."}
	permitWaiters = &family{"wakeup_permit_waiters", "",
		"Requests for permits that are queued now."}
	permitWaits = &family{"wakeup_permit_waits_total", "",
		"Requests for permits that had to queue."}
	permitsReclaimed = &family{"wakeup_permits_reclaimed_total", "",
		"Permits taken back from a process that died, or closed its set, with them."}

	queueDepth = &family{"wakeup_syncrep_queue_depth", "level",
		"Waiters for a position that has not been released."}
	releasedPosition = &family{"wakeup_syncrep_released_position", "level",
		"Highest position released, in the log's own unit."}
	fastPathWaits = &family{"wakeup_syncrep_fast_path_waits_total", "",
		"Waits that found their position released without taking the queue's lock."}

	peers = &family{"wakeup_peers", "",
		"Live attachments to the segment."}
	peerDeaths = &family{"wakeup_peer_deaths_total", "",
		"Attachments that ended without closing the segment."}
	nameLost = &family{"wakeup_segment_name_lost", "",
		"1 if the segment's file was deleted, moved or replaced, or else 0."}
)

var families = []*family{
	backendProcesses, fallbacks, fallenBack, kernelWakes, wakeSyscalls, kernelFlushes, shortSubmits,
	waiters, slotWaits, cancelledWaits, timedOutWaits, batchSize, flushDuration, waitDuration,
	primitiveWaiters, holdAge, broken, transactionAge,
	groupSize,
	requestsInFlight, requestBytes, replyBytes, requestsPerBatch, spaceWaits, timeouts, pipelineClients, hasLeader,
	lockAcquisitions, lockBlocks, lockRepairs,
	permits, permitsHeld, permitWaiters, permitWaits, permitsReclaimed,
	queueDepth, releasedPosition, fastPathWaits,
	peers, peerDeaths, nameLost,
}

func isOwnLabel(name string) bool {
	return name == sourceLabel || name == "le" ||
		name != "" && slices.ContainsFunc(families, func(f *family) bool { return f.label == name })
}

// descs describes one source's metrics. The source's name is a constant label,
// which lets a registry tell collectors apart and refuse a name used twice.
type descs map[*family]*prometheus.Desc

func describe(labels prometheus.Labels) (descs, error) {
	all := make(descs, len(families))
	for _, f := range families {
		var variable []string
		if f.label != "" {
			variable = []string{f.label}
		}
		all[f] = prometheus.NewDesc(f.name, f.help, variable, labels)
		if err := all[f].Err(); err != nil {
			return nil, err
		}
	}
	return all, nil
}

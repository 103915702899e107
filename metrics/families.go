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
	batchSize = &family{"wakeup_batch_size", "",
		"Sleepers woken per flush."}
	flushDuration = &family{"wakeup_flush_duration_seconds", "",
		"Time that a flush took to wake its sleepers, sampled."}
	waitDuration = &family{"wakeup_wait_duration_seconds", "",
		"Time that a waiter slept, sampled."}

	groupSize = &family{"wakeup_group_size", "",
		"Members served per batch of a group, the leader included."}

	lockAcquisitions = &family{"wakeup_lock_acquisitions_total", "lock",
		"Times that a lock was taken."}
	lockBlocks = &family{"wakeup_lock_blocks_total", "lock",
		"Lock acquisitions that had to sleep."}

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
)

var families = []*family{
	backendProcesses, fallbacks, kernelWakes, wakeSyscalls, kernelFlushes, shortSubmits,
	waiters, batchSize, flushDuration, waitDuration,
	groupSize,
	lockAcquisitions, lockBlocks,
	queueDepth, releasedPosition, fastPathWaits,
	peers, peerDeaths,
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

// Package commit is the group commit workload: each client queues a commit and
// sleeps; the leader takes the queue, flushes, and releases the group.
//
// How a commit travels is up to a [Transport]. The flush, the checks and the
// figures are the same for all of them. It needs Linux.
package commit

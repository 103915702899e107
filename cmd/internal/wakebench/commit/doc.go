// Package commit is the group commit workload: each client queues a commit and
// waits; a leader takes the queue, flushes, and releases the group.
//
// How a commit travels is up to its route. A [Carrier] moves requests and
// replies, a [Transport] moves only a client's index, and in a group the
// clients take turns to lead. The flush, the checks and the figures are the
// same for all of them. It needs Linux.
package commit

package report

import (
	"slices"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A term is a mode, a route or a variant, explained for someone who has only the page.
type term struct{ Name, Meaning string }

var terms = []term{
	{result.PerWaiter, "Each waiter is a thread on its own futex, and costs the leader one system call. This is the baseline."},
	{result.Batched, "Each waiter is a thread on its own futex, and one call of io_uring (the ring) wakes a whole group."},
	{result.DoorbellFutex, "Waiters are goroutines. The leader makes one futex call for each process, which then wakes its own."},
	{result.Doorbell, "Waiters are goroutines. One call of io_uring wakes all their processes, and each then wakes its own."},
	{result.Auto, "What the library does by default. It chooses how each waiter sleeps, and uses io_uring for large batches of wakes."},
	{result.AutoFutex, "The library's default, but with plain system calls in place of io_uring."},

	{result.ViaCall, "A route: each commit is a call through a pipeline, and its caller sleeps until the reply."},
	{result.ViaAsync, "A route: one goroutine in each process submits and reaps a pipeline's commits in bulk."},
	{result.ViaGroup, "A route: the callers form a group, and one of them leads it."},
	{result.ViaSlots, "A route: the benchmark's own queue, which carries no data and so measures little but waking."},

	{"base", "A variant: synchronous replication with none of the library's four changes to it."},
	{"wake-after-unlock", "A variant: a sender wakes the clients after it has dropped the queue's lock."},
	{"compute-before-lock", "A variant: a sender works out what the standbys have confirmed before it takes the lock."},
	{"release-per-drain", "A variant: a sender releases once for all the replies that have arrived."},
	{"watermark", "A variant: a client whose position is already confirmed takes no lock."},
	{"all", "A variant: synchronous replication as the library ships it, with all four changes."},
	{"none", "A variant: nobody is woken after a record."},
	{"scan", "A variant: every sender's slot is scanned after a record."},
	{"registry", "A variant: only the senders that wait are visited after a record."},
}

// termsOf returns those that the results use.
func termsOf(results []result.Result) []term {
	return slices.DeleteFunc(slices.Clone(terms), func(t term) bool {
		return !slices.ContainsFunc(results, func(r result.Result) bool { return t.Name == r.Mode || t.Name == r.Via || t.Name == r.Variant })
	})
}

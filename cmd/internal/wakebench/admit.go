//go:build linux

package wakebench

import (
	"cmp"
	"fmt"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/sema"
)

// Rough costs, for refusing a run that could not fit.
const (
	bytesPerClient  = 8 << 10
	bytesPerDriven  = 256      // a client without a goroutine
	bytesPerThread  = 48 << 10 // with its kernel stack
	bytesPerProcess = 4 << 20
	bytesPerArena   = 64 << 20 // Go and glibc both reserve their heaps in these
	serviceThreads  = 6        // of a process, beside those that run goroutines
	spareThreads    = 4        // by which one process may exceed the usual
	filesPerProcess = 2        // the supervisor's socket and pidfd
	filesPerStandby = 3        // the leader's socket, pidfd and connection
	spareFiles      = 32
)

// maxThreadSlots leaves the two threads that a set in a segment counts as.
const maxThreadSlots = sema.MaxThreads - 2

// admit refuses a run that would exhaust something, and says what.
func (l Limits) admit(spec Spec, segmentSize int) error {
	var blocked, mostBlocked int64 // threads in all processes, and in any one
	if spec.BlocksThreads() {
		blocked, mostBlocked = int64(spec.Clients+leaderWaiters(spec)), mostWaiters(spec)
	}
	if mostBlocked > maxThreadSlots {
		return tooManyThreadSlots(spec)
	}
	children := int64(1 + spec.Procs + spec.Standbys)
	threads := blocked + (1+children)*l.runtime.usualThreads(spec) // 1 is this process, which has yet to grow
	segment := int64(segmentSize)
	memory := segment + clientMemory(spec, spec.Clients, spec.Hosts()) + threads*bytesPerThread + children*bytesPerProcess
	files := spareFiles + int64(max((1+spec.Procs)*filesPerProcess, spec.Standbys*filesPerStandby))

	// The leader keeps a little for every client. Garbage adds half.
	heap := max(clientMemory(spec, spec.ClientsPerHost(), 1), int64(spec.Clients)*bytesPerDriven) * 3 / 2
	stacks, arenas := l.runtime.growth(mostBlocked + l.runtime.usualThreads(spec) + spareThreads)
	data := heap + stacks + bytesPerArena/2
	// A heap starts anywhere in one arena, and ends anywhere in another.
	addressSpace := heap + stacks + arenas + segment + 2*bytesPerArena

	return cmp.Or(
		l.Threads.holdsCount(spec, threads, "threads", lessOf(spec)),
		l.Files.holdsCount(spec, files, "descriptors", fewerProcesses(spec)),
		l.addressSpace.holdsBytes(spec, addressSpace, "more address space in one process", lessInEachProcess(spec)),
		l.data.holdsBytes(spec, data, "more data in one process", lessInEachProcess(spec)),
		l.fileSize.holdsBytes(spec, segment, "for its segment", lessOf(spec)),
		l.Memory.holdsBytes(spec, memory, "of memory", lessOf(spec)),
	)
}

// overLimit is the error for a run that needs more than a [Limit] leaves.
type overLimit struct {
	error
	source string
}

func (l Limit) holdsCount(spec Spec, need int64, what, advice string) error {
	if need <= l.Left {
		return nil
	}
	return overLimit{fmt.Errorf("%v: needs about %d %s, and %s leaves %d: raise that, or use %s", spec, need, what, l.Source, l.Left, advice), l.Source}
}

func (l Limit) holdsBytes(spec Spec, need int64, what, advice string) error {
	if need <= l.Left {
		return nil
	}
	if spec.Payload > 0 {
		advice += ", or a smaller --payload"
	}
	if spec.Reply > 0 {
		advice += ", or a smaller --reply"
	}
	const mib = 1 << 20
	return overLimit{fmt.Errorf("%v: needs about %d MiB %s, and %s leaves %d MiB: raise that, or use %s",
		spec, (need+mib-1)/mib, what, l.Source, l.Left/mib, advice), l.Source}
}

func fewerProcesses(spec Spec) string {
	if spec.Standbys > 1 {
		return "fewer --procs or --standbys"
	}
	return "fewer --procs"
}

// lessOf names the flags that would make a run smaller.
func lessOf(spec Spec) string {
	advice := "fewer --clients or --procs"
	switch {
	case spec.Clients == 0:
		advice = "fewer --senders"
	case spec.Standbys > 1:
		advice = "fewer --clients, --procs or --standbys"
	}
	if spec.BlocksThreads() {
		advice += ", or --mode doorbell-futex,doorbell"
	}
	return advice
}

// lessInEachProcess is lessOf for a limit that more processes would ease.
func lessInEachProcess(spec Spec) string {
	if spec.Clients == 0 {
		return lessOf(spec)
	}
	if spec.BlocksThreads() {
		return "fewer --clients, more --procs, or --mode doorbell-futex,doorbell"
	}
	return "fewer --clients, or more --procs"
}

func tooManyThreadSlots(spec Spec) error {
	who, most, advice := "client", maxThreadSlots, "raise --procs, use fewer --clients"
	switch {
	case spec.Clients == 0:
		who, advice = "sender", "use fewer --senders"
	case spec.Procs == 0:
		most -= leaderWaiters(spec)
	}
	return fmt.Errorf("%v: this mode blocks a thread for each %s, and the limit is %d in one process: %s, or --mode doorbell-futex,doorbell",
		spec, who, most, advice)
}

// leaderWaiters returns how many wait in the leader's process, clients apart.
func leaderWaiters(spec Spec) int {
	switch {
	case spec.Workload == result.Replay:
		return spec.Senders
	case spec.Workload == result.SyncRep && spec.Via == result.ViaCall:
		return 2*max(spec.Standbys, 1) + 2 // as below; and one flushes, and one releases
	case spec.Workload == result.SyncRep:
		return 2 * max(spec.Standbys, 1) // one sends, and one takes replies
	case spec.Via == result.ViaGroup:
		return 0
	}
	return 1 // commit's leader, or groupclear's holder
}

// mostWaiters returns the most that wait in any one process.
func mostWaiters(spec Spec) int64 {
	if spec.Procs == 0 {
		return int64(spec.Clients + leaderWaiters(spec))
	}
	return int64(max(spec.ClientsPerHost(), leaderWaiters(spec)))
}

// clientMemory returns what so many clients in so many processes keep on their
// heaps, with their requests and snapshots. Senders count as clients.
func clientMemory(spec Spec, clients, hosts int) int64 {
	if spec.Async() {
		return int64(clients)*bytesPerDriven + int64(hosts)*int64(spec.Payload+spec.Reply)
	}
	each := bytesPerClient + spec.Payload + 2*spec.Reply // its buffer, and the leader's
	if spec.Workload == result.GroupClear {
		each += spec.Clients / 4 // two bits for every other client
	}
	return int64(clients+spec.Senders) * int64(each)
}

// usualThreads returns how many threads a process has beside its waiters'.
func (r goRuntime) usualThreads(spec Spec) int64 {
	return serviceThreads + min(r.maxProcs, cmp.Or(int64(spec.CPUs), r.maxProcs), max(mostWaiters(spec), 2))
}

// growth returns what a process with so many threads reserves beyond this one.
func (r goRuntime) growth(threads int64) (stacks, arenas int64) {
	more := max(threads-r.threads, 0)
	return more * (bytesPerThread + r.cStack), min(more, max(r.cArenas-r.threads, 0)) * bytesPerArena
}

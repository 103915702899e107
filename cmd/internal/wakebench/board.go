//go:build linux

package wakebench

import (
	"math"
	"sync/atomic"

	"github.com/wakeup/wakeup/shm"
)

// The phases of a run, in order.
const (
	phaseWarmup uint32 = iota
	phaseMeasure
	phaseCooldown // full load goes on while each process reads its meters
	phaseDrain
)

// A board is the runner's part of the segment. It lets the supervisor follow a
// run without the help of processes that may be stuck.
type board struct {
	phase   *atomic.Uint32 // written by the supervisor alone
	tallies []tally        // one for each client, driver or clientless leader
	// turns is nil unless drivers run the clients. A million tallies would cost
	// more than the operations that they count.
	turns []turn
}

// A tally has one writer and fills a cache line. The writer uses plain stores,
// which cost no fence; while it runs, a reader may see an older value.
type tally struct {
	started   uint64
	completed uint64
	measured  uint64 // completed during phaseMeasure
	served    uint64 // by a driver: its clients that have completed anything
	_         [32]byte
}

// A turn counts the starts and the completions of one driven client, so it is
// odd while an operation is in flight. It is written as a tally is.
type turn uint32

func boardSize(spec Spec) int {
	if spec.Async() {
		return shm.SizeOf[tally](spec.Hosts()) + shm.SizeOf[turn](spec.Clients)
	}
	return shm.SizeOf[tally](max(spec.Clients, 1))
}

func openBoard(seg *shm.Segment, spec Spec) (board, error) {
	phase, err := shm.Slice[atomic.Uint32](seg, "bench.phase", 16)
	if err != nil {
		return board{}, err
	}
	b, writers := board{phase: &phase[0]}, max(spec.Clients, 1)
	if spec.Async() {
		writers = spec.Hosts()
		if b.turns, err = shm.Slice[turn](seg, "bench.turns", spec.Clients); err != nil {
			return board{}, err
		}
	}
	b.tallies, err = shm.Slice[tally](seg, "bench.tallies", writers)
	return b, err
}

// client returns how many operations a client has started and completed.
func (b board) client(index int) (started, completed uint64) {
	if b.turns != nil {
		n := uint64(atomic.LoadUint32((*uint32)(&b.turns[index])))
		return (n + 1) / 2, n / 2
	}
	t := b.tallies[index].read()
	return t.started, t.completed
}

func (t *tally) read() tally {
	// In this order, completed never exceeds started.
	return tally{
		completed: atomic.LoadUint64(&t.completed),
		measured:  atomic.LoadUint64(&t.measured),
		started:   atomic.LoadUint64(&t.started),
		served:    atomic.LoadUint64(&t.served),
	}
}

// totals sums the tallies.
type totals struct {
	started, completed, measured uint64
	served                       int     // clients that have completed anything
	slowestShare                 float64 // the least that any tally has measured, over the mean
}

func (b board) totals() (sum totals) {
	least := uint64(math.MaxUint64)
	for i := range b.tallies {
		t := b.tallies[i].read()
		sum.started += t.started
		sum.completed += t.completed
		sum.measured += t.measured
		least = min(least, t.measured)
		if t.completed > 0 {
			sum.served += max(int(t.served), 1)
		}
	}
	sum.slowestShare = ratio(least*uint64(len(b.tallies)), sum.measured)
	return sum
}

//go:build linux

package wakebench

import (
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
	tallies []tally        // one for each client, or one for a clientless leader
}

// A tally has one writer and fills a cache line. The writer uses plain stores,
// which cost no fence; while it runs, a reader may see an older value.
type tally struct {
	started   uint64
	completed uint64
	measured  uint64 // completed during phaseMeasure
	_         [40]byte
}

func boardSize(spec Spec) int { return shm.SizeOf[tally](max(spec.Clients, 1)) }

func openBoard(seg *shm.Segment, spec Spec) (board, error) {
	phase, err := shm.Slice[atomic.Uint32](seg, "bench.phase", 16)
	if err != nil {
		return board{}, err
	}
	tallies, err := shm.Slice[tally](seg, "bench.tallies", max(spec.Clients, 1))
	return board{&phase[0], tallies}, err
}

func (t *tally) read() tally {
	// In this order, completed never exceeds started.
	return tally{
		completed: atomic.LoadUint64(&t.completed),
		measured:  atomic.LoadUint64(&t.measured),
		started:   atomic.LoadUint64(&t.started),
	}
}

// totals sums the tallies.
type totals struct {
	started, completed, measured uint64
	served                       int // clients that have completed anything
}

func (b board) totals() (sum totals) {
	for i := range b.tallies {
		t := b.tallies[i].read()
		sum.started += t.started
		sum.completed += t.completed
		sum.measured += t.measured
		if t.completed > 0 {
			sum.served++
		}
	}
	return sum
}

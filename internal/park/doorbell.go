package park

// A doorbell lets any number of one process's goroutines be woken from outside
// for one futex wake. The waker marks the slots in the process's ready set and
// wakes its doorbell. The process's dispatcher, its one sleeping thread, takes the
// marks and wakes the goroutines.
//
// The ready set is a bitmap rather than a list because marking twice, late or
// half-way (a dead waker) does no harm: a mark only says where to look.

import (
	"math/bits"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

const (
	readyWords = 64
	readyBits  = readyWords * 64
)

type doorbell struct {
	event   waitq.Eventcount // on which the dispatcher sleeps
	session atomic.Uint64    // a Session above the segment.Process that has the set open here, or 0
	pipe    pipeAddress
	_       [table.CacheLine - 32]byte
	ready   [readyWords]atomic.Uint64
}

type doorbells struct {
	all   []doorbell
	shift int // a bit of a ready set stands for 1<<shift slots
}

func (d *doorbells) place(l *table.Layout, slots uint32) {
	d.all, d.shift = table.PlacePerProcess[doorbell](l), bits.Len32((slots-1)/readyBits)
}

// of returns a process's doorbell, or nil if it has none.
func (d *doorbells) of(p segment.Process) *doorbell {
	if p == 0 || p.Index() >= len(d.all) {
		return nil
	}
	return &d.all[p.Index()]
}

// mark leaves the cache line shared if the bit is set already.
func (d *doorbell) mark(bit uint32) {
	if word, mask := &d.ready[bit/64], uint64(1)<<(bit%64); word.Load()&mask == 0 {
		word.Or(mask)
	}
}

func (d *doorbell) marked() bool {
	for i := range d.ready {
		if d.ready[i].Load() != 0 {
			return true
		}
	}
	return false
}

// takeMarks passes again until nothing is new, or a waker at work could have an
// early mark missed and a later one taken.
func (d *doorbell) takeMarks(marks *[readyWords]uint64) {
	for fresh := true; fresh; {
		fresh = false
		for i := range marks {
			if d.ready[i].Load() != 0 {
				taken := d.ready[i].Swap(0)
				fresh = fresh || taken&^marks[i] != 0
				marks[i] |= taken
			}
		}
	}
}

// A doorbellWake is one waker's wake of one doorbell.
type doorbellWake struct {
	set    *Set
	bell   *doorbell
	begun  waitq.State
	needed bool
}

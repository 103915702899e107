package park

// A doorbell lets any number of one process's goroutines be woken from outside
// for one futex wake. The waker marks the rung slots in the process's ready
// set and rings. The process's pump, its one sleeping thread, takes the marks
// and resumes the goroutines.
//
// The ready set is a bitmap rather than a list because marking twice, late or
// half-way (a dead waker) does no harm: a mark only says where to look.

import (
	"math/bits"
	"runtime"
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/shm"
)

const (
	readyWords = 64
	readyBits  = readyWords * 64
)

// A doorbell's word counts the pump's sleeps, above one of these states.
const (
	bellAwake   = iota // the pump will look at the marks before it sleeps
	bellAsleep         // it needs a futex wake
	bellRinging        // one is on its way, but its sender may be stopped or dead

	bellStates = 3
)

type doorbell struct {
	word  atomic.Uint32
	owner atomic.Uint32 // the shm.Process that has the set open here, or 0
	_     [cacheLine - 8]byte
	ready [readyWords]atomic.Uint64
}

func (set *Set) doorbell() *doorbell { return &set.doorbells[set.self.Index()] }

func (d *doorbell) mark(bit uint32) { setBit(&d.ready[bit/64], bit) }

// setBit leaves the cache line shared if the bit is set already.
func setBit(word *atomic.Uint64, bit uint32) {
	if mask := uint64(1) << (bit % 64); word.Load()&mask == 0 {
		word.Or(mask)
	}
}

// A bellRing is one waker's ringing of one doorbell.
type bellRing struct {
	set     *Set // keeps the mapping alive
	bell    *doorbell
	ringing uint32 // the word while this ring is under way, or 0 if none is needed
}

// begin reports whether the pump needs a futex wake. It changes the word, so
// that a pump on its way into the kernel comes straight back.
func (r *bellRing) begin() bool {
	for {
		w := r.bell.word.Load()
		if w&bellStates == bellAwake {
			return false
		}
		r.ringing = w&^bellStates | bellRinging
		if w == r.ringing || r.bell.word.CompareAndSwap(w, r.ringing) {
			return true
		}
	}
}

// end comes after the futex wake, and spares later wakers theirs.
func (r *bellRing) end() {
	if r.ringing != 0 {
		pause.At("doorbell.ring.sent")
		r.bell.word.CompareAndSwap(r.ringing, r.ringing&^bellStates)
	}
}

func (set *Set) startPump() {
	set.pumpOnce.Do(func() { set.pump.Go(set.runPump) })
}

// stopPump comes after the set is marked closed.
func (set *Set) stopPump() {
	set.pumpOnce.Do(func() {})
	bell := set.doorbell()
	bell.word.Add(bellStates + 1) // whatever state it claims, which may be damaged
	FutexWake(&bell.word, futex.All, futex.Shared)
	set.pump.Wait()
}

func (set *Set) runPump() {
	bell := set.doorbell()
	var rungSlots, scratch []uint64
	for !set.Closed() {
		if rungSlots = set.takeRung(bell, rungSlots[:0]); len(rungSlots) != 0 {
			rungSlots, scratch = sortByOrder(rungSlots, scratch)
			for _, key := range rungSlots {
				if s := set.slots.At(uint32(key)).Load(); s != nil {
					s.deliver()
				}
			}
			// A goroutine that blocks in a system call keeps its processor for
			// a while. Let those just readied have it first.
			runtime.Gosched()
			continue
		}
		pause.At("doorbell.pump.idle")
		awake := (bell.word.Load() | bellStates) + 1
		bell.word.Store(awake | bellAsleep)
		pause.At("doorbell.pump.armed")
		// A waker or a Close that found the pump awake has not rung.
		if !bell.marked() && !set.Closed() {
			if err := FutexWait(&bell.word, awake|bellAsleep, futex.Shared); err != nil {
				go set.Close() // futex(2) is refused: end the waits rather than hang them
				return
			}
		}
		bell.word.Store(awake)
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

// takeRung clears the marks, and appends the index of each of this process's
// rung goroutines below its order, for sorting.
func (set *Set) takeRung(bell *doorbell, keys []uint64) []uint64 {
	// Pass again until nothing is new, or a waker at work could have an early
	// mark missed and a later one taken.
	var marks [readyWords]uint64
	for fresh := true; fresh; {
		fresh = false
		for i := range marks {
			if bell.ready[i].Load() != 0 {
				taken := bell.ready[i].Swap(0)
				fresh = fresh || taken&^marks[i] != 0
				marks[i] |= taken
			}
		}
	}
	pause.At("doorbell.pump.taken")
	cells := set.cells.fixed
	for i, mark := range &marks {
		for ; mark != 0; mark &= mark - 1 {
			first := (i*64 + bits.TrailingZeros64(mark)) << set.markShift
			for index := first; index < min(first+1<<set.markShift, len(cells)); index++ {
				c := &cells[index]
				if c.load()&(asGoroutine|rung) == asGoroutine|rung && shm.Process(c.owner.Load()) == set.self {
					keys = append(keys, uint64(c.order.Load())<<32|uint64(index))
				}
			}
		}
	}
	return keys
}

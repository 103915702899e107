package park

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

const slotBits = 24

// MaxSlots is the most slots that a set can have.
const MaxSlots = 1<<slotBits - 1

// The errors that package sema exports and documents.
var (
	ErrNoSlots  = errors.New("wakeup: no free slot")
	ErrStale    = errors.New("wakeup: the slot was released or its process died")
	ErrOverflow = errors.New("wakeup: too many tokens")
	ErrBusy     = errors.New("wakeup: already in use")
)

// onlyProcess is Self for a set in ordinary memory.
const onlyProcess = shm.Process(shm.MaxProcesses)

// cell is a slot's shared state.
type cell struct {
	word  atomic.Uint64
	owner atomic.Uint32 // a shm.Process, or 0 if free; taken before word is touched, given up after
	order atomic.Uint32 // place in the batch that rang it
}

func (c *cell) load() word              { return word(c.word.Load()) }
func (c *cell) swap(old, new word) bool { return c.word.CompareAndSwap(uint64(old), uint64(new)) }

type setHeader struct {
	timer  atomic.Uint32 // the process that wants times sampled, or 0
	extent atomic.Uint32 // no slot at or above it has ever been owned
	_      [cacheLine - 8]byte
	runs   atomic.Uint32 // runs of slots handed to processes
}

type probe = observe.Probe

// A Set is one process's handle on a table of slots.
type Set struct {
	probe
	seg      *shm.Segment // nil in ordinary memory
	name     string
	self     shm.Process
	capacity int // 0 if the set grows
	closed   atomic.Bool

	header    *setHeader
	cells     Table[cell]
	doorbells []doorbell
	counters  []counters
	markShift int // a bit of a ready set stands for 1<<markShift slots

	backend     *wake.Backend // nil if the set grows: it has no threads to wake
	ownsBackend bool
	fellBack    atomic.Bool

	slots Table[atomic.Pointer[Slot]] // this process's, by index
	pool  pool
	held  atomic.Int32  // how many slots this process has
	next  atomic.Uint32 // where to look for a free one

	pumpOnce sync.Once
	pump     sync.WaitGroup

	repairsMu sync.Mutex
	repairs   []repair

	idle      chan struct{} // tells Close that a call has returned
	closeOnce sync.Once
	unhook    []func() // guarded by repairsMu
}

func (set *Set) place(l *Layout) {
	set.header = Place[setHeader](l)
	PlaceTable(l, &set.cells, 1)
	set.counters = PlacePerProcess[counters](l)
	if l.shared {
		set.doorbells = PlacePerProcess[doorbell](l)
	}
}

// SetSize returns the segment space that a set needs.
func SetSize(slots int) int { return Size(slots, new(Set).place) }

// NewGrowing returns the private set of a primitive in ordinary memory. It
// lends as many slots as there are callers, makes no system call, and needs no
// closing.
func NewGrowing() *Set {
	set := &Set{self: onlyProcess}
	set.place(&Layout{})
	set.probe = observe.NewProbe(set.figures, set.setTiming)
	return set
}

// Open returns a set of fixed size: the one called name in seg, or a new one
// in ordinary memory if seg is nil. If backend is nil the set makes its own.
func Open(seg *shm.Segment, name string, slots int, backend *wake.Backend) (*Set, error) {
	if slots < 1 || slots > MaxSlots {
		return nil, fmt.Errorf("%d slots is outside 1 to %d", slots, MaxSlots)
	}
	set := &Set{seg: seg, name: name, self: onlyProcess, capacity: slots, backend: backend, idle: make(chan struct{}, 1)}
	set.markShift = bits.Len(uint(slots-1) / readyBits)
	set.probe = observe.NewProbe(set.figures, set.setTiming)
	region, err := set.Carve(name, "set", set.place)
	if err != nil {
		return nil, err
	}
	if backend == nil {
		set.backend, err = wake.New(wake.Config{})
		if err != nil && (seg != nil || !errors.Is(err, errors.ErrUnsupported)) {
			return nil, err
		}
		set.ownsBackend = err == nil
	}
	if seg != nil {
		if err := set.attach(region); err != nil {
			set.closeBackend()
			return nil, err
		}
	}
	set.noteBackend()
	return set, nil
}

// threadsPerSet is the doorbell's thread and that of a lone Auto slot.
const threadsPerSet = 2

func (set *Set) attach(region *Region) error {
	set.self = set.seg.Self()
	if err := ReserveThreads(threadsPerSet); err != nil {
		return err
	}
	if shm.Process(set.doorbell().owner.Swap(uint32(set.self))) == set.self {
		ReleaseThreads(threadsPerSet)
		return fmt.Errorf("%w: this attachment has the set open", ErrBusy)
	}
	// The segment may close the set from here on, and then needs no unhooking.
	unhook := []func(){set.seg.OnDeparture(set.recover), set.seg.OnClose(set.Close)}
	set.repairsMu.Lock()
	set.unhook = unhook
	set.repairsMu.Unlock()
	if set.Closed() {
		return errs.ErrClosed
	}
	set.OnDeparture(region, set.repairSlots)
	return nil
}

// Close ends every wait on this process's slots with ErrClosed, waits for
// calls under way, and releases the slots.
func (set *Set) Close() {
	set.closeOnce.Do(func() {
		set.closed.Store(true)
		mine := set.localSlots()
		for _, s := range mine {
			s.interrupt()
		}
		for _, s := range mine {
			for s.calls.Load() != 0 {
				<-set.idle
			}
		}
		// Only now may tickets and members be taken for abandoned.
		for _, s := range mine {
			s.unclaim(s.ID())
		}
		set.repairAll()
		if set.seg != nil {
			set.detach()
		}
		set.closeBackend()
	})
}

// localSlots reads nothing shared, so that damage cannot hide a sleeper from Close.
func (set *Set) localSlots() (mine []*Slot) {
	for entry := range set.slots.allocated {
		if s := entry.Load(); s != nil {
			mine = append(mine, s)
		}
	}
	return mine
}

func (set *Set) detach() {
	set.stopPump()
	set.repairsMu.Lock()
	defer set.repairsMu.Unlock()
	for _, unhook := range set.unhook {
		unhook()
	}
	set.header.timer.CompareAndSwap(uint32(set.self), 0)
	set.doorbell().owner.Store(0)
	ReleaseThreads(threadsPerSet)
}

func (set *Set) closeBackend() {
	if set.ownsBackend {
		_ = set.backend.Close() // nothing is lost if closing a ring fails
	}
}

// Closed reports whether Close was called. After that the set's state may read
// as zeroes, so a call that holds no slot checks Closed after reading.
func (set *Set) Closed() bool { return set.closed.Load() }

// Shared reports whether the set is in a segment.
func (set *Set) Shared() bool { return set.seg != nil }

// Self names this process.
func (set *Set) Self() shm.Process { return set.self }

// Alive reports whether p is not known to be gone.
func (set *Set) Alive(p shm.Process) bool {
	return p == set.self || set.seg != nil && set.seg.Alive(p)
}

// Extent returns a bound above every index that was ever owned.
func (set *Set) Extent() uint32 {
	extent := set.header.extent.Load()
	if set.capacity != 0 {
		return min(extent, uint32(set.capacity))
	}
	return extent
}

// Has reports whether index, as read from shared state, is safe to use.
func (set *Set) Has(index uint32) bool { return set.capacity == 0 || int(index) < set.capacity }

// Owned reports whether the ownership that id names still lasts.
func (set *Set) Owned(id ID) bool {
	if !set.Has(id.Index()) {
		return false
	}
	c := set.cells.At(id.Index())
	return set.Alive(shm.Process(c.owner.Load())) && c.load().generation() == id.Generation()
}

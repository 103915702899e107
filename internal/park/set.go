package park

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/wake"
)

// A backing is all that differs between the kinds of set: growing, fixed and shared.
type backing interface {
	// open places and starts a protocol, and sees to its repairs.
	open(name string, k kind.Kind, p Protocol) error

	// lend returns a slot with a call entered on it, and takeBack exits that call.
	lend() (*Slot, error)
	takeBack(*Slot)
	// acquire returns a slot to keep until release.
	acquire(Style) (*Slot, error)
	release(*Slot)

	// alive reports whether another process is not known to be gone.
	alive(segment.Process) bool
	// scanForDeaths looks for deaths now.
	scanForDeaths()
	// closing reports whether what holds the set has begun to close it.
	closing() bool
	// prepareSleep says how a slot that need not be a thread is to sleep, and sees
	// to it that wakes can reach it. remote is Slot.wokenRemotely.
	prepareSleep(style Style, remote bool) word

	// who describes a process, for a report.
	who(segment.Process) segment.PeerInfo
	// addFigures adds what only the backing knows to the set's figures.
	addFigures(*observe.Figures)

	// close comes once no call is under way on mine, this process's slots.
	close(mine []*Slot)
}

// alone is the liveness of a set in ordinary memory.
type alone struct{}

func (alone) alive(segment.Process) bool    { return false }
func (alone) scanForDeaths()                {}
func (alone) closing() bool                 { return false }
func (alone) prepareSleep(Style, bool) word { return asGoroutine }

func (alone) who(p segment.Process) segment.PeerInfo { return segment.Alone(p) }

var setKind = kind.Kind{Family: kind.Set}

type reporter = observe.Reporter

// A Set is one process's handle on a table of slots.
type Set struct {
	reporter
	backing backing
	self    segment.Process
	session Session
	scope   futex.Scope
	closed  atomic.Bool
	polls   bool

	space     *table.Space
	timer     *atomic.Uint32 // the process that wants times sampled, or 0
	cells     table.Sparse[cell]
	counters  []counters
	steps     *atomic.Int32 // of this process's usage; nil in ordinary memory
	doorbells doorbells     // none in ordinary memory
	backend   *wake.Backend // nil if no slot can sleep as a thread
	fellBack  atomic.Bool

	slots     table.Table[atomic.Pointer[Slot]] // this process's, by index
	spare     sync.Pool                         // of Slots that were borrowed
	waiters   sync.Pool                         // of its Queues
	slotQueue *slotQueue                        // nil in a growing set

	ownPipe     ownPipe
	pipeWriters pipeWriters

	cancelRepairs func()        // ends the context of those that run aside, which may be in a call
	exited        chan struct{} // tells Close that a call has returned
	closeOnce     sync.Once
	closersMu     sync.Mutex
	closers       []func(last bool)
	name          string // empty in ordinary memory
}

func newSet(h backing, space *table.Space) *Set {
	set := &Set{backing: h, space: space, self: segment.OnlyProcess, session: Session(segment.OnlyProcess), scope: futex.Private, exited: make(chan struct{}, 1)}
	set.cancelRepairs = func() {}
	set.reporter = observe.NewReporter(set.figures, set.setTiming)
	return set
}

func (set *Set) place(l *table.Layout) {
	set.timer = table.Place[atomic.Uint32](l)
	set.cells.Place(l)
	set.counters = table.PlacePerProcess[counters](l)
}

// AllowBusyPolls comes before any primitive is opened.
func (set *Set) AllowBusyPolls() { set.polls = true }

// Acquire takes a free slot.
func (set *Set) Acquire(style Style) (*Slot, error) {
	if style > Thread {
		return nil, fmt.Errorf("wakeup: unknown way of sleeping %d", style)
	}
	return set.backing.acquire(style)
}

// Interrupt ends this process's waits, on slots and for them, with ErrClosed, and
// refuses later calls.
func (set *Set) Interrupt() {
	if set.closed.Swap(true) {
		return
	}
	set.cancelRepairs()
	for _, s := range set.localSlots() {
		s.Interrupt()
	}
	if set.slotQueue != nil {
		set.slotQueue.close()
	}
	set.runClosers(false)
}

func (set *Set) runClosers(last bool) {
	set.closersMu.Lock()
	closers := set.closers
	if last {
		set.closers = nil
	}
	set.closersMu.Unlock()
	for _, f := range closers {
		f(last)
	}
}

// Close is Interrupt, and then waits for calls and repairs under way, and
// releases the slots.
func (set *Set) Close() {
	set.closeOnce.Do(func() {
		set.Interrupt()
		if set.slotQueue != nil {
			set.slotQueue.close() // another caller of Interrupt may not have got so far
		}
		mine := set.localSlots()
		for _, s := range mine {
			for s.inCall() {
				<-set.exited
			}
		}
		for _, s := range mine {
			if s.evict != nil {
				s.evict()
			}
		}
		set.runClosers(true)
		set.backing.close(mine)
	})
}

// localSlots reads nothing shared, so that damage cannot hide a sleeper from Close.
func (set *Set) localSlots() (mine []*Slot) {
	for _, entry := range set.slots.All() {
		if s := entry.Load(); s != nil {
			mine = append(mine, s)
		}
	}
	return mine
}

func (set *Set) alive(p segment.Process) bool { return p == set.self || set.backing.alive(p) }

func (set *Set) syncRace() {
	if hook.Race && set.scope == futex.Shared {
		hook.RaceRelease()
		hook.RaceAcquire()
	}
	runtime.KeepAlive(set) // and with it the mapping
}

package sema

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

// SetConfig describes a Set.
type SetConfig struct {
	// Slots is how many owners the set can have at once, over all processes.
	// Every process must give the same number.
	Slots int
	// Backend pays this process's futex wakes. If nil, the set makes its own
	// from the zero wake.Config, and closes it.
	Backend *wake.Backend
	// WaitForSlots has a primitive's call that finds no slot to borrow wait for one
	// under its context, as [Set.AcquireContext] does. A call that takes no context
	// still fails with [ErrNoSlots]. Each process chooses for itself.
	//
	// Callers that have every slot, and wait for a caller that needs one, wait until
	// a context ends. So a call must not borrow a second slot while it has one, as
	// from a group's Run or Repair, or with a ticket open. Give it a slot of its own
	// with the primitive's With, and likewise an OnDeparture function and any goroutine
	// that the others depend on.
	WaitForSlots bool
	// NoBusyPoll has this process's waiters sleep at once. Otherwise, in a segment, a pipeline's
	// leader and clients, and the first in line for a Weighted, poll for about 20 us first, for
	// as long as that keeps saving them a sleep. WAKEUP_BUSY_POLL=off in the environment does
	// the same for every set, and for every shared Semaphore.
	NoBusyPoll bool
}

// A Set is a table of semaphores with one owner each. It is safe for
// concurrent use. The slots of a process that dies are freed once the death is noticed,
// and the wakes that it owed are paid.
type Set opaqueSet

type opaqueSet = park.Set

func (set *Set) core() *park.Set { return (*park.Set)(set) }

// NewSet returns a Set in ordinary memory.
func NewSet(cfg SetConfig) (*Set, error) {
	set, err := park.NewFixed(cfg.Slots, cfg.Backend)
	if err != nil {
		return nil, fmt.Errorf("sema: new set: %w", err)
	}
	return cfg.apply(set), nil
}

func (cfg SetConfig) apply(set *park.Set) *Set {
	if cfg.WaitForSlots {
		set.WaitForSlots()
	}
	return (*Set)(set)
}

// OpenSet returns the Set called name in seg, creating it if need be. An
// attachment opens a set once. Closing seg closes the set.
func OpenSet(seg *shm.Segment, name string, cfg SetConfig) (*Set, error) {
	if seg == nil {
		return nil, errors.New("sema: open set: nil segment")
	}
	polls, err := waitq.BusyPollsAllowed()
	if err != nil {
		return nil, fmt.Errorf("sema: open set %q: %w", name, err)
	}
	set, err := park.OpenShared((*segment.Segment)(seg), name, cfg.Slots, cfg.Backend)
	if err != nil {
		return nil, fmt.Errorf("sema: open set %q: %w", name, err)
	}
	if polls && !cfg.NoBusyPoll {
		set.AllowBusyPolls()
	}
	return cfg.apply(set), nil
}

// SetSize returns the segment space that OpenSet needs: about 1.7 MiB however few the
// slots, for a row for each possible process, and 16 bytes for each slot. So primitives
// do better to share a set than to have one each.
func SetSize(slots int) int { return park.SetSize(slots) }

// Sleep is how a slot's owner sleeps.
type Sleep uint8

const (
	// Auto sleeps as Thread, which saves a hop, while it is its process's only slot of a set
	// in a segment, or one of at most four and was last woken from outside. Otherwise it
	// sleeps as Goroutine. If it is the only one, and the process has at most 32
	// goroutines and uses little CPU, it sleeps in the runtime's
	// network poller. That is cheaper still, but costs each process that wakes it a
	// descriptor. If every processor then turns busy, a few wakes can be 10 ms late.
	Auto = Sleep(park.Auto)
	// Goroutine parks in the Go runtime. Other processes reach all such
	// sleepers of a set through one thread, the process's doorbell.
	Goroutine = Sleep(park.Goroutine)
	// Thread blocks a thread on the slot's own futex, as PostgreSQL does. It
	// needs Linux and counts against MaxThreads. Under a cancellable context it
	// allocates, unless its last two sleeps were under the same one.
	Thread = Sleep(park.Thread)
)

// Acquire takes a free slot, which starts with no tokens. Before it gives up
// with [ErrNoSlots] it looks for dead processes, so a restarted one gets
// its predecessor's slots.
func (set *Set) Acquire(sleep Sleep) (*Slot, error) {
	slot, err := set.core().Acquire(park.Style(sleep))
	return (*Slot)(slot), err
}

// AcquireContext is [Set.Acquire], but waits while no slot is free, until ctx ends
// or the set is closed. Under a context that has already ended it takes none.
//
// One process's waiters are served in order of arrival, and block at most one
// thread. A newcomer may take a slot ahead of them, but once the first has been
// woken in vain a few times, a slot is set aside for it.
func (set *Set) AcquireContext(ctx context.Context, sleep Sleep) (*Slot, error) {
	slot, err := set.core().AcquireContext(ctx, park.Style(sleep))
	return (*Slot)(slot), err
}

// Post gives a token to the slot's owner, and wakes it if it sleeps.
func (set *Set) Post(id ID) error { return set.core().Post(park.ID(id), nil) }

// Close ends this process's waits for a slot, on one and on the set's primitives
// with [ErrClosed], waits for calls and repairs under way to return, and releases its
// slots. No primitive runs a function of its config afterwards. Other processes
// carry on. Closing again does nothing. Close must not be called from a function
// that one of the primitives is running.
func (set *Set) Close() error {
	set.core().Close()
	return nil
}

// An ID names a slot while it has its present owner. It means the same in
// every process, and can be stored in a segment. No slot's ID is zero.
type ID uint64

// Index returns the slot's place in its set, below SetConfig.Slots, for use
// with tables of the caller's own.
//
// The index goes to a new owner as soon as the slot is released or its process is
// found dead, while others may still be using its row: a leader can write the dead
// owner's reply after its successor has begun. So keep the whole ID with each request
// and reply, and ignore one that bears another's. Where a late write would do harm,
// guard the row with a lock, and compare the ID under it.
func (id ID) Index() int { return int(park.ID(id).Index()) }

// A Slot is the owner's end of one semaphore. One goroutine uses it at a time.
// The primitives that sleep on a slot never add or take its tokens, and must
// have been opened on its set.
type Slot opaqueSlot

type opaqueSlot = park.Slot

func (s *Slot) core() *park.Slot { return (*park.Slot)(s) }

// ID returns the name by which others post to the slot.
func (s *Slot) ID() ID { return ID(s.core().ID()) }

// Wait takes a token, sleeping until there is one or ctx ends.
func (s *Slot) Wait(ctx context.Context) error { return s.core().Wait(ctx) }

// TryWait takes a token if there is one, and reports whether it did.
func (s *Slot) TryWait() bool { return s.core().TryWait() }

// Prepare starts a wait for a token that can be used in a select.
func (s *Slot) Prepare() (Ticket, error) {
	ticket, err := s.core().Prepare()
	return Ticket{ticket}, err
}

// Release frees the slot and drops its tokens. It fails with [ErrBusy] while
// the slot has an unfinished ticket or is a member of a proc array.
func (s *Slot) Release() error { return s.core().Release() }

// A Ticket is a wait in parts. It must be finished, with Wait or Cancel,
// before its slot can have another. One that came with an error is ready, and
// its Wait returns that error.
type Ticket struct{ ticket park.Ticket }

// Ready returns a channel that yields a value once Wait would not block. It takes
// no token.
//
// The channel yields once for each call of Ready, and is not closed; on a finished
// ticket, Ready returns a closed one. Finishing a ticket silences its channel. A
// channel is used again only for the next ticket on a slot from [Set.Acquire],
// and only if its value was received; otherwise Ready allocates one. The same
// holds for the tickets of other packages.
func (t Ticket) Ready() <-chan struct{} { return t.ticket.Ready() }

// Wait finishes the ticket and takes a token, as [Slot.Wait] does.
func (t Ticket) Wait(ctx context.Context) error {
	return t.ticket.Finish(func(call park.Call) error { return park.SlotOf(call).Wait(ctx) })
}

// Cancel finishes the ticket and takes no token. On a finished ticket it does
// nothing, so it can be deferred.
func (t Ticket) Cancel() { _ = t.ticket.Finish(func(park.Call) error { return nil }) }

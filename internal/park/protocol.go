package park

import (
	"context"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A Protocol is one process's handle on the state of a primitive.
type Protocol interface {
	// Place declares the state, and does nothing else: it also runs to measure it.
	Place(*table.Layout)
	// Start follows the last Place, and comes before all else.
	Start(Host)
	// Repair makes good what processes that are gone, or this one as it closes the
	// set, have left. Any number of processes may run it at once, or die in it,
	// while the rest carry on, so it must be idempotent and never wait for them.
	// It is not run for a process that had no slot and was in no Step.
	Repair()
	// Policy says when and where Repair runs. It follows Start, and gives the same each time.
	Policy() RepairPolicy
	// Idle reports whether a slot that nobody is using has left nothing behind that
	// matters, even if its last owner died. If so, its elements of every table may be zeroed,
	// and scans may pass it over.
	Idle(index uint32) bool
	// Figures reads the counters, and who waits and holds. It writes nothing, takes no lock,
	// and trusts nothing that it reads. On a read-only set it follows Place alone.
	Figures(Host) observe.Figures
}

// Open gives p the state called name, which it creates if need be. Openers must
// agree on its kind and on the set. In ordinary memory every call makes new state.
func (set *Set) Open(name string, k kind.Kind, p Protocol) (Handle, observe.Reporter, error) {
	if set.closed.Load() {
		return Handle{}, observe.Reporter{}, errs.ErrClosed
	}
	if err := set.backing.open(name, k, p); err != nil {
		return Handle{}, observe.Reporter{}, err
	}
	return Handle{set: set}, set.reporterOf(name, k, p), nil
}

// A Host is what a protocol knows of its set.
type Host struct{ set *Set }

// Self names this process.
func (h Host) Self() segment.Process { return h.set.self }

// Alive reports whether p is not known to be gone.
func (h Host) Alive(p segment.Process) bool { return h.set.alive(p) }

// Owned reports whether an ownership of a slot still lasts.
func (h Host) Owned(index, generation uint32) bool {
	c := h.set.cells.At(index)
	return h.Alive(c.process()) && c.load().generation() == generation
}

// Present is Owned for an ID that was stored, or 0 for none.
func (h Host) Present(id uint64) bool { return id != 0 && h.Owned(ID(id).Index(), ID(id).Generation()) }

// Step runs f. If this process dies or closes the segment meanwhile, every protocol is
// repaired and every sleeper woken. Two things need that: any change to shared state
// outside a Call, and the way from a change that Repair would not notice, such as
// giving a waiter its verdict, to the Wakes.Add for it.
func (h Host) Step(f func()) {
	h.BeginStep()
	f()
	h.EndStep()
}

// BeginStep is for a step that no one function holds.
func (h Host) BeginStep() { h.set.beginStep() }

// EndStep follows BeginStep.
func (h Host) EndStep() { h.set.endStep() }

// BusyPoll returns the state of one waiter's polling, which is off unless the set allows it.
func (h Host) BusyPoll() waitq.BusyPoll {
	if !h.set.polls {
		return waitq.BusyPoll{}
	}
	return waitq.NewBusyPoll(&h.set.ownCounters().WaitCounters)
}

// RequestRepair has every protocol of the set repaired again, for a repair that had to leave work
// until now. It does not wait.
func (h Host) RequestRepair() {
	if shared, ok := h.set.backing.(*shared); ok {
		shared.requestRepair()
	}
}

// Background is for a Repair in a segment. It runs f as a Step on a goroutine of its own, unless the
// set is closed. Closing the set ends ctx, waits for f, and has every protocol repaired again.
func (h Host) Background(f func(ctx context.Context)) {
	if shared, ok := h.set.backing.(*shared); ok {
		shared.continueInBackground(f)
	}
}

// OnClose is for callers that sleep in a segment's Queue, and so are in no Call. Unless the set is closed already,
// closing it runs f at once, and again, as last, when all calls have returned and the memory is still there.
// f must not wait. The set keeps it until then.
func (h Host) OnClose(f func(last bool)) {
	h.set.closersMu.Lock()
	defer h.set.closersMu.Unlock()
	h.set.closers = append(h.set.closers, f)
}

// ScanForDeaths has Alive, Owned and IsOpen know of every death so far.
func (h Host) ScanForDeaths() { h.set.backing.scanForDeaths() }

// A Session names one process's use of a set, and ends when that closes the set
// or dies. Like a segment.Process, it is a serial number above the process's index, and not zero.
type Session uint32

// Index returns the place of the session's process in a table per process.
func (o Session) Index() int { return int(o % segment.MaxProcesses) }

// Session returns this process's.
func (h Host) Session() Session { return h.set.session }

// IsOpen reports whether a Session has been neither closed nor found dead.
func (h Host) IsOpen(o Session) bool {
	bell := h.set.doorbells.of(segment.Process(o))
	if bell == nil {
		return o == h.set.session
	}
	session := bell.session.Load()
	return Session(session>>32) == o && h.Alive(segment.Process(session))
}

// Closed reports whether the set was closed. After that the protocol's state may
// read as zeroes, so code outside a Call checks Closed after reading.
func (h Host) Closed() bool { return h.set.closed.Load() }

// Closing reports whether the set is closed or about to be. A Repair may then leave
// work undone, and a peer is notified to repair again.
func (h Host) Closing() bool { return h.Closed() || h.set.backing.closing() }

// Detached reports whether the set's segment was closed, and not only the set, so
// that a user's regions may read as zeroes too.
func (h Host) Detached() bool { return h.Closed() && h.set.backing.closing() }

// SyncRace shows the race detector that the caller may have published or
// observed something through the segment, and keeps the mapping alive until here.
// A Call does that as it begins and ends. A protocol does it outside calls, and
// around a user's function.
func (h Host) SyncRace() { h.set.syncRace() }

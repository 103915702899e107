package lwlock

import (
	"context"
	"math"
	"time"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
)

// patience is how long readers may go on passing a writer that waits for them.
const patience = time.Millisecond

// AdmitReaders lets this process call RLock.
func (l *Lock) AdmitReaders() {
	for row := l.own.holds.Load(); holder(row>>32) != l.self && !l.host.Closed(); row = l.own.holds.Load() {
		if l.own.holds.CompareAndSwap(row, uint64(l.self)<<32) && uint32(row) != 0 {
			l.admitWriter() // those were a predecessor's holds, which no repair will now find
		}
	}
}

// showRow has writers scan this process's row, which they do not until it first reads.
func (l *Lock) showRow() {
	index := l.host.Self().Index()
	for n := l.state.rowsInUse.Load(); int(n) <= index; n = l.state.rowsInUse.Load() {
		l.state.rowsInUse.CompareAndSwap(n, uint32(index)+1)
	}
}

// countReader changes the holds in this holder's row, unless that was struck out, or
// the count would wrap.
func (l *Lock) countReader(by int64) (holds uint32, ok bool) {
	for {
		row := l.own.holds.Load()
		next := row + uint64(by)
		if holder(row>>32) != l.self || holder(next>>32) != l.self {
			return 0, false
		}
		if l.own.holds.CompareAndSwap(row, next) {
			return uint32(next), true
		}
	}
}

func (l *Lock) rowsInUse() int { return min(int(l.state.rowsInUse.Load()), len(l.rows)) }

func (l *Lock) hasReaders() bool {
	for i := range l.rowsInUse() {
		if uint32(l.rows[i].holds.Load()) != 0 {
			return true
		}
	}
	return false
}

func (l *Lock) admitsReaders() bool { return l.load() == 0 || l.claimAdmitsReaders() }

func (l *Lock) claimAdmitsReaders() bool {
	switch l.load().phase() {
	case closed, entered, ready:
		return false
	case draining:
		// The wall clock is the one that all processes share. A step only
		// ends the patience early.
		return time.Duration(time.Now().UnixNano()-l.state.drainingFrom.Load()).Abs() < patience
	}
	return true
}

// Settled reports whether what the lock guards is whole: no writer is inside, and no work is left that it would see.
// It is for a reader that does without the lock, and checks afterwards that nothing has changed.
func (l *Lock) Settled() bool {
	// The word first: a repair leaves its work before it frees the lock.
	phase := l.load().phase()
	return phase != closed && phase != entered && !l.readersMustWait()
}

func (l *Lock) readersMustWait() bool { return Work(l.state.work.Load())&^Private != 0 }

// RLock takes the lock in shared mode.
func (l *Lock) RLock(ctx context.Context, call park.Call, class Class) (err error) {
	for slept := false; ; {
		if !l.tryRead() {
			if slept, err = l.awaitRead(ctx, call); err != nil {
				return err
			}
		}
		if !l.readersMustWait() {
			l.acquiredShared(class)
			l.countBlock(class, slept)
			return nil
		}
		// The state may be half changed. Taking the lock exclusively repairs it.
		l.RUnlock()
		if err := l.Lock(ctx, call, class); err != nil {
			return err
		}
		l.UnlockAndWake()
	}
}

// TryRLock takes the lock in shared mode if that needs no waiting. It is for a lock
// that is never left work.
func (l *Lock) TryRLock(class Class) bool {
	if !l.tryRead() {
		return false
	}
	l.acquiredShared(class)
	return true
}

func (l *Lock) acquiredShared(class Class) {
	l.own.shared[class].Add(1)
	l.host.SyncRace()
}

func (l *Lock) tryRead() bool {
	if !l.admitsReaders() {
		return false
	}
	hook.At("lock.read.admitted")
	l.showRow()
	if _, ok := l.countReader(1); !ok {
		return false
	}
	hook.At("lock.read.counted")
	// A writer that claimed before the count has not seen it.
	if !l.admitsReaders() {
		l.RUnlock()
		return false
	}
	return true
}

func (l *Lock) awaitRead(ctx context.Context, call park.Call) (slept bool, err error) {
	for range spins {
		if l.load() == 0 && l.tryRead() {
			return false, nil
		}
	}
	index := call.Index()
	var cohort *table.Marks
	for losses := 0; ; losses++ {
		cohort = l.joinCohort(cohort, index, losses)
		if !l.readers.Any() {
			l.probeClaimant()
		}
		l.readers.Add(index)
		hook.At("lock.read.queued")
		l.NoteHolds()
		err = call.Await(ctx, func() bool { return l.admitsReaders() || !l.readers.Has(index) })
		if err != nil || l.tryRead() {
			break
		}
		if _, ok := l.countReader(0); !ok || uint32(l.own.holds.Load()) == math.MaxUint32 {
			err = errs.Broken("a lock's count of readers is damaged or full")
			break
		}
	}
	l.readers.Remove(index)
	cohort.Remove(index)
	hook.At("lock.read.unqueued")
	// A reservation kept writers out until now. Pass it on.
	if l.load() == reservation(index) && l.swap(reservation(index), l.claimBy(index, closed)) {
		l.UnlockAndWake()
	}
	return true, err
}

// RUnlock releases a shared hold, and reports whether this holder had one.
func (l *Lock) RUnlock() bool {
	l.host.SyncRace()
	hook.At("lock.read.leaving")
	holds, ok := l.countReader(-1)
	if ok && holds == 0 {
		hook.At("lock.read.left")
		if l.load() != 0 {
			l.lastReaderLeft()
		}
		if l.state.work.Load() != 0 {
			l.Defer(0) // whoever left it has found this reader in the way
		}
	}
	return ok
}

func (l *Lock) lastReaderLeft() {
	l.admitWriter()
	if l.isOrphan(l.load()) {
		l.host.RequestRepair()
	}
}

// admitWriter wakes the writer that waits for readers, if they are all out. A ready one that
// still sleeps was to be woken by someone who may be stopped.
func (l *Lock) admitWriter() {
	if c := l.load(); (c.mayBeAsleep() || c.phase() == ready && l.host.Asleep(c.index())) && !l.hasReaders() {
		l.wakeClaimant(c)
	}
}

// wakeClaimant makes a draining claim ready, and wakes its writer.
func (l *Lock) wakeClaimant(c claim) {
	var wakes park.Wakes
	l.host.BeginStep()
	l.state.handedOff.Store(uint32(park.Now()))
	// Keep readers out from now, or one that comes straight back would be in
	// again before the writer ran.
	if l.swap(c, c&^phaseMask|ready) {
		wakes.Add(l.host, c.index())
	}
	wakes.Flush()
	l.host.EndStep()
}

func (l *Lock) readersLeaveSoon() bool {
	for range spins {
		if !l.hasReaders() {
			return true
		}
	}
	return false
}

// awaitReaders is called with the claim ready. It leaves it so, unless a poll revokes it.
func (l *Lock) awaitReaders(ctx context.Context, call park.Call) error {
	awake, asleep := l.claimBy(call.Index(), ready), l.claimBy(call.Index(), draining)
	hook.At("lock.write.spun")
	l.state.drainingFrom.Store(time.Now().UnixNano())
	for l.swap(awake, asleep) {
		hook.At("lock.write.draining")
		l.NoteHolds()
		if l.admitsReaders() {
			var wakes park.Wakes
			l.wakeAll(&l.readers, &wakes)
			wakes.Flush()
		}
		err := call.Await(ctx, func() bool { return l.load() != asleep || !l.hasReaders() })
		hook.At("lock.write.drained")
		if l.load() == asleep {
			l.state.handedOff.Store(uint32(park.Now()))
		}
		l.swap(asleep, awake)
		// A reader may have entered before the claim was ready.
		if err != nil || !l.hasReaders() {
			return err
		}
		l.state.drainingFrom.Store(0) // no more may
	}
	return nil
}

package lwlock

import (
	"context"
	"time"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
)

// patience is how long readers may go on passing a writer that waits for them.
const patience = time.Millisecond

// AdmitReaders lets this process call RLock. Writers scan the rows only of
// processes that have called it.
func (l *Lock) AdmitReaders() {
	self := l.host.Self()
	l.row = &l.rows[self.Index()]
	for row := l.row.Load(); row>>32 != uint64(self); row = l.row.Load() {
		l.row.CompareAndSwap(row, uint64(self)<<32)
	}
	for n := l.state.rowsInUse.Load(); int(n) <= self.Index(); n = l.state.rowsInUse.Load() {
		l.state.rowsInUse.CompareAndSwap(n, uint32(self.Index())+1)
	}
}

func (l *Lock) hasReaders() bool {
	for i := range min(int(l.state.rowsInUse.Load()), len(l.rows)) {
		if uint32(l.rows[i].Load()) != 0 {
			return true
		}
	}
	return false
}

func (l *Lock) admitsReaders() bool {
	switch l.load().phase() {
	case closed:
		return false
	case draining:
		// The wall clock is the one that all processes share. A step only
		// ends the patience early.
		return time.Duration(time.Now().UnixNano()-l.state.drainingFrom.Load()).Abs() < patience
	}
	return true
}

// RLock takes the lock in shared mode.
func (l *Lock) RLock(ctx context.Context, call park.Call, class Class) (err error) {
	for slept := false; ; {
		if !l.tryRead() {
			if slept, err = l.awaitRead(ctx, call); err != nil {
				return err
			}
		}
		if l.state.work.Load() == 0 {
			l.ownCounts.shared[class].Add(1)
			l.countBlock(class, slept)
			l.host.SyncRace()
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

func (l *Lock) tryRead() bool {
	if !l.admitsReaders() {
		return false
	}
	pause.At("lock.read.admitted")
	l.row.Add(1)
	pause.At("lock.read.counted")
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
	losses := 0
	for ; ; losses++ {
		if losses >= maxLosses {
			l.starving.Add(index)
		}
		l.readers.Add(index)
		pause.At("lock.read.queued")
		err = call.Await(ctx, func() bool { return l.admitsReaders() || !l.readers.Has(index) })
		if err != nil || l.tryRead() {
			break
		}
	}
	l.readers.Remove(index)
	if losses >= maxLosses {
		l.starving.Remove(index)
		pause.At("lock.read.fed")
		// A reservation kept writers out until now. Pass it on.
		if l.swap(reservation(index), l.claimBy(index, closed)) {
			l.UnlockAndWake()
		}
	}
	return true, err
}

// RUnlock releases a shared hold.
func (l *Lock) RUnlock() {
	l.host.SyncRace()
	pause.At("lock.read.leaving")
	if uint32(l.row.Add(^uint64(0))) == 0 {
		pause.At("lock.read.left")
		l.admitWriter()
	}
}

// admitWriter wakes the writer that waits for readers, if they are all out.
func (l *Lock) admitWriter() {
	c := l.load()
	if c == 0 || c.phase() == reserved || l.hasReaders() {
		return
	}
	// Close the door now, or a reader that comes straight back would be in
	// again before the writer ran.
	if c.phase() == draining {
		l.swap(c, c&^phaseMask|closed)
	}
	if index := c.index(); index != noSlot {
		var wakes park.Wakes
		wakes.Add(l.host, index)
		wakes.Flush()
	}
}

func (l *Lock) readersLeaveSoon() bool {
	for range spins {
		if !l.hasReaders() {
			return true
		}
	}
	return false
}

// awaitReaders is called with the lock claimed, and leaves it claimed.
func (l *Lock) awaitReaders(ctx context.Context, call park.Call) error {
	l.state.drainingFrom.Store(time.Now().UnixNano())
	l.store(l.claimBy(call.Index(), draining))
	pause.At("lock.write.draining")
	var wakes park.Wakes
	l.wakeAll(&l.readers, &wakes)
	wakes.Flush()
	return call.Await(ctx, func() bool {
		if l.hasReaders() {
			return false
		}
		pause.At("lock.write.drained")
		l.store(l.claimBy(call.Index(), closed))
		return !l.hasReaders() // one may have entered before the door closed
	})
}

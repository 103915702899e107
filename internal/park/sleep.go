package park

import (
	"context"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

func (s *Slot) await(ctx context.Context, purpose observe.Purpose, done func() bool) error {
	if s.wanted {
		// The slot is armed for the caller's select. Borrow it for this wait.
		if s.unselect(); !s.yielded {
			defer s.reselect()
		}
	}
	for !done() {
		if err := s.ended(ctx); err != nil {
			return Host{s.set}.CountEnd(purpose, err)
		}
		if !s.intact() {
			return errs.Broken("a slot was overwritten while it had an owner")
		}
		how, cost := asThread, waitq.AsThread
		if s.style != Thread && (!s.outlasts || s.set.scope != futex.Shared) { // a closed set has no dispatcher
			if how = s.set.backing.prepareSleep(s.style, s.style == Auto && s.wokenRemotely.Load()); how == asGoroutine {
				cost = waitq.AsGoroutine
			}
		}
		cancelled := waitq.Follow(ctx, &s.watch, s, cost)
		hook.At("slot.sleep.checked")
		s.cell.word.Or(uint64(how))
		hook.At("slot.sleep.armed")
		// A waker, a cancellation or a Close that came before the slot was
		// armed has woken nobody.
		if done() || s.ended(ctx) != nil {
			s.disarm()
			continue
		}
		hook.At("slot.sleep.rechecked")
		s.sleeps++
		s.stacks.noteOwn()
		if how == asGoroutine && cancelled == nil && !s.timed() {
			<-s.wake // the usual case, kept off a deeper frame: the stack is cold on waking
			s.disarm()
		} else if err := s.sleep(ctx, how, cancelled); err != nil {
			return err
		}
		s.stacks.fetchAhead()
	}
	return nil
}

func (s *Slot) ended(ctx context.Context) error {
	if s.set.closed.Load() && !s.outlasts {
		return errs.ErrClosed
	}
	return ctx.Err()
}

// intact reports whether the cell is as its owner, who is awake, left it.
func (s *Slot) intact() bool {
	w := s.cell.load()
	return w&sleepBits == 0 && w.generation() == s.ID().Generation()
}

func (s *Slot) timed() bool {
	return (uint32(s.sleeps)+s.index())%observe.SampleEvery == 0 && s.set.timing()
}

// sleep returns with the slot disarmed, perhaps for no reason. cancelled is
// what waitq.Follow returned.
func (s *Slot) sleep(ctx context.Context, how word, cancelled <-chan struct{}) (err error) {
	var sample observe.Sample
	if s.timed() {
		sample = observe.BeginSample()
	}
	switch {
	case how != asGoroutine:
		if cancelled != nil {
			defer context.AfterFunc(ctx, s.Interrupt)()
		}
		if how == onPipe {
			err = s.sleepOnPipe()
		} else {
			err = s.sleepAsThread()
		}
	case cancelled == nil:
		<-s.wake
	default:
		select {
		case <-s.wake:
		case <-cancelled:
			hook.At("slot.sleep.cancelled")
		}
	}
	s.disarm()
	s.set.ownCounters().EndWait(sample)
	return err
}

func (s *Slot) sleepAsThread() error {
	// Either Interrupt sees this, or the load below sees the wake that it owes.
	s.inKernel.Store(true)
	defer s.inKernel.Store(false)
	switch w := s.cell.load(); {
	case w&sleepBits != asThread || w.generation() != s.ID().Generation():
		return nil
	case s.style == Thread:
		return waitq.WaitFutex(table.LowHalf(&s.cell.word), uint32(w), s.set.scope)
	default:
		return waitq.WatchFutex(table.LowHalf(&s.cell.word), uint32(w), s.set.scope)
	}
}

func (s *Slot) disarm() {
	if s.cell.load()&sleepBits != 0 {
		s.cell.word.And(^uint64(sleepBits))
	}
}

// wakeGoroutine pays a wake that is owed to an owner that sleeps as a goroutine.
// Anyone in the owner's process may call it at any time: clearing the bits
// elects the one caller that sends.
func (s *Slot) wakeGoroutine() {
	id := s.ID()
	c := s.set.cells.At(id.Index())
	for {
		w := c.load()
		switch {
		case !w.owedAsGoroutine() || w.generation() != id.Generation():
			return
		case w&selecting != 0:
			if s.wakeSelect(c, w) {
				return
			}
		case c.swap(w, w&^sleepBits):
			hook.At("slot.goroutine.elected")
			s.wakeLocally()
			return
		}
	}
}

// Interrupt wakes the owner to look at its context and its set. It does so
// whatever the word says, since that may be damaged.
func (s *Slot) Interrupt() {
	id := s.ID()
	c := s.set.cells.At(id.Index())
	thread := false
	for w := c.load(); w&armed != 0; w = c.load() {
		if w.generation() != id.Generation() && (w&asThread == 0 || !s.inKernel.Load()) {
			break
		}
		if c.swap(w, w|owed) {
			hook.At("slot.interrupt.owed")
			thread = w&asThread != 0
			break
		}
	}
	if thread || s.inKernel.Load() {
		waitq.WakeFutex(table.LowHalf(&c.word), futex.All, s.set.scope)
	}
	s.wakeGoroutine()
	// For a damaged word, which only a sleeper on a fixed or shared set can have. Any
	// other's channel may belong to a synctest bubble that has ended.
	if !s.pinned && s.inCall() {
		s.wakeLocally()
	}
}

package park

import (
	"context"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/pause"
)

// Await sleeps until done reports true, ctx ends or the set is closed.
// Whoever makes done true must then nudge the slot.
func (s *Slot) Await(ctx context.Context, done func() bool) error {
	if s.wanted {
		// The slot is armed for the caller's select. Borrow it for this wait.
		s.unselect()
		defer s.reselect()
	}
	for !done() {
		if err := s.ended(ctx); err != nil {
			return err
		}
		if !s.intact() {
			return errs.Broken("a slot was overwritten while it had an owner")
		}
		how := s.howToSleep()
		cancelled := s.watchContext(ctx, how == asThread)
		pause.At("slot.sleep.checked")
		s.cell.word.Or(uint64(how))
		pause.At("slot.sleep.armed")
		// A waker, a cancellation or a Close that came before the slot was
		// armed has nudged nobody.
		if done() || s.ended(ctx) != nil {
			s.disarm()
			continue
		}
		pause.At("slot.sleep.rechecked")
		s.sleeps++
		if how == asGoroutine && cancelled == nil && !s.timed() {
			<-s.wake // the usual case, kept off a deeper frame: the stack is cold on waking
			s.disarm()
		} else if err := s.sleep(how, cancelled); err != nil {
			return err
		}
	}
	return nil
}

func (s *Slot) ended(ctx context.Context) error {
	if s.set.Closed() {
		return errs.ErrClosed
	}
	return ctx.Err()
}

// intact reports whether the cell is as its owner, who is awake, left it.
func (s *Slot) intact() bool {
	w := s.cell.load()
	return w&sleepBits == 0 && w.generation() == s.ID().Generation()
}

func (s *Slot) howToSleep() word {
	set := s.set
	if s.style == Thread {
		return asThread
	}
	if set.seg != nil {
		// A process's only waiter would need the doorbell's thread anyway, and
		// is woken sooner without a second hop.
		if s.style == Auto && set.held.Load() == 1 {
			return asThread
		}
		set.startPump()
	}
	return asGoroutine
}

func (s *Slot) timed() bool { return (uint32(s.sleeps)+s.Index())%sampleEvery == 0 && s.set.timing() }

// sleep returns with the slot disarmed, perhaps for no reason.
func (s *Slot) sleep(how word, cancelled <-chan struct{}) (err error) {
	var start time.Duration
	if s.timed() {
		start = sinceStart()
	}
	switch {
	case how == asThread:
		err = s.sleepAsThread()
	case cancelled == nil:
		<-s.wake
	default:
		select {
		case <-s.wake:
		case <-cancelled:
			pause.At("slot.sleep.cancelled")
		}
	}
	s.disarm()
	if start != 0 {
		s.set.ownCounters().waitNanos.Record(uint64(sinceStart() - start))
	}
	return err
}

func (s *Slot) sleepAsThread() error {
	// Either interrupt sees this, or the load below sees the slot rung.
	s.inKernel.Store(true)
	defer s.inKernel.Store(false)
	if w := s.cell.load(); w&sleepBits == asThread && w.generation() == s.ID().Generation() {
		return FutexWait(overlay.LowHalf(&s.cell.word), uint32(w), s.set.scope())
	}
	return nil
}

func (s *Slot) disarm() {
	if s.cell.load()&sleepBits != 0 {
		s.cell.word.And(^uint64(sleepBits))
	}
}

// stir ends the owner's present or next sleep as a goroutine.
func (s *Slot) stir() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// deliver resumes the owner if it sleeps as a goroutine and has been rung.
// Anyone in the owner's process may call it at any time: clearing the bits
// elects the one caller that sends.
func (s *Slot) deliver() {
	id := s.ID()
	c := s.set.cells.At(id.Index())
	for {
		w := c.load()
		switch {
		case w&(asGoroutine|rung) != asGoroutine|rung || w.generation() != id.Generation():
			return
		case w&selecting != 0:
			if s.deliverToSelect(c, w) {
				return
			}
		case c.swap(w, w&^sleepBits):
			pause.At("slot.deliver.elected")
			s.stir()
			return
		}
	}
}

// interrupt wakes the owner to look at its context and its set. It does so
// whatever the word says: an earlier waker may be stopped, or the word damaged.
func (s *Slot) interrupt() {
	id := s.ID()
	c := s.set.cells.At(id.Index())
	rangThread := false
	for w := c.load(); w&armed != 0; w = c.load() {
		if w.generation() != id.Generation() && (w&asThread == 0 || !s.inKernel.Load()) {
			break
		}
		if c.swap(w, w|rung) {
			pause.At("slot.interrupt.rung")
			rangThread = w&asThread != 0
			break
		}
	}
	if rangThread || s.inKernel.Load() {
		FutexWake(overlay.LowHalf(&c.word), futex.All, s.set.scope())
	}
	s.deliver()
	s.stir()
}

func (set *Set) scope() futex.Scope {
	if set.seg != nil {
		return futex.Shared
	}
	return futex.Private
}

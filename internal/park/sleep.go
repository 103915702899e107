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
		pause.At("slot.sleep.checked")
		how := s.howToSleep()
		cancelled := s.watchContext(ctx, how == asThread)
		s.cell.word.Or(uint64(how))
		pause.At("slot.sleep.armed")
		// A waker, a cancellation or a Close that came before the slot was
		// armed has nudged nobody.
		if done() || s.ended(ctx) != nil {
			s.disarm(how)
			continue
		}
		pause.At("slot.sleep.rechecked")
		if err := s.sleep(how, cancelled); err != nil {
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

// sleep returns with the slot disarmed.
func (s *Slot) sleep(how word, cancelled <-chan struct{}) (err error) {
	var start time.Duration
	if s.sleeps++; (uint32(s.sleeps)+s.Index())%sampleEvery == 0 && s.set.timing() {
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
			s.disarm(how)
		}
	}
	if start != 0 {
		s.set.ownCounters().waitNanos.Record(uint64(sinceStart() - start))
	}
	return err
}

func (s *Slot) sleepAsThread() error {
	defer s.disarm(asThread)
	for w := s.cell.load(); w.needsRing(); w = s.cell.load() {
		if err := FutexWait(overlay.LowHalf(&s.cell.word), uint32(w), s.set.scope()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Slot) disarm(how word) {
	was := word(s.cell.word.And(^uint64(sleepBits)))
	if how == asGoroutine && was&armed == 0 {
		<-s.wake // a waker got there first, and its send must not end a later sleep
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
			select {
			case s.wake <- struct{}{}:
			default: // only if a peer has scribbled on the word
			}
			return
		}
	}
}

// interrupt wakes the owner to look at its context and its set. It does so
// even if the slot is already rung, since that waker may be stopped.
func (s *Slot) interrupt() {
	id := s.ID()
	c := s.set.cells.At(id.Index())
	for {
		w := c.load()
		if w&armed == 0 || w.generation() != id.Generation() {
			return
		}
		if !c.swap(w, w|rung) {
			continue
		}
		pause.At("slot.interrupt.rung")
		if w&asThread != 0 {
			FutexWake(overlay.LowHalf(&c.word), 1, s.set.scope())
		} else {
			s.deliver()
		}
		return
	}
}

func (set *Set) scope() futex.Scope {
	if set.seg != nil {
		return futex.Shared
	}
	return futex.Private
}

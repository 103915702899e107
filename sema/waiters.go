package sema

import (
	"context"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
)

// A waiter is one goroutine in a Semaphore's queue.
type waiter struct {
	prev, next *waiter
	served     bool          // it has been given a token, and unlinked
	stir       chan struct{} // says that something changed; a stale value is harmless
}

// Wait takes a token, sleeping until there is one or ctx ends.
func (s *Semaphore) Wait(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.TryWait() {
		return nil
	}
	return s.waitInQueue(ctx)
}

func (s *Semaphore) waitInQueue(ctx context.Context) (err error) {
	w, ok := s.spare.Get().(*waiter)
	if !ok {
		w = &waiter{stir: make(chan struct{}, 1)}
	}
	defer s.spare.Put(w)
	pause.At("semaphore.wait.empty")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link(w)
	defer s.appointScout(w)
	for !w.served {
		if err == nil {
			err = s.ended(ctx)
		}
		switch {
		case err != nil:
			s.unlink(w)
			return err
		case s.shared != nil && (s.scout == nil || s.scout == w):
			s.scout = w
			err = s.scoutOnce(ctx, w)
		default:
			if s.shared == nil {
				s.serve()
			}
			s.sleepInQueue(ctx, w)
		}
	}
	return nil
}

func (s *Semaphore) ended(ctx context.Context) error {
	if s.closed.Load() {
		return errs.ErrClosed
	}
	return ctx.Err()
}

// sleepInQueue drops s.mu while it sleeps.
func (s *Semaphore) sleepInQueue(ctx context.Context, w *waiter) {
	if w.served {
		return
	}
	s.mu.Unlock()
	defer s.mu.Lock()
	pause.At("semaphore.wait.queued")
	select {
	case <-w.stir:
	case <-ctx.Done():
	}
	pause.At("semaphore.wait.stirred")
}

// scoutOnce serves the queue and, if w is still in it, sleeps on the shared
// word. It drops s.mu while it sleeps.
func (s *Semaphore) scoutOnce(ctx context.Context, w *waiter) error {
	seen := s.serve()
	if w.served {
		return nil
	}
	if err := park.ReserveThreads(1); err != nil {
		return err
	}
	defer park.ReleaseThreads(1)
	s.mu.Unlock()
	defer s.mu.Lock()
	pause.At("semaphore.scout.armed")
	if ctx.Done() != nil {
		roused := make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			s.rouse()
			close(roused)
		})
		defer func() {
			if !stop() {
				<-roused // the caller may unmap the word as soon as Wait returns
			}
		}()
	}
	// A cancellation or a Close rouses after the word was read, and so either
	// changes it before the kernel looks or wakes the sleeper.
	return park.FutexWait(overlay.LowHalf(s.shared), uint32(seen), futex.Shared)
}

// appointScout passes the shared word on when its scout leaves.
func (s *Semaphore) appointScout(leaving *waiter) {
	if s.scout != leaving {
		return
	}
	if s.scout = s.first; s.scout != nil {
		s.scout.wake()
	} else if s.drained != nil {
		close(s.drained)
		s.drained = nil
	}
}

func (s *Semaphore) serveLocal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serve()
}

// serve hands tokens down the queue. If waiters remain, it returns a word that
// had no tokens and had the sleepers bit set, so the next post will wake.
func (s *Semaphore) serve() (seen uint64) {
	for word := s.word(); s.first != nil; {
		if s.TryWait() {
			w := s.first
			s.unlink(w)
			w.served = true
			w.wake()
		} else if seen = word.Load(); s.closed.Load() || seen < oneToken && word.CompareAndSwap(seen, seen|sleepers) {
			break
		}
	}
	return seen | sleepers
}

// close ends this process's waits, and returns once none uses the shared word.
func (s *Semaphore) close() {
	s.mu.Lock()
	s.closed.Store(true)
	for w := s.first; w != nil; w = w.next {
		w.wake()
	}
	scouting, drained := s.scout != nil, make(chan struct{})
	s.drained = drained
	s.mu.Unlock()
	if scouting {
		s.rouse()
		<-drained
	}
}

func (w *waiter) wake() {
	select {
	case w.stir <- struct{}{}:
	default:
	}
}

func (s *Semaphore) link(w *waiter) {
	w.prev, w.next, w.served = s.last, nil, false
	if s.last == nil {
		s.first = w
	} else {
		s.last.next = w
	}
	s.last = w
}

func (s *Semaphore) unlink(w *waiter) {
	if w.prev == nil {
		s.first = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		s.last = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.prev, w.next = nil, nil
}

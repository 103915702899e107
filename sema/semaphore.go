package sema

// The count and a sleepers bit share one word. A post adds to the count and
// clears the bit in one step, and after that only passes the word's address to
// the kernel, so the memory may be unmapped as soon as the token is taken.
//
// A process's waiters queue in ordinary memory, and tokens are handed down the
// queue. If the word is shared, the first of them sleeps on it for them all.
//
// A post wakes every sleeping process rather than one per token. With one per
// token, a process stopped or killed just after its wake would strand the
// token while the others slept. It also leaves no count of sleepers to repair.

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/race"
	"github.com/wakeup/wakeup/shm"
)

// The word's low half is the futex.
//
//	bits 32-63  tokens
//	bits  1-31  wakes so far, so that the futex never looks unchanged after one
//	bit      0  someone found no token and is, or will be, asleep
const (
	sleepers   = 1
	tokenShift = 32
	oneToken   = 1 << tokenShift
)

// woken clears the sleepers bit and counts a wake, without carrying into the tokens.
func woken(w uint64) uint64 { return w&^(oneToken-1) | uint64((uint32(w)|sleepers)+1) }

// SemaphoreSize is the segment space that OpenSemaphore needs.
const SemaphoreSize = 64

// A Semaphore is a counting semaphore. The zero Semaphore lives in ordinary
// memory and has no tokens. It is safe for concurrent use, and must not be copied.
//
// No call enters the kernel unless someone sleeps. Waiters of one process are
// served in order of arrival, though a newcomer may take a token ahead of them.
// However many there are, they block at most one thread. A post to a shared
// Semaphore stirs every process that has a waiter: to release particular
// waiters among hundreds of processes, use a [Set].
type Semaphore struct {
	own    atomic.Uint64
	shared *atomic.Uint64 // nil in ordinary memory
	seg    *shm.Segment   // keeps the mapping alive
	closed atomic.Bool
	spare  sync.Pool // of *waiter; not global, since a channel must stay in its synctest bubble

	mu          sync.Mutex // guards the queue and its waiters
	first, last *waiter
	scout       *waiter       // the one that sleeps on a shared word, or has been told to
	drained     chan struct{} // if not nil, closed when the last scout leaves
}

// OpenSemaphore returns the Semaphore called name in seg, creating it with no
// tokens if need be. Open it once per process and share the result. Closing
// seg ends its waits with [ErrClosed].
func OpenSemaphore(seg *shm.Segment, name string) (*Semaphore, error) {
	if seg == nil {
		return nil, errors.New("sema: open semaphore: nil segment")
	}
	mem, err := seg.Region(name, SemaphoreSize)
	if err != nil {
		return nil, fmt.Errorf("sema: open semaphore: %w", err)
	}
	s := &Semaphore{shared: overlay.Value[atomic.Uint64](mem), seg: seg}
	seg.OnDeparture(s.rouse) // the dead may have posted and not woken
	seg.OnClose(s.close)
	if s.closed.Load() {
		return nil, fmt.Errorf("sema: open semaphore: %w", ErrClosed)
	}
	return s, nil
}

// SemaphoreAt returns the Semaphore in the first 8 bytes of mem, which the
// caller has mapped shared and aligned to 8. Zeroes are a semaphore with no
// tokens. The memory may be unmapped once no Wait or TryWait is under way, even
// if the Post that released the last waiter has not returned.
//
// Nothing watches for deaths here: a process killed inside Post can leave
// waiters asleep. [OpenSemaphore] repairs that.
func SemaphoreAt(mem []byte) (*Semaphore, error) {
	if !overlay.Fits[atomic.Uint64](mem, 1) {
		return nil, fmt.Errorf("sema: a semaphore needs 8 bytes aligned to 8, and got %d at %p", len(mem), mem)
	}
	return &Semaphore{shared: overlay.Value[atomic.Uint64](mem)}, nil
}

func (s *Semaphore) word() *atomic.Uint64 {
	if s.shared != nil {
		return s.shared
	}
	return &s.own
}

// Post adds one token.
func (s *Semaphore) Post() error { return s.post(1, nil) }

// PostN adds n tokens, or none if that would pass [MaxTokens].
func (s *Semaphore) PostN(n int) error { return s.post(n, nil) }

func (s *Semaphore) post(n int, b *Batch) error {
	if uint(n) > MaxTokens {
		return badCount(n)
	}
	if race.Enabled && s.shared != nil {
		race.Release()
	}
	for word := s.word(); !s.closed.Load(); {
		w := word.Load()
		next := w + uint64(n)<<tokenShift
		switch {
		case w>>tokenShift+uint64(n) > MaxTokens:
			return badCount(n)
		case w&sleepers == 0:
			if word.CompareAndSwap(w, next) {
				return s.errIfClosed()
			}
		case word.CompareAndSwap(w, woken(next)):
			pause.At("semaphore.post.published")
			s.wake(b)
			return nil
		}
	}
	return errs.ErrClosed
}

func badCount(n int) error {
	if n < 0 {
		return fmt.Errorf("sema: cannot post %d tokens", n)
	}
	return fmt.Errorf("%w: a semaphore holds at most %d", ErrOverflow, MaxTokens)
}

// errIfClosed keeps a post that landed in a closed segment's blank memory
// from being called a success.
func (s *Semaphore) errIfClosed() error {
	if s.closed.Load() {
		return errs.ErrClosed
	}
	return nil
}

func (s *Semaphore) wake(b *Batch) {
	switch {
	case s.shared != nil && b != nil:
		b.wakes.AddFutex(overlay.LowHalf(s.shared), futex.All, futex.Shared)
	case s.shared != nil:
		park.FutexWake(overlay.LowHalf(s.shared), futex.All, futex.Shared)
	case b != nil:
		b.local = append(b.local, s)
	default:
		s.serveLocal()
	}
}

// TryWait takes a token if there is one, and reports whether it did.
func (s *Semaphore) TryWait() bool {
	for word := s.word(); !s.closed.Load(); {
		w := word.Load()
		if w < oneToken {
			break
		}
		if word.CompareAndSwap(w, w-oneToken) {
			if race.Enabled && s.shared != nil {
				race.Acquire()
			}
			return true
		}
	}
	runtime.KeepAlive(s)
	return false
}

// rouse brings every process's sleeper back to look at the word.
func (s *Semaphore) rouse() {
	for w := s.shared.Load(); !s.shared.CompareAndSwap(w, woken(w)); {
		w = s.shared.Load()
	}
	pause.At("semaphore.rouse.counted")
	s.wake(nil)
}

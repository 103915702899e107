package sema

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/shm"
)

// A semaphore's whole shared state is one eventcount, with its tokens in the high half.
// A post adds tokens and begins to notify in one step, and after that only passes the
// word's address to the kernel, so the memory may be unmapped as soon as a token is taken.
// It therefore cannot end its notification. The last waiter to leave does, or the next post.
const (
	tokenShift = 32
	oneToken   = 1 << tokenShift
)

// SemaphoreSize is the segment space that OpenSemaphore needs.
const SemaphoreSize = 64

var semaphoreKind = kind.Kind{Family: kind.Semaphore}

// A Semaphore is a counting semaphore. The zero Semaphore lives in ordinary
// memory and has no tokens. It is safe for concurrent use, and must not be copied.
//
// No call enters the kernel unless someone sleeps. Waiters of one process are
// served in order of arrival, though a newcomer may take a token ahead of them.
// However many there are, they block at most one thread. A post to a shared
// Semaphore wakes every process that has a waiter: to release particular
// waiters among hundreds of processes, use a [Set].
//
// It is a source for package metrics, and reports this process's waits.
type Semaphore struct {
	lazyReporter
	own    waitq.Eventcount
	shared *waitq.Eventcount // nil in ordinary memory
	seg    *shm.Segment      // keeps the mapping alive
	closed atomic.Bool
	queue  atomic.Pointer[queue] // nil until a wait or a segment needs it
	name   string
}

// OpenSemaphore returns the Semaphore called name in seg, creating it with no
// tokens if need be. An attachment has one Semaphore for each name, so opening
// it again returns the same. Closing seg ends its waits with [ErrClosed].
func OpenSemaphore(seg *shm.Segment, name string) (*Semaphore, error) {
	if seg == nil {
		return nil, errors.New("sema: open semaphore: nil segment")
	}
	inside := (*segment.Segment)(seg)
	mem, err := inside.Region(segment.Label{Name: name, Kind: semaphoreKind}, SemaphoreSize)
	if err != nil {
		return nil, fmt.Errorf("sema: open semaphore: %w", err)
	}
	s := &Semaphore{shared: table.Overlay[waitq.Eventcount](mem), seg: seg, name: name}
	if err := s.waiters().allowBusyPolls(); err != nil {
		return nil, fmt.Errorf("sema: open semaphore: %w", err)
	}
	s.waiters().show = inside.ShowWaiters(name)
	q, ok := inside.AddObject(name, s.waiters()).(*queue)
	if !ok {
		return nil, fmt.Errorf("sema: open semaphore: %w: %q is a set", shm.ErrMismatch, name)
	}
	if q.sem.closed.Load() {
		return nil, fmt.Errorf("sema: open semaphore: %w", ErrClosed)
	}
	return q.sem, nil
}

// SemaphoreAt returns the Semaphore in the first 8 bytes of mem, which the
// caller has mapped shared and aligned to 8. Zeroes are a semaphore with no
// tokens. The memory may be unmapped once no Wait or TryWait is under way, even
// if the Post that released the last waiter has not returned.
//
// Nothing watches for deaths here: a process killed inside Post can leave
// waiters asleep until the next post. [OpenSemaphore] repairs that.
func SemaphoreAt(mem []byte) (*Semaphore, error) {
	if !table.Fits[waitq.Eventcount](mem, 1) {
		return nil, fmt.Errorf("sema: a semaphore needs 8 bytes aligned to 8, and got %d at %p", len(mem), mem)
	}
	s := &Semaphore{shared: table.Overlay[waitq.Eventcount](mem)}
	if err := s.waiters().allowBusyPolls(); err != nil {
		return nil, fmt.Errorf("sema: %w", err)
	}
	return s, nil
}

func (s *Semaphore) isShared() bool { return s.shared != nil }

func (s *Semaphore) word() *waitq.Eventcount {
	if s.isShared() {
		return s.shared
	}
	return &s.own
}

func (s *Semaphore) waiters() *queue {
	if s.queue.Load() == nil {
		s.queue.CompareAndSwap(nil, newQueue(s))
	}
	return s.queue.Load()
}

// Post adds one token.
func (s *Semaphore) Post() error { return s.post(1, nil) }

// PostN adds n tokens, or none if that would pass [MaxTokens].
func (s *Semaphore) PostN(n int) error { return s.post(n, nil) }

func (s *Semaphore) post(n int, b *Batch) error {
	if uint(n) > MaxTokens {
		return badCount(n)
	}
	if hook.Race && s.isShared() {
		hook.RaceRelease()
	}
	for word := s.word(); !s.closed.Load(); {
		w := word.Load()
		next := w + waitq.State(n)<<tokenShift
		switch {
		case w>>tokenShift+waitq.State(n) > MaxTokens:
			return badCount(n)
		case w.Idle():
			if word.CompareAndSwap(w, next) {
				return s.errIfClosed()
			}
		case s.postToSleepers(w, next, b):
			return nil
		}
	}
	return errs.ErrClosed
}

// postToSleepers reports false if it has posted nothing, because the word is no longer w.
func (s *Semaphore) postToSleepers(w, next waitq.State, b *Batch) bool {
	switch {
	case !s.isShared(): // the word says waiting for as long as anyone is queued
	case w.Unfinished() && b == nil:
		s.shared.Finish() // now, since the word is out of bounds after the post
		return false
	default:
		next = next.Notified()
	}
	if !s.word().CompareAndSwap(w, next) {
		return false
	}
	hook.At("semaphore.post.published")
	switch {
	case b != nil:
		b.owe(s)
	case s.isShared():
		s.shared.WakeAll()
	default:
		s.waiters().posted()
	}
	return true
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

// TryWait takes a token if there is one, and reports whether it did.
func (s *Semaphore) TryWait() bool {
	for word := s.word(); !s.closed.Load(); {
		w := word.Load()
		if w < oneToken {
			break
		}
		if word.CompareAndSwap(w, w-oneToken) {
			if hook.Race && s.isShared() {
				hook.RaceAcquire()
			}
			return true
		}
	}
	runtime.KeepAlive(s)
	return false
}

// Wait takes a token, sleeping until there is one or ctx ends.
func (s *Semaphore) Wait(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.TryWait() {
		return nil
	}
	hook.At("semaphore.wait.empty")
	return s.waiters().wait(ctx)
}

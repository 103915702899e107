//go:build linux

package peer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/shm"
)

// SharedWord has everyone sleep on one futex word. The leader raises a counter
// for each client of the group, then wakes all sleepers in one call, if there
// are any. Commits reach the leader through the same queue as the library's.
type SharedWord struct {
	// Relayed makes one thread of each process sleep on the word, scan its
	// clients' counters and wake their goroutines through channels. Otherwise
	// every client blocks a thread on the word.
	Relayed bool
}

// A bell is the word and the number of its sleepers, on separate cache lines.
type bell struct {
	word     atomic.Uint32
	_        [60]byte
	sleepers atomic.Int32
	_        [60]byte
}

// sleep returns once the word is not seen, or spuriously.
func (b *bell) sleep(seen uint32) error {
	b.sleepers.Add(1)
	err := futex.Wait(&b.word, seen, futex.Shared, time.Time{})
	b.sleepers.Add(-1)
	if errors.Is(err, futex.ErrValueChanged) || errors.Is(err, futex.ErrInterrupted) {
		return nil
	}
	return err
}

// ring reports whether it entered the kernel.
func (b *bell) ring() (bool, error) {
	if b.word.Add(1); b.sleepers.Load() == 0 {
		return false, nil
	}
	_, err := futex.Wake(&b.word, futex.All, futex.Shared)
	return true, err
}

// Size implements [commit.Transport].
func (SharedWord) Size(spec wakebench.Spec) (int, error) {
	size, err := commit.Slots{}.Size(spec)
	return size + shm.SizeOf[bell](1) + shm.SizeOf[atomic.Uint32](spec.Clients), err
}

// Open implements [commit.Transport].
func (s SharedWord) Open(env *wakebench.Env) (commit.Link, error) {
	queue, err := commit.Slots{}.OpenQueue(env)
	if err != nil {
		return nil, err
	}
	bells, err := shm.Slice[bell](env.Segment, "word.bell", 1)
	if err != nil {
		return nil, err
	}
	acks, err := shm.Slice[atomic.Uint32](env.Segment, "word.acks", env.Spec.Clients)
	if err != nil {
		return nil, err
	}
	l := &wordLink{queue: queue, env: env, bell: &bells[0], acks: acks}
	if env.Host == wakebench.NoHost {
		return l, nil
	}
	first, end := env.Spec.ClientRange(env.Host)
	if s.Relayed {
		l.inboxes, l.relayed = newInboxes(first, end), make(chan struct{})
		go func() {
			defer close(l.relayed)
			if err := l.relay(first, end); err != nil {
				env.Fail(err)
			}
		}()
	} else {
		wakebench.WidenFutexHash(end - first)
	}
	return l, nil
}

type wordLink struct {
	queue commit.QueueLink
	env   *wakebench.Env
	bell  *bell
	acks  []atomic.Uint32 // by client

	inboxes inboxes
	closed  atomic.Bool
	relayed chan struct{} // closed when the relay ends; nil without one
}

func (l *wordLink) relay(first, end int) error {
	delivered := make([]uint32, end-first)
	for seen := l.bell.word.Load(); !l.closed.Load(); seen = l.bell.word.Load() {
		for i := range delivered {
			if l.acks[first+i].Load() != delivered[i] {
				delivered[i]++
				if err := l.inboxes.deliver(first + i); err != nil {
					return err
				}
			}
		}
		if err := l.bell.sleep(seen); err != nil {
			return err
		}
	}
	return nil
}

func (l *wordLink) Close() error {
	if l.relayed != nil {
		l.closed.Store(true)
		if _, err := l.bell.ring(); err != nil {
			return err
		}
		<-l.relayed
	}
	return l.queue.Close()
}

func (l *wordLink) Waiter(client int) (commit.Waiter, error) {
	if l.relayed != nil {
		return &relayedWaiter{l.inboxes.of(client), l.queue, uint32(client)}, nil
	}
	return &threadWaiter{link: l, client: uint32(client)}, nil
}

type relayedWaiter struct {
	inbox
	queue  commit.QueueLink
	client uint32
}

func (w *relayedWaiter) Commit(ctx context.Context) error {
	if err := w.queue.Enqueue(w.client); err != nil {
		return err
	}
	return w.wait(ctx)
}

// A threadWaiter notices a cancelled context at the next ring. That is less
// than the library promises, and costs less.
type threadWaiter struct {
	link          *wordLink
	client, taken uint32
}

func (w *threadWaiter) Commit(ctx context.Context) error {
	if err := w.link.queue.Enqueue(w.client); err != nil {
		return err
	}
	for ctx.Err() == nil {
		// The word is read first, so a wake after the check ends the sleep.
		seen := w.link.bell.word.Load()
		if w.Surplus() {
			w.taken++
			return nil
		}
		if err := w.link.bell.sleep(seen); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w *threadWaiter) Surplus() bool { return w.link.acks[w.client].Load() != w.taken }

type wordAcknowledger struct {
	commit.Acknowledger // for Take
	link                *wordLink
	wakes               atomic.Uint64
}

func (l *wordLink) Acknowledger() (commit.Acknowledger, error) {
	taker, err := l.queue.Acknowledger()
	if err != nil {
		return nil, err
	}
	a := &wordAcknowledger{Acknowledger: taker, link: l}
	l.env.WakesWith("futex", a.wakes.Load)
	return a, nil
}

func (a *wordAcknowledger) Acknowledge(group []uint32) error {
	for _, client := range group {
		a.link.acks[client].Add(1)
	}
	woke, err := a.link.bell.ring()
	if woke {
		a.wakes.Add(1)
	}
	return err
}

func (a *wordAcknowledger) Describe(int) string {
	return fmt.Sprintf("%d threads sleep on the word", a.link.bell.sleepers.Load())
}

//go:build linux

package commit

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// Slots is the least that a route over this library can do: commits are queued
// in the segment, and each client waits on its own slot of a semaphore set.
type Slots struct{}

// maxLanes bounds the queues that the leader has to look at. Workers push to
// different ones so that they do not pass a cache line back and forth.
const maxLanes = 8

func laneCount(spec wakebench.Spec) int { return min(spec.Hosts(), maxLanes) }

// laneWords returns the size of one lane, which every laneCount-th host uses.
func laneWords(spec wakebench.Spec) int {
	ceil := func(a, b int) int { return (a + b - 1) / b }
	return queueWords(ceil(spec.Hosts(), laneCount(spec)) * ceil(spec.Clients, spec.Hosts()))
}

// Size implements [Transport].
func (Slots) Size(spec wakebench.Spec) (int, error) {
	return sema.SetSize(spec.Clients+1) + shm.SizeOf[sema.ID](spec.Clients+1) +
		shm.SizeOf[atomic.Uint64](laneCount(spec)*laneWords(spec)), nil
}

// Open implements [Transport].
func (s Slots) Open(env *wakebench.Env) (Link, error) { return s.OpenQueue(env) }

// A QueueLink lets a peer queue and take commits exactly as [Slots] does, and
// differ only in how it acknowledges them.
type QueueLink interface {
	Link
	// Enqueue queues a client's commit, and wakes the leader if it is idle.
	Enqueue(client uint32) error
}

// OpenQueue is Open for such a peer.
func (Slots) OpenQueue(env *wakebench.Env) (QueueLink, error) {
	spec := env.Spec
	set, err := env.OpenSet(spec.Clients+1, wakebench.LeaderWakes)
	if err != nil {
		return nil, err
	}
	ids, err := shm.Slice[sema.ID](env.Segment, "commit.ids", spec.Clients+1)
	if err != nil {
		return nil, err
	}
	idle, err := shm.Slice[atomic.Uint32](env.Segment, "commit.idle", 16)
	if err != nil {
		return nil, err
	}
	size := laneWords(spec)
	words, err := shm.Slice[atomic.Uint64](env.Segment, "commit.lanes", laneCount(spec)*size)
	if err != nil {
		return nil, err
	}
	l := &slotLink{env: env, set: set, ids: ids[:spec.Clients], leaderID: &ids[spec.Clients], idle: &idle[0]}
	for lane := range laneCount(spec) {
		l.lanes = append(l.lanes, queueIn(words[lane*size:][:size]))
	}
	l.lane = l.lanes[max(env.Host, 0)%len(l.lanes)]
	return l, nil
}

type slotLink struct {
	lane queue // the one that this process pushes to
	// idle is 1 while the leader may be asleep. Whoever clears it, other than
	// the leader, owes it one post.
	idle     *atomic.Uint32
	set      *sema.Set
	leaderID *sema.ID
	ids      []sema.ID // by client; fixed before the run starts
	lanes    []queue
	env      *wakebench.Env
}

// Close leaves the slots to the set, which the runner closes.
func (l *slotLink) Close() error { return nil }

func (l *slotLink) Enqueue(client uint32) error {
	// Push, then look at idle; the leader sets idle, then looks at the lanes.
	// One of the two sees the other.
	l.lane.push(client)
	if l.idle.Load() != 0 && l.idle.CompareAndSwap(1, 0) {
		return l.set.Post(*l.leaderID)
	}
	return nil
}

type slotWaiter struct {
	link   *slotLink
	slot   *sema.Slot
	client uint32
}

func (l *slotLink) Waiter(client int) (Waiter, error) {
	slot, err := l.set.Acquire(l.env.Mode.Sleep)
	if err != nil {
		return nil, err
	}
	l.ids[client] = slot.ID()
	return &slotWaiter{l, slot, uint32(client)}, nil
}

func (w *slotWaiter) Commit(ctx context.Context) error {
	if err := w.link.Enqueue(w.client); err != nil {
		return err
	}
	return w.slot.Wait(ctx)
}

func (w *slotWaiter) Surplus() bool { return w.slot.TryWait() }

type slotAcknowledger struct {
	*slotLink
	slot  *sema.Slot
	taken []uint64 // by lane
	first int      // lane to take first; it rotates, so that none is favoured
	batch sema.Batch
}

func (l *slotLink) Acknowledger() (Acknowledger, error) {
	slot, err := l.set.Acquire(leaderSleep(l.env))
	if err != nil {
		return nil, err
	}
	*l.leaderID = slot.ID()
	return &slotAcknowledger{slotLink: l, slot: slot, taken: make([]uint64, len(l.lanes))}, nil
}

func (a *slotAcknowledger) Take(ctx context.Context, group []uint32) ([]uint32, error) {
	a.first = (a.first + 1) % len(a.lanes)
	for {
		if group = a.sweep(group); len(group) > 0 {
			return group, nil
		}
		a.idle.Store(1)
		// If a client has cleared idle first, its post has to be consumed.
		if group = a.sweep(group); len(group) > 0 && a.idle.CompareAndSwap(1, 0) {
			return group, nil
		}
		if err := a.slot.Wait(ctx); err != nil {
			return nil, err
		}
	}
}

func (a *slotAcknowledger) sweep(group []uint32) []uint32 {
	for i := range a.lanes {
		lane := (a.first + i) % len(a.lanes)
		a.taken[lane], group = a.lanes[lane].take(a.taken[lane], group)
	}
	return group
}

func (a *slotAcknowledger) Acknowledge(group []uint32) error {
	for _, client := range group {
		if err := a.batch.PostSlot(a.set, a.ids[client]); err != nil {
			return fmt.Errorf("post to client %d: %w", client, err)
		}
	}
	a.batch.Flush()
	return nil
}

func (a *slotAcknowledger) Describe(client int) string {
	if client == wakebench.NoClient {
		return fmt.Sprintf("waiting for commits: %t", a.idle.Load() != 0)
	}
	return fmt.Sprintf("slot %d", a.ids[client].Index())
}

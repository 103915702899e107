package syncrep

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestEqualAndOutOfOrderPositions(t *testing.T) {
	positions := []Position{5, 5, 9, 2, 9, 7, 2, math.MaxUint64, 1, 5}
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		queued := map[Position][]waiter{}
		for _, pos := range positions {
			queued[pos] = append(queued[pos], watch(waiters.Enqueue(background, pos)))
		}
		for _, pos := range slices.Compact(slices.Sorted(slices.Values(positions))) {
			wantError(t, advancer.Advance(pos-1))
			for _, w := range queued[pos] {
				w.wantWaiting(t)
			}
			wantError(t, advancer.Advance(pos))
			for _, w := range queued[pos] {
				w.wantReleased(t)
			}
		}
	})
}

func TestAdvanceNeverLowersThePosition(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		wantError(t, waiters.Wait(cancelled, 0))
		for _, pos := range []Position{10, 4, 0, 10} {
			wantError(t, advancer.Advance(pos))
			if got := waiters.Position(); got != 10 {
				t.Fatalf("after Advance(%d) the position is %d, want 10", pos, got)
			}
			wantError(t, waiters.Wait(cancelled, 10))
		}
	})
}

func TestCancelLeavesTheNeighboursQueued(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		before, leaver := watch(waiters.Enqueue(background, 1)), watch(waiters.Enqueue(background, 2))
		wantError(t, waiters.Wait(shortly(t), 2), context.DeadlineExceeded)
		wantError(t, waiters.Wait(cancelled, 2), context.Canceled)
		leaver.Cancel()
		after := watch(waiters.Enqueue(background, 3)) // likely on the cancelled ticket's slot
		leaver.Cancel()
		wantError(t, leaver.Wait(background), sema.ErrFinished)
		wantError(t, advancer.Advance(2))
		before.wantReleased(t)
		after.wantWaiting(t)
		wantError(t, advancer.Advance(3))
		after.wantReleased(t)
	})
}

func TestCloseCarriesItsFirstCause(t *testing.T) {
	cause := &shm.PeerError{Code: 7, Errno: syscall.ENOSPC, Text: "the log's disk is full"}
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		wantError(t, advancer.Advance(5))
		queued := watch(waiters.Enqueue(background, 6))
		advancer.CloseWithError(cause)
		waiters.CloseWithError(errors.New("a later cause"))
		receive(t, queued.ready)
		for _, err := range []error{queued.Wait(background), waiters.Wait(background, 6), waiters.Advance(6)} {
			wantError(t, err, ErrClosed, syscall.ENOSPC)
			if got, ok := errors.AsType[*shm.PeerError](err); !ok || *got != *cause {
				t.Fatalf("%v does not carry %v", err, cause)
			}
		}
		wantError(t, waiters.Wait(background, 5))
	})
}

func TestClosedQueueRefusesWithoutItsLock(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		defer holdLock(t, advancer.view.Core)()
		advancer.CloseWithError(nil)
		wantError(t, waiters.Wait(shortly(t), 1), ErrClosed)
	})
}

func TestAdvanceOnAClosedSegmentReachesNothing(t *testing.T) {
	seg := newSegment(t)
	q := openQueue(seg)
	queued := watch(q.Enqueue(background, 1))
	wantError(t, seg.Close())
	queued.wantReleased(t, ErrClosed)
	wantError(t, q.Advance(5), ErrClosed)
	wantError(t, q.Wait(background, 5), ErrClosed)
	if got := q.Position(); got != 0 {
		t.Fatalf("the position is %d", got)
	}
}

func TestStrayWakeDoesNotReadyATicket(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		early, late := watch(waiters.Enqueue(background, 1)), watch(waiters.Enqueue(background, 2))
		var wakes park.Wakes
		for index := range advancer.view.Core.entries.All() {
			wakes.Add(advancer.view.Core.host, index)
		}
		wakes.Flush()
		wantError(t, advancer.Advance(1))
		early.wantReleased(t)
		late.wantWaiting(t)
		wantError(t, advancer.Advance(2))
		late.wantReleased(t)
	})
}

func TestQueueSaysWhenSlotsAreTaken(t *testing.T) {
	set := must(sema.NewSet(sema.SetConfig{Slots: 1}))
	defer set.Close()
	q, slot := must(OpenQueue(set, regionName)), must(set.Acquire(sema.Goroutine))
	queued := watch(q.With(slot).Enqueue(background, 1))
	wantError(t, q.Wait(background, 1), sema.ErrNoSlots)
	wantError(t, q.With(slot).Wait(background, 1), sema.ErrBusy)
	wantError(t, slot.Release(), sema.ErrBusy)
	wantError(t, q.Advance(1))
	queued.wantReleased(t)
	wantError(t, slot.Release())
}

// Nobody advances further than the highest position asked for, so one lost
// wake leaves a waiter behind for good.
func TestQueueLosesNoWakeUnderLoad(t *testing.T) {
	const clients, rounds = 16, 500
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		var next atomic.Uint64
		asked := make(chan Position, clients)
		advanced := settest.Go(func() (err error) {
			for pos := range asked {
				err = errors.Join(err, advancer.Advance(pos))
			}
			return err
		})
		var results []<-chan error
		for client := range clients {
			results = append(results, settest.Go(func() error {
				for round := range rounds {
					pos := Position(next.Add(1))
					asked <- pos
					ticket, err := waiters.Enqueue(background, pos)
					if err != nil {
						return err
					}
					switch (client + round) % 4 {
					case 0:
						ticket.Cancel()
						continue
					case 1:
						<-ticket.Ready()
						err = ticket.Wait(cancelled)
					default:
						err = ticket.Wait(background)
					}
					if err != nil || waiters.Position() < pos {
						return errors.Join(err, errors.New("released early"))
					}
				}
				return nil
			}))
		}
		for _, result := range results {
			wantError(t, receive(t, result))
		}
		close(asked)
		wantError(t, receive(t, advanced))
	})
}

func TestOpenRefusesAnotherKindOfRegion(t *testing.T) {
	seg := newSegment(t)
	openPrimary(seg, "")
	_, err := OpenQueue(openSet(peertest.Attach(t, seg)), regionName)
	wantError(t, err, shm.ErrMismatch)
}

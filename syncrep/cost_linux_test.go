package syncrep

import (
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/settest"
)

// links is what Advance changes in an entry that it moves or unlinks.
type links struct {
	prev, next link
	place      uint32
}

func allLinks(q *queues) (all []links) {
	for index := range q.entries.Len() {
		e := q.entries.At(index)
		all = append(all, links{e.prev, e.next, e.place})
	}
	return all
}

func TestAdvanceMovesEntriesInProportionToThoseReleased(t *testing.T) {
	const queued, released = 8192, 10
	for name, c := range map[string]struct {
		arrange  func([]Position)
		mayTouch int
	}{
		"in order": {func([]Position) {}, released + 1},
		"shuffled": {func(p []Position) {
			rand.New(rand.NewPCG(1, 2)).Shuffle(len(p), func(i, j int) { p[i], p[j] = p[j], p[i] })
		}, released * (bits.Len(queued) + 1)},
	} {
		q, positions := NewQueue(), make([]Position, queued)
		for i := range positions {
			positions[i] = Position(i + 1)
		}
		c.arrange(positions)
		for _, pos := range positions {
			watch(q.Enqueue(background, pos))
		}
		before, touched := allLinks(q.view.Core), 0
		wantError(t, q.Advance(released))
		for i, after := range allLinks(q.view.Core) {
			if after != before[i] {
				touched++
			}
		}
		if touched < released || touched > c.mayTouch {
			t.Errorf("%s: %d entries were changed, want %d to %d", name, touched, released, c.mayTouch)
		}
		if woken := observe.Read(q).Waits.BatchSizes.Sum; woken != released {
			t.Errorf("%s: %d waiters were woken, want %d", name, woken, released)
		}
	}
}

// The entries beyond the first that stays are made to look due, so an Advance
// that so much as read them would release them.
func TestAdvanceDoesNotReadTheRestOfTheQueue(t *testing.T) {
	const queued, released = 1000, 10
	q := NewQueue()
	for pos := range Position(queued) {
		watch(q.Enqueue(background, pos+1))
	}
	for index := range q.view.Core.entries.Len() {
		if e := q.view.Core.entries.At(index); e.position > released+1 {
			e.position = 0
		}
	}
	wantError(t, q.Advance(released))
	if got := depth(q); got != queued-released {
		t.Fatalf("%d waiters are left, want %d", got, queued-released)
	}
}

// replies returns a next function that has those positions at hand.
func replies(positions ...Position) func() (Reply, bool, error) {
	return func() (reply Reply, ok bool, err error) {
		if ok = len(positions) > 0; ok {
			reply, positions = at(positions[0]), positions[1:]
		}
		return reply, ok, nil
	}
}

func TestEachChangeSavesItsLockAcquisitions(t *testing.T) {
	eachPrimary(t, "s1, s2", func(t *testing.T, commits, senders *Primary) {
		// The action takes the lock that many times, but for the changes that save it.
		expect := func(what, class string, with, without uint64, changes primitive.Changes, action func()) {
			t.Helper()
			want, before := without, acquisitions(commits, class)
			if changesUnderTest&changes == changes {
				want = with
			}
			action()
			if got := acquisitions(commits, class) - before; got != want {
				t.Errorf("%s: %d acquisitions, want %d", what, got, want)
			}
		}
		s1, s2, unlisted := join(senders, "s1"), join(senders, "s2"), join(senders, "s3")
		expect("a drain of three", "sender", 1, 3, primitive.ReleasePerDrain, func() {
			must(s1.Drain(background, replies(1, 2, 3)))
		})
		expect("a potential standby", "sender", 0, 1, primitive.ComputeBeforeLock, func() { report(t, s2, 9) })
		expect("an unlisted standby", "sender", 0, 0, primitive.Base, func() { report(t, unlisted, 9) })
		expect("a repeated reply", "sender", 0, 1, primitive.ComputeBeforeLock|primitive.Watermark, func() { report(t, s1, 3) })
		expect("a confirmed commit", "waiter", 0, 1, primitive.Watermark, func() {
			wantError(t, commits.Wait(background, Flush, 3))
		})
	})
}

// wantNoAllocation has another goroutine release each position after it is queued.
func wantNoAllocation(t *testing.T, enqueue func(Position) (Ticket, error), release func(Position) error) {
	if hook.Race {
		t.Skip("the race detector allocates")
	}
	queued := make(chan Position, 1)
	released := settest.Go(func() error {
		for pos := range queued {
			if err := release(pos); err != nil {
				return err
			}
		}
		return nil
	})
	var pos Position
	// A borrowed slot's next ticket is another caller's, so each has its own channel.
	for selecting, want := range map[bool]float64{false: 0, true: 1} {
		// Opening a wake pipe takes about 100 allocations, once, and may come at any time.
		allocations := testing.AllocsPerRun(400, func() {
			pos++
			must(enqueue(pos)).Cancel()
			ticket := must(enqueue(pos))
			queued <- pos
			if selecting {
				<-ticket.Ready()
			}
			wantError(t, ticket.Wait(t.Context()))
		})
		if allocations != want {
			t.Errorf("selecting is %v: %v allocations per round, want %v", selecting, allocations, want)
		}
	}
	close(queued)
	wantError(t, receive(t, released))
}

func TestQueueAllocatesNothingInSteadyState(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		wantNoAllocation(t, func(pos Position) (Ticket, error) { return waiters.Enqueue(background, pos) }, advancer.Advance)
	})
}

func TestPrimaryAllocatesNothingInSteadyState(t *testing.T) {
	eachPrimary(t, "FIRST 1 (s1)", func(t *testing.T, commits, senders *Primary) {
		standby := join(senders, "s1")
		wantNoAllocation(t,
			func(pos Position) (Ticket, error) { return commits.Enqueue(background, Flush, pos) },
			func(pos Position) error {
				fresh := true
				_, err := standby.Drain(background, func() (_ Reply, ok bool, _ error) {
					ok, fresh = fresh, false
					return at(pos), ok, nil
				})
				return err
			})
	})
}

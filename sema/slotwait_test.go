//go:build linux

package sema_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

func slotWaits(set *sema.Set) uint64 { return observe.Read(set).Waits.SlotWaits }

// inLine starts a call, and returns once it waits for a slot.
func inLine(t testing.TB, set *sema.Set, call func() error) <-chan error {
	t.Helper()
	before := slotWaits(set)
	done := start(call)
	until(t, "the call waits for a slot", func() bool { return slotWaits(set) == before+1 })
	return done
}

// visit waits for a slot, and gives it back.
func visit(ctx context.Context, set *sema.Set) func() error {
	return func() error {
		slot, err := set.AcquireContext(ctx, sema.Auto)
		if err != nil {
			return err
		}
		return slot.Release()
	}
}

// patientSets is sets for one slot, of which only the first waits to borrow it.
func (p place) patientSets(t testing.TB) (patient, peer *sema.Set) {
	cfg := sema.SetConfig{Slots: 1, WaitForSlots: true}
	if p == ordinary {
		patient = must(sema.NewSet(cfg))
		t.Cleanup(func() { patient.Close() })
		return patient, patient
	}
	seg := peertest.Segment(t, sema.SetSize(1)+4<<20)
	if patient = must(sema.OpenSet(seg, "set", cfg)); p == sameProcess {
		return patient, patient
	}
	return patient, openSet(peertest.Attach(t, seg), 1)
}

func TestWaitersForASlotAreServedInOrderOfArrival(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		set, peer, _ := p.sets(t, 1)
		held := must(peer.Acquire(sema.Auto))
		impatient, cancel := context.WithCancel(t.Context())
		const waiters = 40 // more than a few
		served := make(chan int, waiters)
		var leavers, stayers []<-chan error
		for i := range waiters {
			if i%3 == 0 { // the first, the last and some between
				leavers = append(leavers, inLine(t, set, visit(impatient, set)))
				continue
			}
			stayers = append(stayers, inLine(t, set, func() error {
				slot, err := set.AcquireContext(t.Context(), manners[i%len(manners)].sleep)
				if err != nil {
					return err
				}
				served <- i
				return slot.Release()
			}))
		}
		cancel()
		for _, done := range leavers {
			wantErr(t, receive(t, done), context.Canceled)
		}
		check(t, held.Release())
		last := -1
		for _, done := range stayers {
			check(t, receive(t, done))
			i := <-served
			if i < last {
				t.Fatalf("waiter %d was served after waiter %d", i, last)
			}
			last = i
		}
		if n := slotWaits(peer); n != waiters {
			t.Errorf("a peer counts %d waits, want %d", n, waiters)
		}
	})
}

func TestAcquireContextRefusesAtOnceWhatNoWaitWouldMend(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		set, _, _ := p.sets(t, 1)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		wantErr(t, visit(ctx, set)(), context.Canceled)
		must(set.AcquireContext(t.Context(), sema.Auto))
		if _, err := set.AcquireContext(t.Context(), sema.Thread+1); err == nil || slotWaits(set) != 0 {
			t.Fatalf("an unknown way of sleeping gave %v after %d waits", err, slotWaits(set))
		}
		check(t, set.Close())
		wantErr(t, visit(t.Context(), set)(), sema.ErrClosed)
	})
}

func TestCloseEndsWaitsForASlot(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		set, peer, closeSet := p.sets(t, 1)
		must(peer.Acquire(sema.Auto))
		watcher := inLine(t, set, visit(context.Background(), set))
		second := inLine(t, set, visit(context.Background(), set))
		check(t, receive(t, start(closeSet)))
		wantErr(t, receive(t, watcher), sema.ErrClosed)
		wantErr(t, receive(t, second), sema.ErrClosed)
	})
}

var slotHolder = peertest.Register("slot holder", func(seg *shm.Segment, _ []string) error {
	return must(openSet(seg, 1).Acquire(sema.Auto)).Wait(context.Background())
})

func TestPeersCloseOrDeathEndsAWaitForASlot(t *testing.T) {
	t.Run("close", func(t *testing.T) {
		set, peer, _ := otherProcess.sets(t, 1)
		must(peer.Acquire(sema.Auto))
		done := inLine(t, set, visit(t.Context(), set))
		check(t, peer.Close())
		check(t, receive(t, done))
	})
	t.Run("death", func(t *testing.T) {
		seg := segmentFor(t, 1)
		set, holder := openSet(seg, 1), peertest.Start(t, seg, slotHolder)
		awaitSleepers(t, set, 1)
		done := inLine(t, set, visit(t.Context(), set))
		holder.Kill()
		check(t, receive(t, done))
	})
}

// borrowers open a primitive, and return a call on it that needs exactly one slot.
var borrowers = map[string]func(*sema.Set) func(context.Context) error{
	"group": func(set *sema.Set) func(context.Context) error {
		g := must(group.Open(set, "group", group.Config[int]{Run: func([]int) error { return nil }}))
		return func(ctx context.Context) error { return g.Submit(ctx, 1) }
	},
	"registry": func(set *sema.Set) func(context.Context) error {
		r := must(cond.Open(set, "registry"))
		return func(ctx context.Context) error {
			looks := 0
			return r.Wait(ctx, func() bool { looks++; return looks > 1 })
		}
	},
	"ticket": func(set *sema.Set) func(context.Context) error {
		q := must(syncrep.OpenQueue(set, "queue"))
		return func(ctx context.Context) error {
			ticket, err := q.Enqueue(ctx, 1)
			ticket.Cancel()
			return err
		}
	},
	"queue": func(set *sema.Set) func(context.Context) error {
		q := must(syncrep.OpenQueue(set, "queue"))
		return func(ctx context.Context) error {
			pos, result := q.Position()+1, make(chan error, 1)
			go func() { result <- q.Wait(ctx, pos) }()
			for len(result) == 0 && asleep(set) == 0 {
				runtime.Gosched()
			}
			return errors.Join(q.Advance(pos), <-result)
		}
	},
	"transaction": func(set *sema.Set) func(context.Context) error {
		a := must(procarray.Open(set, "array", procarray.Config{}))
		return func(ctx context.Context) error {
			proc, err := a.Join(ctx)
			if err != nil {
				return err
			}
			defer proc.Leave()
			_, err = proc.ID(ctx)
			return errors.Join(err, proc.Commit(ctx))
		}
	},
}

func TestBorrowerWaitsForASlotOnlyIfItsProcessChoseTo(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		for name, open := range borrowers {
			t.Run(name, func(t *testing.T) {
				set, peer := p.patientSets(t)
				call, held := open(set), must(peer.Acquire(sema.Auto))
				if peer != set {
					wantErr(t, open(peer)(t.Context()), sema.ErrNoSlots)
				}
				ctx, cancel := context.WithCancel(t.Context())
				done := inLine(t, set, func() error { return call(ctx) })
				cancel()
				wantErr(t, receive(t, done), context.Canceled)

				done = inLine(t, set, func() error { return call(context.TODO()) }) // a context like any other
				check(t, held.Release())
				check(t, receive(t, done))
				must(peer.Acquire(sema.Auto))
			})
		}
	})
}

func TestCallWithNoContextNeverWaitsForASlot(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		set, peer := p.patientSets(t)
		must(peer.Acquire(sema.Auto))
		for _, call := range []func() error{
			func() error { _, err := set.Acquire(sema.Auto); return err },
			func() error { _, err := must(cond.Open(set, "registry")).Prepare(); return err },
			func() error {
				requests := must(pipeline.Open(set, "pipeline", pipeline.Config{MaxClients: 1}))
				_, err := requests.Connect(pipeline.ClientConfig{})
				return err
			},
		} {
			wantErr(t, receive(t, start(call)), sema.ErrNoSlots)
		}
	})
}

func TestEndOfALoanEndsAWaitForASlot(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		set, peer, _ := p.sets(t, 1)
		ticket := must(must(cond.Open(peer, "registry")).Prepare())
		done := inLine(t, set, visit(t.Context(), set))
		ticket.Cancel()
		check(t, receive(t, done))
	})
}

// slotCrowd has many goroutines wait for one slot. The runtime aborts it if that takes
// more than 64 threads.
var slotCrowd = peertest.Register("slot crowd", func(seg *shm.Segment, _ []string) error {
	runtime.GOMAXPROCS(4)
	debug.SetMaxThreads(64)
	set := openSet(seg, 1)
	held, n := must(set.Acquire(sema.Auto)), sema.MaxThreads+1
	results := make(chan error, n)
	for range n {
		go func() {
			slot, err := set.AcquireContext(context.Background(), sema.Thread)
			if err == nil {
				err = slot.Release()
			}
			results <- err
		}()
	}
	for slotWaits(set) < uint64(n) && len(results) == 0 {
		time.Sleep(time.Millisecond)
	}
	err := held.Release()
	for range n {
		err = errors.Join(err, <-results)
	}
	return err
})

func TestCrowdThatWaitsForASlotBlocksOneThread(t *testing.T) {
	peertest.Start(t, segmentFor(t, 1), slotCrowd).Wait()
}

func TestWaitForASharedSlotCountsAgainstMaxThreads(t *testing.T) {
	shared, _, _ := sameProcess.sets(t, 1)
	must(shared.Acquire(sema.Auto))
	hog, _, _ := ordinary.sets(t, sema.MaxThreads)
	var last *sema.Slot
	for range sema.MaxThreads - 5 { // the shared set counts as the rest
		last = must(hog.Acquire(sema.Thread))
	}
	wantErr(t, visit(t.Context(), shared)(), sema.ErrTooManyThreads)
	check(t, last.Release())
	ctx, cancel := context.WithCancel(t.Context())
	done := inLine(t, shared, visit(ctx, shared))
	cancel()
	wantErr(t, receive(t, done), context.Canceled)
	must(hog.Acquire(sema.Thread))
}

func TestContendedSlotsHaveOneOwnerAndNoneLeaks(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		const slots = 2
		set, peer, _ := p.sets(t, slots)
		var owners [slots]atomic.Int32
		var all sync.WaitGroup
		for i := range 12 {
			all.Go(func() {
				for range scaled(300) {
					ctx, cancel := context.WithCancel(context.Background())
					if i%3 == 0 {
						go cancel()
					}
					slot, err := []*sema.Set{set, peer}[i%2].AcquireContext(ctx, sema.Auto)
					if cancel(); err == nil {
						owner := &owners[slot.ID().Index()]
						if owner.Add(1) != 1 {
							t.Error("a slot has two owners")
						}
						runtime.Gosched()
						owner.Add(-1)
						err = slot.Release()
					}
					if err != nil && !errors.Is(err, context.Canceled) {
						t.Error(err)
					}
				}
			})
		}
		check(t, receive(t, start(func() error { all.Wait(); return nil })))
		for range slots {
			must(set.Acquire(sema.Auto))
		}
	})
}

func TestWaitingToBorrowASlotAllocatesNothing(t *testing.T) {
	if hook.Race {
		t.Skip("the race detector empties pools at random")
	}
	eachPlace(t, func(t *testing.T, p place) {
		set, _ := p.patientSets(t)
		submit, registry := borrowers["group"](set), must(cond.Open(set, "registry"))
		begin, done := make(chan struct{}), make(chan error)
		defer close(begin)
		go func() {
			for range begin {
				done <- submit(context.Background())
			}
		}()
		// Not every round waits, and AllocsPerRun rounds down, so a run is several rounds.
		// Opening a pipe takes about 100 allocations, once, so there are many more runs.
		const rounds = 5
		allocs := testing.AllocsPerRun(400, func() {
			for range rounds {
				ticket := must(registry.Prepare())
				begin <- struct{}{}
				runtime.Gosched()
				ticket.Cancel()
				check(t, <-done)
			}
		})
		if waits := slotWaits(set); allocs != 0 || waits == 0 {
			t.Errorf("%v allocations in %d rounds, with %d waits in all", allocs, rounds, waits)
		}
	})
}

// SetSize's comment and the guide give these figures.
func TestSetsSizeIsAsDocumented(t *testing.T) {
	fixed := sema.SetSize(1)
	each := (sema.SetSize(1_000_000) - fixed) / 1_000_000
	if math.Round(float64(fixed)/(1<<20)*10) != 17 || each != 16 {
		t.Errorf("a set takes %d bytes, and %d for each slot", fixed, each)
	}
}

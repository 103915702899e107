package cond_test

import (
	"context"
	"errors"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestWakeBetweenPrepareAndSleepIsKept(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		for _, wake := range []func(){waker.Signal, waker.Broadcast} {
			ticket := must(waiters.Prepare())
			wake()
			wantError(t, ticket.Wait(cancelled), nil)
			wantError(t, ticket.Wait(background), sema.ErrFinished)
		}
	})
}

func TestWakeBeforePrepareLeavesNothing(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		must(waiters.Prepare()).Cancel()
		waker.Signal()
		waker.Broadcast()
		wantError(t, must(waiters.Prepare()).Wait(shortly(t)), context.DeadlineExceeded)
	})
}

func TestWaitRechecksAfterRegistering(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, _ *cond.Registry) {
		checks := 0
		wantError(t, settest.Receive(t, settest.Go(func() error {
			return waiters.Wait(background, func() bool { checks++; return checks == 2 })
		})), nil)
	})
}

func TestSignalWakesOneAndPassesNobodyOver(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		var all []waiter
		for range 130 {
			all = append(all, register(waiters))
		}
		turns := make([]int, len(all))
		for range 2 * len(all) {
			waker.Signal()
			i := slices.IndexFunc(all, waiter.isWoken)
			if i < 0 {
				t.Fatal("Signal woke nobody")
			}
			wantError(t, all[i].Wait(background), nil)
			all[i] = register(waiters)
			turns[i]++
			if slices.ContainsFunc(all, waiter.isWoken) {
				t.Fatal("Signal woke more than one")
			}
		}
		if i := slices.Index(turns, 0); i >= 0 {
			t.Fatalf("waiter %d was passed over twice", i)
		}
	})
}

func TestLaterWaiterCannotStealASignal(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		first := register(waiters)
		waker.Signal()
		later := register(waiters)
		first.wantWoken(t)
		later.wantWaiting(t)
	})
}

func TestCancelPassesOnASignalButNotABroadcast(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		first := register(waiters)
		waker.Signal()
		second := register(waiters)
		first.Cancel()
		settest.Receive(t, second.ready)
		wantError(t, second.Wait(background), nil)

		third := register(waiters)
		waker.Broadcast()
		fourth := register(waiters)
		third.Cancel()
		first.Cancel() // finished, and its slot has been lent again
		fourth.wantWaiting(t)
	})
}

func TestSignalRacingAContextWakesExactlyOne(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		for range 1000 {
			ctx, cancel := context.WithCancel(background)
			leaver, stayer := must(waiters.Prepare()), register(waiters)
			left := settest.Go(func() error { return leaver.Wait(ctx) })
			go cancel()
			runtime.Gosched()
			waker.Signal()
			if err := settest.Receive(t, left); err == nil {
				stayer.wantWaiting(t)
				stayer.Cancel()
			} else {
				wantError(t, err, context.Canceled)
				stayer.wantWoken(t)
			}
		}
	})
}

func TestBroadcastWakesAllWhoWereRegistered(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		var all []waiter
		for range testSlots {
			all = append(all, register(waiters))
		}
		waker.Broadcast()
		for _, w := range all {
			w.wantWoken(t)
			register(waiters).wantWaiting(t)
		}
	})
}

func TestSteadyBroadcastsCannotHideTheContext(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		checks := 0
		wantError(t, waiters.Wait(cancelled, func() bool {
			waker.Broadcast()
			checks++
			return checks > 100
		}), context.Canceled)
	})
}

func TestPanickingConditionLeavesNoRegistration(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		checks := 0
		func() {
			defer func() { _ = recover() }()
			_ = waiters.Wait(background, func() bool {
				if checks++; checks == 2 {
					panic("while registered")
				}
				return false
			})
		}()
		for range 2 { // wherever the rotation stands
			w := register(waiters)
			waker.Signal()
			w.wantWoken(t)
		}
	})
}

func TestWaiterSelectsOnASocketToo(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		peer := must(net.Dial("tcp", listener.Addr().String()))
		defer peer.Close()
		conn := must(listener.Accept())
		defer conn.Close()

		w := register(waiters)
		sleep := func(event func()) error {
			socket := settest.Go(func() error { _, err := conn.Read(make([]byte, 1)); return err })
			woke := settest.Go(func() error {
				select {
				case err := <-socket:
					return errors.Join(errSocket, err)
				case <-w.ready:
					return w.Wait(cancelled)
				}
			})
			event()
			return settest.Receive(t, woke)
		}
		wantError(t, sleep(func() { must(peer.Write([]byte{1})) }), errSocket)
		wantError(t, sleep(waker.Broadcast), nil) // the same registration
	})
}

var errSocket = errors.New("the socket was readable")

// Each item has one Signal, so a lost one leaves an item that nobody takes.
func TestNoSignalIsLostUnderLoad(t *testing.T) {
	const consumers, items = 8, 4000
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		var stock atomic.Int32
		take := func() bool {
			for n := stock.Load(); n > 0; n = stock.Load() {
				if stock.CompareAndSwap(n, n-1) {
					return true
				}
			}
			return false
		}
		ctx, cancel := context.WithCancel(background)
		defer cancel()
		taken := make(chan error, items+consumers)
		for range consumers {
			go func() {
				for err := error(nil); err == nil; taken <- err {
					must(waiters.Prepare()).Cancel()
					err = waiters.Wait(ctx, take)
				}
			}()
		}
		for range items / 2 {
			for range 2 {
				stock.Add(1)
				waker.Signal()
			}
			wantError(t, errors.Join(settest.Receive(t, taken), settest.Receive(t, taken)), nil)
		}
		cancel()
		for range consumers {
			wantError(t, settest.Receive(t, taken), context.Canceled)
		}
	})
}

func TestSlotHasOneTicketAtATime(t *testing.T) {
	set := must(sema.NewSet(sema.SetConfig{Slots: 1}))
	defer set.Close()
	r, slot := must(cond.Open(set, regionName)), must(set.Acquire(sema.Thread))
	ticket := must(r.With(slot).Prepare())
	wantError(t, r.Wait(background, never), sema.ErrNoSlots)
	wantError(t, r.With(slot).Wait(background, never), sema.ErrBusy)
	woke := settest.Go(func() error { return ticket.Wait(background) })
	r.Signal()
	wantError(t, settest.Receive(t, woke), nil)
	wantError(t, slot.Release(), nil)
}

func TestCloseEndsPresentAndLaterWaits(t *testing.T) {
	seg := newSegment(t)
	r := open(seg)
	w, asleep := register(r), settest.Go(func() error { return r.Wait(background, never) })
	wantError(t, seg.Close(), nil)
	settest.Receive(t, w.ready)
	for _, err := range []error{w.Wait(background), settest.Receive(t, asleep), r.Wait(background, never)} {
		wantError(t, err, cond.ErrClosed)
	}
	r.Signal()
	r.Broadcast()
}

func TestNoAllocationInSteadyState(t *testing.T) {
	if hook.Race {
		t.Skip("the race detector allocates")
	}
	settest.Each(t, func(set *sema.Set) (*cond.Registry, error) { return cond.Open(set, regionName) }, func(t *testing.T, w settest.World[*cond.Registry]) {
		waiters, waker := w.At(0), w.At(1)
		// A ticket's channel is used again only on a slot that has an owner.
		slot, err := w.Set(0).Acquire(sema.Goroutine)
		owned, owns := waiters.With(slot), !errors.Is(err, errors.ErrUnsupported)
		var woken atomic.Bool
		requests := make(chan func(), 1)
		defer close(requests)
		go func() {
			for wake := range requests {
				woken.Store(true)
				wake()
			}
		}()
		wakes := []func(){waker.Signal, waker.Broadcast}
		allocations := testing.AllocsPerRun(200, func() {
			for _, wake := range wakes {
				woken.Store(false)
				requests <- wake
				wantError(t, waiters.Wait(t.Context(), woken.Load), nil)
				ticket := must(owned.Prepare())
				wake()
				if owns {
					<-ticket.Ready()
				}
				ticket.Cancel()
			}
		})
		if allocations != 0 {
			t.Fatalf("%v allocations per round", allocations)
		}
	})
}

package edges

import (
	"testing"
	"testing/synctest"

	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

// carries checks a ticket and the error that came with it.
func carries(t *testing.T, want ...error) func(ticket, error) {
	return func(ticket ticket, err error) {
		t.Helper()
		if err == nil {
			t.Fatal("the call succeeded")
		}
		settest.Receive(t, ticket.Ready())
		ticket.Cancel()
		got := ticket.Wait(background)
		if got == nil || got.Error() != err.Error() {
			t.Fatalf("the call gave %v, and its ticket %v", err, got)
		}
		for _, target := range want {
			wantError(t, got, target)
		}
	}
}

func TestTicketFromAFailedCallCarriesTheFailure(t *testing.T) {
	eachTicketed(t, func(t *testing.T, open func(*sema.Set) subject) {
		set := newSet(t, 1)
		s, slot := open(set), must(set.Acquire(sema.Auto))
		carries(t, sema.ErrNoSlots)(s.prepare(nil))
		carries(t, sema.ErrForeignSlot)(s.prepare(must(newSet(t, 1).Acquire(sema.Auto))))
		must(s.prepare(slot))
		carries(t, sema.ErrBusy)(s.prepare(slot))
		carries(t, sema.ErrBusy)(slot.Prepare())
		set.Close()
		carries(t, sema.ErrClosed)(s.prepare(nil))
		carries(t, sema.ErrClosed)(slot.Prepare())
	})
}

func TestTicketOfAClosedPrimaryConfirmsNothing(t *testing.T) {
	p, q := must(syncrep.NewPrimary(syncrep.Config{Count: 1, Names: []string{"*"}})), syncrep.NewQueue()
	carries(t, syncrep.ErrNotConfirmed)(p.Enqueue(background, syncrep.Apply+1, 1))
	p.CloseWithError(nil)
	q.CloseWithError(nil)
	carries(t, syncrep.ErrNotConfirmed, syncrep.ErrClosed)(p.Enqueue(background, syncrep.Flush, 1))
	carries(t, syncrep.ErrClosed)(q.Enqueue(background, 1))
	if reached := must(q.Enqueue(background, 0)); reached != (syncrep.Ticket{}) {
		t.Error("a position that was reached has a ticket")
	}
}

func TestFinishedTicketsChannelTakesNobodysWake(t *testing.T) {
	for name, finish := range map[string]func(subject, ticket, <-chan struct{}){
		"cancelled": func(_ subject, old ticket, _ <-chan struct{}) { old.Cancel() },
		"unheard":   func(s subject, old ticket, _ <-chan struct{}) { s.release(); _ = old.Wait(background) },
		"heard":     func(s subject, old ticket, ready <-chan struct{}) { s.release(); <-ready; _ = old.Wait(background) },
	} {
		t.Run(name, func(t *testing.T) {
			eachTicketed(t, func(t *testing.T, open func(*sema.Set) subject) {
				check := func(t *testing.T, s subject, slot *sema.Slot) {
					old := must(s.prepare(slot))
					stale := old.Ready()
					finish(s, old, stale)
					go func() {
						select {
						case <-stale:
							t.Error("the finished ticket's channel yielded")
						case <-t.Context().Done():
						}
					}()
					synctest.Wait()
					ready := must(s.prepare(slot)).Ready()
					s.release()
					synctest.Wait()
					if len(ready) != 1 {
						t.Error("the next ticket is not ready")
					}
				}
				synctest.Test(t, func(t *testing.T) { check(t, open(primitive.Private()), nil) })
				if name != "heard" { // then an owner gets its own channel again
					synctest.Test(t, func(t *testing.T) {
						set := newSet(t, 2)
						check(t, open(set), must(set.Acquire(sema.Goroutine)))
					})
				}
			})
		})
	}
}

func TestChannelYieldsOnceThoughItsSlotWaitsAgain(t *testing.T) {
	eachTicketed(t, func(t *testing.T, open func(*sema.Set) subject) {
		set := newSet(t, 2)
		s, slot := open(set), must(set.Acquire(sema.Goroutine))
		ready := must(s.prepare(slot)).Ready()
		s.release()
		settest.Receive(t, ready)
		wantError(t, subjects["group"](set).use(background, slot), nil)
		if len(ready) != 0 {
			t.Error("it yields again")
		}
	})
}

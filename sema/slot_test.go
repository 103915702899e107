//go:build linux

package sema_test

import (
	"context"
	"testing"

	"github.com/wakeup/wakeup/sema"
)

func TestLateWakeDoesNotReleaseTheNextOwner(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		for _, m := range manners {
			t.Run(m.name, func(t *testing.T) {
				set, poster, _ := p.sets(t, 1)
				old := must(set.Acquire(m.sleep))
				ctx, cancel := context.WithCancel(t.Context())
				done := start(func() error { return m.wait(old, ctx) })
				awaitSleepers(t, set, 1)
				var late sema.Batch
				check(t, late.PostSlot(poster, old.ID()))
				cancel()
				_ = receive(t, done) // with the token or without
				check(t, old.Release())

				next := must(set.Acquire(m.sleep))
				ctx, cancel = context.WithCancel(t.Context())
				done = start(func() error { return m.wait(next, ctx) })
				awaitSleepers(t, set, 1)
				late.Flush()
				wantErr(t, poster.Post(old.ID()), sema.ErrStale)
				awaitSleepers(t, set, 1)
				cancel()
				wantErr(t, receive(t, done), context.Canceled)
			})
		}
	})
}

func isReady(ticket sema.Ticket) bool {
	select {
	case <-ticket.Ready():
		return true
	default:
		return false
	}
}

func TestTicketIsReadyOnlyWithAToken(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		set, poster, _ := p.sets(t, 1)
		slot := must(set.Acquire(sema.Goroutine))
		ticket := must(slot.Prepare())
		if isReady(ticket) {
			t.Fatal("ready before a post")
		}
		check(t, poster.Post(slot.ID()))
		receive(t, ticket.Ready())
		check(t, poster.Post(slot.ID()))
		ticket.Cancel()
		for range 2 {
			if !slot.TryWait() {
				t.Fatal("Ready or Cancel took a token")
			}
		}
		if isReady(must(slot.Prepare())) {
			t.Fatal("the last ticket's readiness carried over")
		}
	})
}

func TestMisusedSlotsAndTicketsGiveTypedErrors(t *testing.T) {
	set, _, _ := ordinary.sets(t, 1)
	slot := must(set.Acquire(sema.Auto))
	ticket := must(slot.Prepare())
	_, err := slot.Prepare()
	wantErr(t, err, sema.ErrBusy)
	wantErr(t, slot.Release(), sema.ErrBusy)
	ticket.Cancel()
	ticket.Cancel()
	wantErr(t, ticket.Wait(t.Context()), sema.ErrFinished)
	wantErr(t, sema.Ticket{}.Wait(t.Context()), sema.ErrFinished)
	check(t, slot.Release())
	wantErr(t, slot.Release(), sema.ErrClosed)
	wantErr(t, slot.Wait(t.Context()), sema.ErrClosed)
	for _, id := range []sema.ID{0, slot.ID(), slot.ID() + 1<<32, ^sema.ID(0)} {
		wantErr(t, set.Post(id), sema.ErrStale)
	}
}

package pipeline

// Take delivers overdue answers when their lanes have room. Between Takes a goroutine, the
// sender, does that on the same slot.

import (
	"context"

	"github.com/wakeup/wakeup/internal/hook"
)

// carry delivers until nothing is overdue, or the slot is wanted.
func (l *Leader) carry() error {
	for {
		if l.step(l.deliverOverdue); !l.anyOverdue.Load() || l.slotWanted() {
			return nil
		}
		if err := l.call.Await(context.Background(), func() bool { return l.anyRoomFreed() || l.slotWanted() }); err != nil {
			return err
		}
	}
}

func (l *Leader) slotWanted() bool { return l.taking.Load() || l.ended.Load() }

// startSender needs the lock.
func (l *Leader) startSender() {
	if !l.anyOverdue.Load() || l.sender != nil || l.slotWanted() || l.core.host.Closed() {
		return
	}
	gone := make(chan struct{})
	l.sender = gone
	l.working.Go(func() {
		err := l.carry()
		hook.At("pipeline.sender.leaving")
		l.mu.Lock()
		defer l.mu.Unlock()
		close(gone)
		if l.sender = nil; err == nil {
			l.startSender() // a release may have left more to this one
		}
	})
}

// claimSlot makes the leader's slot the caller's until yieldSlot.
func (l *Leader) claimSlot(serves bool) error {
	l.mu.Lock()
	for serves && l.serving != nil { // another goroutine is releasing it, and its replies are placed
		l.released.Wait()
	}
	sender := l.sender
	var err error
	switch {
	case l.ended.Load():
		err = errNotLeading
	case !serves && l.serves.Load(), l.taking.Swap(true):
		err = errTaking
	default:
		l.working.Add(1)
	}
	l.mu.Unlock()
	if err == nil && sender != nil {
		l.wakeSlot()
		<-sender
	}
	return err
}

func (l *Leader) yieldSlot() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.taking.Store(false)
	l.startSender()
	l.working.Done()
}

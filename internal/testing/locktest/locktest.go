// Package locktest opens the internal lock as a primitive of its own, for the
// explorer and the soak.
package locktest

import (
	"context"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/sema"
)

// A Lock is an lwlock.Lock that is taken on a sema.Slot.
type Lock struct {
	lwlock.Lock
	view   primitive.View[*Lock]
	doWork func()
}

// Open returns the lock called name on set. doWork does whatever is deferred to it.
func Open(set *sema.Set, name string, doWork func()) (l *Lock, err error) {
	l = &Lock{doWork: doWork}
	l.view, _, err = primitive.Open(set, name, kind.Kind{Family: kind.Lock}, l)
	return l, err
}

// Start implements park.Protocol.
func (l *Lock) Start(host park.Host) {
	l.Lock.Start(host, func(lwlock.Work, *park.Wakes) { l.doWork() })
	l.AdmitReaders()
}

// Idle implements park.Protocol.
func (l *Lock) Idle(uint32) bool { return true }

// Figures implements park.Protocol.
func (l *Lock) Figures(park.Host) observe.Figures { return observe.Figures{} }

// Write takes the lock exclusively.
func (l *Lock) Write(ctx context.Context, slot *sema.Slot) error {
	return l.view.With(slot).Call(ctx, func(call park.Call) error { return l.Lock.Lock(ctx, call, 1) })
}

// Read takes the lock in shared mode.
func (l *Lock) Read(ctx context.Context, slot *sema.Slot) error {
	return l.view.With(slot).Call(ctx, func(call park.Call) error { return l.RLock(ctx, call, 0) })
}

// Policy implements park.Protocol.
func (l *Lock) Policy() park.RepairPolicy {
	return park.RepairPolicy{Poll: l.Poll, AfterHalt: l.Resume}
}

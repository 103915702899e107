package waitq

// A sleeper has two ordinary ways to hear of its context's end. A thread can call
// context.AfterFunc for each sleep, which allocates. A goroutine can select, which costs
// about as much as the rest of the wake, and locks a channel that thousands may share.
//
// So a context that is slept under often gets one registration, for its whole life, which
// interrupts its members. The registration is found by the context's Done channel, since
// sleepers are pooled and a caller seldom gets the same one twice.

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"
)

var registrations sync.Map // from a Done channel to its *registration

// A registration knows nothing of its context, and knows its sleepers only weakly. So
// neither keeps the other alive, whatever the context's values reach.
type registration struct {
	done    <-chan struct{}
	mu      sync.Mutex
	members List[member]
}

// A member stands for one sleeper. It stays in a registration until it joins another,
// so an interrupt can be stale.
type member struct {
	of        atomic.Pointer[registration] // changed only by the sleeper
	link      Link[member]
	interrupt func()
}

// A Watch is a part of one sleeper. One goroutine uses it at a time.
type Watch struct {
	done    <-chan struct{} // of the registration that member is in
	member  *member
	missed  <-chan struct{} // of the last context that had none
	cost    Cost            // of the sleeps under such contexts, since the last was registered
	earned  Cost            // of its first few sleeps, in which it joins no registration
	refused bool            // missed cannot be registered
}

// A Cost weighs a sleep under the same unregistered context as the sleeper's last.
type Cost uint8

// A sleep under a different context weighs 1. Most of those never come back, so few are
// registered, but one that does come back soon is.
const (
	AsGoroutine Cost = 9  // the eighth sleep in a row registers
	AsThread    Cost = 63 // the second does

	worthRegistering Cost = 64
)

// A Sleeper can be woken, at any time, to look at its context.
type Sleeper[S any] interface {
	*S
	Interrupt()
}

// Follow comes before a sleep. It returns the channel that the sleeper must watch by itself,
// or nil if ctx never ends or will interrupt it. The sleeper must then check ctx.Err.
func Follow[S any, P Sleeper[S]](ctx context.Context, w *Watch, sleeper P, cost Cost) <-chan struct{} {
	done := ctx.Done()
	if done == nil || done == w.done {
		return nil
	}
	r := w.find(ctx, done, cost)
	if r == nil {
		return done
	}
	if w.member == nil {
		w.member = newMember(sleeper)
	}
	w.member.join(r)
	w.done = done
	return nil
}

func (w *Watch) find(ctx context.Context, done <-chan struct{}, cost Cost) *registration {
	// A member is dear for a sleeper that is soon dropped. And one in a testing/synctest
	// bubble must select, if the context is from outside.
	if w.earned = min(w.earned+cost, worthRegistering); w.earned == worthRegistering {
		if r, ok := registrations.Load(done); ok {
			return r.(*registration)
		}
	}
	if done != w.missed {
		w.missed, w.refused, cost = done, false, 1
	}
	if w.refused {
		return nil
	}
	if w.cost += cost; w.cost < worthRegistering {
		return nil
	}
	r := register(ctx)
	w.cost, w.refused = 0, r == nil
	return r
}

// register returns nil for a context that it would take a goroutine to watch.
func register(ctx context.Context) *registration {
	r, parent := &registration{done: ctx.Done()}, &standardOnly{Context: ctx}
	owned := &struct{ *registration }{r} // only the context reaches this
	context.AfterFunc(parent, func() { owned.fire() })
	if parent.refused {
		return nil
	}
	parent.Context = context.Background() // its values may be one request's
	registrations.Store(r.done, r)
	runtime.AddCleanup(owned, (*registration).forget, r)
	return r
}

// standardOnly refuses a context with a Done channel of its own, the only kind
// for which package context calls the method below. Watching one takes a
// goroutine, which would outlive the wait and keep the context's values alive.
type standardOnly struct {
	context.Context
	refused bool
}

func (c *standardOnly) AfterFunc(func()) func() bool {
	c.refused = true
	return func() bool { return true }
}

func (r *registration) forget() { registrations.CompareAndDelete(r.done, r) }

// fire follows the context's end, which any later member sees for itself.
func (r *registration) fire() {
	r.forget()
	var interrupts []func()
	r.mu.Lock()
	for m := r.members.Front(); m != nil; m = m.link.Next() {
		interrupts = append(interrupts, m.interrupt)
	}
	r.mu.Unlock()
	for _, interrupt := range interrupts {
		interrupt()
	}
}

func newMember[S any, P Sleeper[S]](sleeper P) *member {
	weakly := weak.Make((*S)(sleeper))
	m := &member{interrupt: func() {
		if s := weakly.Value(); s != nil {
			P(s).Interrupt()
		}
	}}
	runtime.AddCleanup((*S)(sleeper), (*member).leave, m)
	return m
}

func (m *member) join(r *registration) {
	m.leave()
	r.mu.Lock()
	r.members.PushBack(m, &m.link)
	m.of.Store(r)
	r.mu.Unlock()
}

func (m *member) leave() {
	if r := m.of.Load(); r != nil {
		r.mu.Lock()
		r.members.Remove(&m.link)
		r.mu.Unlock()
	}
}

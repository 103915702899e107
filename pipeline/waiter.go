package pipeline

// A port's goroutines sleep on channels, all but one. That one, the scout, sleeps on the
// lane's slot, which the leader wakes once for each release; it collects, and wakes the rest.
// When its own wait is over it names an heir. So a lone caller is woken in one hop, and a
// Client needs no goroutine of its own.
//
// Whenever the port's lock is free, there is a scout if anyone is asleep or blocked.

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A waiter is one goroutine's wait. From when it is entered until it is done, the port's
// lock guards it.
type waiter struct {
	done     atomic.Bool
	scouting atomic.Bool   // never set after done
	wake     chan struct{} // a stale value is harmless
	reply    []byte
	err      error

	list       *waiterList
	link       waitq.Link[waiter]
	number     uint64 // of its request, once that is admitted
	note       uint32
	watched    <-chan struct{} // Done of the context that will interrupt it, if any
	own, ahead footprint       // ahead is of a goroutine that will probably run soon after it

	// The usual call touches nothing from here on.
	flight  flight // while it is blocked
	request []byte
	port    *port
	watch   waitq.Watch[waiter]
}

// waiterLines is how many cache lines of a waiter the usual call touches.
const waiterLines = 3

// A footprint is what a caller reads as it returns, and if it calls again.
type footprint struct{ stack, context, request waitq.Address }

func (f *footprint) fetch() {
	f.stack.Fetch(waitq.StackLines)
	f.context.Fetch(2)
	f.request.Fetch(1)
}

func (p *port) newWaiter() *waiter {
	w, _ := p.waiters.Get().(*waiter)
	if w == nil {
		return &waiter{port: p, wake: make(chan struct{}, 1)}
	}
	w.done.Store(false)
	return w
}

// recycle returns the result of a waiter that is done.
func (p *port) recycle(w *waiter) (reply []byte, err error) {
	reply, err = w.reply, w.err
	w.reply, w.err, w.note = nil, nil, noNote
	p.waiters.Put(w)
	return reply, err
}

// enlist enters the caller's own waiter.
func (p *port) enlist(w *waiter) {
	p.asleep.pushBack(w)
	if p.scout == nil {
		p.scout = w
		w.scouting.Store(true)
	}
}

// appointScout picks the newest waiter, which will probably wait the longest.
func (p *port) appointScout(owed *debts) {
	heir := p.blocked.Back()
	if heir == nil {
		heir = p.asleep.Back()
	}
	p.scout = heir
	heir.scouting.Store(true)
	owed.wake(heir)
}

// finish ends a wait. From then on w is its goroutine's, unless that is the scout.
func (p *port) finish(w *waiter, err error, owed *debts) {
	w.err, w.ahead = err, footprint{}
	if next := w.link.Next(); next != nil {
		if after := next.link.Next(); after != nil { // the very next would leave the fetch too little time
			w.ahead = after.own
		}
	}
	if w == p.reaper {
		p.reaper = nil
	}
	if w.list == &p.blocked {
		p.moveLine()
		if w.request = nil; w == p.proxy {
			p.dismissProxy(err)
		}
	}
	if w.list != nil {
		if w.list.remove(w); w != p.scout {
			owed.wake(w)
		}
	}
	w.done.Store(true)
	if w == p.scout {
		owed.slots.Add(p.host, p.id.Index())
	}
}

// await returns once w is done.
func (p *port) await(ctx context.Context, w *waiter) {
	for {
		done := w.done.Load() // first, or an appointment could be missed
		if w.scouting.Load() {
			p.scoutUntilDone(ctx, w)
			return
		}
		if done {
			w.ahead.fetch()
			return
		}
		hook.At("pipeline.wait.checked")
		switch cancelled := w.watchContext(ctx); {
		case ctx.Err() != nil:
			p.collectFor(w, ctx.Err())
		case cancelled == nil:
			<-w.wake
		default:
			select {
			case <-w.wake:
			case <-cancelled:
			}
		}
	}
}

// awaitOn is await for a caller that has a slot of its own.
func (p *port) awaitOn(ctx context.Context, call park.Call, w *waiter) {
	if w.note == noNote {
		p.await(ctx, w)
		return
	}
	for !w.done.Load() {
		if cause := call.AwaitUncounted(ctx, func() bool { return p.lane.hasNews() || w.done.Load() }); !w.done.Load() {
			p.collectFor(w, cause)
		}
	}
}

// collectFor collects, and then ends w's wait with cause, if there is one and no answer outranks it.
func (p *port) collectFor(w *waiter, cause error) {
	var owed debts
	p.mu.Lock()
	p.collect(&owed)
	p.giveUp(w, cause, &owed)
	p.unlock(&owed)
}

func (p *port) giveUp(w *waiter, cause error, owed *debts) {
	switch {
	case cause == nil || w.done.Load():
	case w == p.reaper:
		p.finish(w, cause, owed)
	case w.list == &p.blocked:
		p.finish(w, errs.NeverRan(p.host.CountEnd(cause)), owed)
	default:
		p.withdraw(w.number, endingOf(p.host.CountEnd(cause)), owed)
	}
}

func (p *port) scoutUntilDone(ctx context.Context, w *waiter) {
	for over := false; !over; {
		err := p.sleepAsScout(ctx, w)
		hook.At("pipeline.scout.woken")
		var owed debts
		p.mu.Lock()
		if cause := ctx.Err(); err != nil && !errors.Is(err, cause) {
			p.collect(&owed)
			p.shut(err, &owed) // the slot has failed, and would fail any heir
		} else if cause != nil {
			p.collect(&owed)
			p.giveUp(w, cause, &owed)
		} else {
			p.collectUpTo(helping, &owed)
		}
		if over = w.done.Load(); over {
			p.scout = nil
			w.scouting.Store(false)
			p.scoutGone.Broadcast()
		}
		p.unlock(&owed)
	}
}

func (p *port) sleepAsScout(ctx context.Context, w *waiter) error {
	// A goroutine that blocks in a system call keeps its processor for a while. Let
	// those just woken have it first.
	if p.crowded.Load() {
		p.crowded.Store(false)
		runtime.Gosched()
	}
	// Scouts change too often for the slot to keep watching one's context.
	watched := ctx
	if w.watchContext(ctx) == nil {
		watched = context.Background()
	}
	return p.hold.Call(func(call park.Call) error {
		return call.AwaitUncounted(watched, func() bool { return p.lane.hasNews() || w.done.Load() || ctx.Err() != nil })
	})
}

// watchContext returns the channel that the sleeper must watch by itself, or nil
// if ctx never ends or will interrupt it.
func (w *waiter) watchContext(ctx context.Context) <-chan struct{} {
	done := ctx.Done()
	if done == nil || done == w.watched {
		return nil
	}
	if w.watched = nil; !w.watch.Note(ctx, waitq.GoroutineStreak, w, (*waiter).interrupt) {
		return done
	}
	w.watched = done
	return nil
}

// interrupt may come at any time. One that finds the waiter done comes before the check
// of the context in its next wait, and must not touch a channel whose synctest bubble has ended.
func (w *waiter) interrupt() {
	if w.done.Load() {
		return
	}
	if send(w.wake); w.scouting.Load() {
		var wakes park.Wakes
		wakes.Add(w.port.host, w.port.id.Index())
		wakes.Flush()
	}
}

func send(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// A wakeList is the goroutines to wake once the port's lock is dropped.
type wakeList struct{ table.Buffer[chan struct{}] }

var wakeLists = sync.Pool{New: func() any { return new(wakeList) }}

func (owed *debts) wake(w *waiter) {
	if owed.goroutines == nil {
		owed.goroutines = wakeLists.Get().(*wakeList)
	}
	owed.goroutines.Append(w.wake)
}

func (l *wakeList) wakeAll() {
	for i, wake := range l.Items {
		if ahead := i + waitq.FetchDistance; ahead < len(l.Items) {
			waitq.AddressOfChannel(l.Items[ahead]).Fetch(2)
		}
		send(wake)
	}
	l.Reset()
	wakeLists.Put(l)
}

// A waiterList also tells each of its waiters which list that is in.
type waiterList struct{ waitq.List[waiter] }

func (l *waiterList) pushBack(w *waiter) {
	w.list = l
	l.PushBack(w, &w.link)
}

func (l *waiterList) remove(w *waiter) {
	w.list = nil
	l.Remove(&w.link)
}

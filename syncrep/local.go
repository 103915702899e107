package syncrep

// One process's waiters at one level are listed in its own memory. Only their watcher has an entry
// in the shared waitlist, at their lowest position. So a release costs its caller one entry and one
// wake for each process, and the watcher releases the rest. A ticket has an entry of its own, and
// so has a caller that sleeps as a thread.
//
// Whenever the watcher sleeps, its entry is at or below every position in the list, and of the
// list's epoch. So whatever would end any of their waits gives that entry a verdict. The verdict
// says only that it is time to look: settle decides, from the shared state.

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
)

// handleOf returns a waiter's own handle, which knows the errors that it has listed.
func handleOf(w *park.Waiter) *queues { return w.Value.Core.(*queues) }

// A localQueue is shared by all of a process's handles. Its lock guards it.
type localQueue struct {
	park.Queue
	queues *queues
	level  Level

	list    localList
	due     table.Buffer[localItem] // scratch space for release
	epoch   uint64                  // of every waiter
	watched Position                // the position of the watcher's entry, or 0
	wanted  Position                // the highest in the list, unless that is empty
	lowered atomic.Bool             // a lower one has arrived
	fresh   bool                    // the list has been empty since the watcher last made an entry
}

type localQueues struct {
	levels [levelCount]localQueue
	closer sync.Once
}

type localKey struct {
	session park.Session
	state   *queuesState
}

var allLocalQueues primitive.Common[localKey, localQueues]

func (q *queues) startLocal() {
	fresh := new(localQueues)
	for level := range q.levels {
		l := &fresh.levels[level]
		l.queues, l.level = q, Level(level)
		l.Start(q.host, l)
	}
	q.own.claim(q.host.Session())
	if q.local = fresh; !q.shared {
		return
	}
	local := allLocalQueues.Get(localKey{q.host.Session(), q.state}, fresh)
	q.local = local
	local.closer.Do(func() { // before any handle waits, whichever made them
		q.host.OnClose(func(bool) {
			for level := range q.levels {
				local.levels[level].shut()
			}
		})
	})
}

// wait reports false if the caller must wait on a slot by itself.
func (l *localQueue) wait(ctx context.Context, q *queues, h park.Handle, epoch uint64, pos Position) (waited bool, _ error) {
	w := l.NewWaiter(ctx, h)
	l.Lock()
	if waited = l.Admit(w); waited {
		waited = l.enter(w, q, epoch, pos)
	}
	l.Unlock()
	if waited {
		hook.At("queue.local.entered")
		l.Wait(ctx, w)
	}
	return waited, l.Recycle(w)
}

// enter refuses a waiter whose epoch is over, or has not fully begun.
func (l *localQueue) enter(w *park.Waiter, q *queues, epoch uint64, pos Position) bool {
	if epoch != l.epoch {
		if l.settle(); epoch != l.epoch {
			l.Dismiss(w)
			return false
		}
	}
	if l.Len() == 0 {
		l.fresh, l.wanted = true, 0
	}
	if pos > l.wanted {
		l.showWanted(pos)
	}
	w.Value.Core = q
	l.list.insert(w, pos)
	if l.Push(w); pos < l.watched {
		l.watched = 0
		l.lowered.Store(true)
		l.InterruptWatcher()
	}
	l.showDepth()
	return true
}

func (l *localQueue) showDepth() { l.queues.own.depths[l.level].Set(uint64(l.Len())) }

func (l *localQueue) showWanted(pos Position) {
	l.wanted = pos
	l.queues.own.wanted[l.level].Set(uint64(pos))
}

var errLookAgain = errors.New("the watcher was interrupted")

// Sleep implements waitq.Source.
func (l *localQueue) Sleep(ctx context.Context, w *park.Waiter) error {
	return l.Watch(w, func(call park.Call) error {
		l.Lock()
		done := w.Done()
		request := request{epoch: l.epoch, level: l.level, watcher: true, resumes: !l.fresh}
		if !done {
			request.pos, _ = l.list.first()
			l.watched, l.fresh = request.pos, false
			l.lowered.Store(false)
		}
		l.Unlock()
		if done {
			return nil
		}
		hook.At("queue.local.watching")
		q := handleOf(w)
		pending, err := q.join(ctx, call, request)
		if pending.Word == nil {
			return err
		}
		err = call.AwaitUncounted(ctx, func() bool { return pending.Word.Load() != pending.Bits || l.lowered.Load() || w.Done() })
		if err = q.verdict(call, cmp.Or(err, errLookAgain)); errors.Is(err, errLookAgain) {
			return nil
		}
		return err
	})
}

// Collect implements waitq.Source. A position that has been reached outranks a cause.
func (l *localQueue) Collect(w *park.Waiter, cause error) {
	if w == l.Watcher() {
		l.watched = 0
	}
	if w.Done() { // and the segment may be gone
		return
	}
	if l.settle(); cause != nil && !w.Done() {
		l.list.remove(w)
		l.Finish(w, l.queues.host.CountEnd(l.queues.purposeOf(l.level, l.wanted), cause))
		l.list.tidy()
		l.showDepth()
		l.showWanted(l.list.last())
	}
}

// settle ends the waits that are over.
func (l *localQueue) settle() {
	q := l.queues
	// In this order: a position outranks a refusal, and is the old log's only if the epoch still is.
	refused, waived := q.refusal() != nil, q.state.waived.Load()
	reached := Position(q.levels[l.level].released.Load())
	hook.At("queue.local.read")
	settled, epoch := q.state.settled.Load(), q.state.epoch.Load()
	q.host.SyncRace()
	switch {
	case settled > epoch || settled < l.epoch:
		l.release(unbounded, func(*queues, Position) error { return errDamaged })
	case settled != l.epoch:
		l.release(unbounded, func(q *queues, pos Position) error { return q.outcome(l.epoch, pos) })
		l.epoch = settled
	case epoch != l.epoch: // Nobody may hear of a Reset before its move. The watcher waits for the lock.
		if q.failures != nil {
			reached = q.reachedIn(l.epoch)
		}
		l.release(reached, nil)
	case waived:
		l.release(unbounded, nil)
	default:
		if l.release(reached, nil); refused {
			l.release(unbounded, func(q *queues, _ Position) error { return q.refusal() })
		}
	}
	l.showDepth()
}

// release ends the waits up to a position, lowest first. A nil result means success.
func (l *localQueue) release(upTo Position, result func(*queues, Position) error) {
	for pos, w := l.list.first(); w != nil && pos <= upTo; pos, w = l.list.first() {
		l.list.remove(w)
		l.due.Append(localItem{pos: pos, waiter: w})
	}
	for i, item := range l.due.Items {
		var err error
		if result != nil {
			err = result(handleOf(item.waiter), item.pos)
		}
		var later *park.Waiter
		if i+2 < len(l.due.Items) {
			later = l.due.Items[i+2].waiter
		}
		l.FinishBefore(item.waiter, later, err)
	}
	l.due.Reset()
	l.list.tidy()
}

// shut runs as the set closes, while the segment is still there. Nobody enters after it.
func (l *localQueue) shut() {
	l.Lock()
	defer l.Unlock()
	if l.Len() != 0 {
		l.settle()
		l.release(unbounded, func(*queues, Position) error { return ErrClosed })
		l.showDepth()
	}
}

package segment

// Whoever learns of a departure may not have open what it has damaged, so it notifies
// others. Each attachment has a thread that listens on a futex of its own, and
// publishes a hash of its subscriptions: the things that it would repair. A notification
// wakes one attachment for each hash, so a thousand workers that run the same code cost one wake.
//
// A notification only saves time. If its sender or its receiver is stopped, the detectors
// and then the poll find the same work undone.

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
)

type listener struct {
	notifications atomic.Uint32 // its futex
	subscriptions atomic.Uint64 // a sum of hashes, and 0 unless it listens
	origin        atomic.Uint64 // the same for all attachments of one process
}

// origin stands for this process. Its PID may be another's too, in another namespace.
var origin = rand.Uint64()

// noSubscription is what a listener starts with.
const noSubscription = 1

func (s *Segment) listenerOf(p Process) *listener { return &s.head.listeners[p.Index()] }
func (s *Segment) listener() *listener            { return s.listenerOf(s.self) }

// Subscribe says that this attachment repairs something, until drop is called. Of
// attachments with the same subscriptions, a departure notifies only one.
func (s *Segment) Subscribe(name string) (drop func()) {
	if !s.hearsEvents {
		return func() {}
	}
	// Mixed, since sums of plain hashes collide for names that differ in a digit.
	subscription := rand.NewPCG(hash(name), 0).Uint64()
	s.listener().subscriptions.Add(subscription)
	return func() { s.listener().subscriptions.Add(-subscription) }
}

// listen is given the futex's value from before s could be notified.
func (s *Segment) listen(seen uint32) {
	word := &s.listener().notifications
	// Close marks the segment, and then changes the word.
	for !s.closed.Load() {
		err := futex.Wait(word, seen, futex.Shared, time.Time{})
		if err != nil && !errors.Is(err, futex.ErrValueChanged) && !errors.Is(err, futex.ErrInterrupted) {
			return
		}
		seen = word.Load()
		hook.At("watch.recover.notified")
		s.announce(false)
		s.fillVacantPosition()
	}
	if s.announced.Load() != s.head.departures() { // it may have taken a notification that another can use
		s.Notify()
	}
}

// notify reports whether it found the listener asleep. One that is stopped or busy
// will look later.
func (l *listener) notify() bool {
	l.notifications.Add(1)
	woken, _ := futex.Wake(&l.notifications, futex.All, futex.Shared) // cannot fail on a mapped word
	return woken != 0
}

// notifyIfNew spares the receivers a notification from each who sees the same departure.
func (s *Segment) notifyIfNew() {
	if last, now := s.head.notified.Load(), s.head.departures(); last != now && s.head.notified.CompareAndSwap(last, now) {
		hook.At("watch.recover.elected")
		s.Notify()
	}
}

// Notify has the objects of enough attachments repaired to cover every subscription, and every vacant
// position taken. It does not wait.
func (s *Segment) Notify() {
	served := map[uint64]bool{0: true, noSubscription: true}
	for p := range s.head.attachedFrom(s.self.Index()) { // this one first, since it is running
		if l := s.listenerOf(p); !served[l.subscriptions.Load()] && l.notify() {
			served[l.subscriptions.Load()] = true
		}
	}
	s.fillPositions(0)
}

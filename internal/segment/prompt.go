package segment

// Whoever learns of a departure may not have open what it has damaged, so it prompts
// others. Each attachment has a thread that listens on a futex of its own, and
// publishes a hash of its duties: the things that it would repair. A prompt wakes one
// attachment for each hash, so a thousand workers that run the same code cost one wake.
//
// A prompt only saves time. If its sender or its receiver is stopped, the lookouts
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
	prompts atomic.Uint32 // its futex
	duties  atomic.Uint64 // a sum of hashes, and 0 unless it listens
	origin  atomic.Uint64 // the same for all attachments of one process
}

// origin stands for this process. Its PID may be another's too, in another namespace.
var origin = rand.Uint64()

// noDuty is what a listener starts with.
const noDuty = 1

func (s *Segment) listenerOf(p Process) *listener { return &s.head.listeners[p.Index()] }
func (s *Segment) listener() *listener            { return s.listenerOf(s.self) }

// AddDuty says that this attachment repairs something, until drop is called. Of
// attachments with the same duties, a departure prompts only one.
func (s *Segment) AddDuty(name string) (drop func()) {
	if !s.hearsEvents {
		return func() {}
	}
	// Mixed, since sums of plain hashes collide for names that differ in a digit.
	duty := rand.NewPCG(hash(name), 0).Uint64()
	s.listener().duties.Add(duty)
	return func() { s.listener().duties.Add(-duty) }
}

// listen is given the futex's value from before s could be prompted.
func (s *Segment) listen(seen uint32) {
	word := &s.listener().prompts
	// Close marks the segment, and then changes the word.
	for !s.closed.Load() {
		err := futex.Wait(word, seen, futex.Shared, time.Time{})
		if err != nil && !errors.Is(err, futex.ErrValueChanged) && !errors.Is(err, futex.ErrInterrupted) {
			return
		}
		seen = word.Load()
		hook.At("watch.recover.prompted")
		s.announce(false)
		s.takeVacantSeat()
	}
	if s.announced.Load() != s.head.departures() { // it may have taken a prompt that another can use
		s.Prompt()
	}
}

// prompt reports whether it found the listener asleep. One that is stopped or busy
// will look later.
func (l *listener) prompt() bool {
	l.prompts.Add(1)
	woken, _ := futex.Wake(&l.prompts, futex.All, futex.Shared) // cannot fail on a mapped word
	return woken != 0
}

// promptIfNew spares the receivers a prompt from each who sees the same departure.
func (s *Segment) promptIfNew() {
	if last, now := s.head.prompted.Load(), s.head.departures(); last != now && s.head.prompted.CompareAndSwap(last, now) {
		hook.At("watch.recover.elected")
		s.Prompt()
	}
}

// Prompt has the objects of enough attachments repaired to cover every duty, and every vacant
// seat taken. It does not wait.
func (s *Segment) Prompt() {
	served := map[uint64]bool{0: true, noDuty: true}
	for p := range s.head.attachedFrom(s.self.Index()) { // this one first, since it is running
		if l := s.listenerOf(p); !served[l.duties.Load()] && l.prompt() {
			served[l.duties.Load()] = true
		}
	}
	s.recruit(0)
}

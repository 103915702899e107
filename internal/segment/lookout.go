package segment

// The kernel sends an inotify event when an attachment's file is closed, however
// its process ends. A user has few inotify instances, so only the attachments that
// hold one of a segment's seats, its lookouts, ask for events. Each alone is enough.
// One that leaves is replaced at once. One that is stopped, or stuck in a repair, is
// replaced after two polls, and gives its instance up when it continues.
//
// An event is only a hint. It names nobody, several may arrive as one, any closed
// descriptor sends one, and it comes just before the lock goes. So a lookout sweeps
// until the event is explained by a departure, and once more for any that it stood
// for besides.

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
)

const (
	lookouts = 4
	// lateLock is how long after an event a lookout makes its last sweep.
	lateLock = 50 * time.Millisecond
	// fewLocks can be tested in no time.
	fewLocks = 32
	// absence is how long a seat may go without a heartbeat.
	absence = 2 * period
)

// A seat's word is a Process above a count of its heartbeats.
func seatOf(p Process) uint64      { return uint64(p) << 32 }
func holderOf(seat uint64) Process { return Process(seat >> 32) }

// A lookout is an attachment's part in this.
type lookout struct {
	mu     sync.Mutex
	events *closeEvents // nil unless it has a seat
	seat   int
	done   chan struct{} // closed once events are no longer read
	heard  [lookouts]heartbeat
}

// A heartbeat is a seat's word, and when this attachment first saw it.
type heartbeat struct {
	word  uint64
	since time.Time
}

func (s *Segment) takeVacantSeat() {
	s.takeSeat(func(_ int, word uint64) bool { return !s.Alive(holderOf(word)) })
}

// keepSeats is the poll's part: a heartbeat, or a look for seats that have none.
func (s *Segment) keepSeats() {
	if s.beat() {
		return
	}
	s.takeSeat(func(seat int, word uint64) bool {
		heard := &s.lookout.heard[seat]
		if heard.word != word {
			*heard = heartbeat{word, time.Now()}
		}
		return !s.Alive(holderOf(word)) || time.Since(heard.since) > absence
	})
}

func (s *Segment) beat() (seated bool) {
	l := &s.lookout
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.events == nil {
		return false
	}
	seat := &s.head.seats[l.seat]
	if word := seat.Load(); holderOf(word) != s.self || !seat.CompareAndSwap(word, seatOf(s.self)|uint64(uint32(word+1))) {
		l.standDown()
	}
	return l.events != nil
}

func (s *Segment) takeSeat(available func(seat int, word uint64) bool) {
	l := &s.lookout
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.events != nil || !s.hearsEvents || s.closed.Load() {
		return
	}
	for i := range s.head.seats {
		// The seat first, or a crowd of starters would use up the instances.
		seat := &s.head.seats[i]
		if word := seat.Load(); !available(i, word) || !s.isNeeded() || !seat.CompareAndSwap(word, seatOf(s.self)) {
			continue
		}
		events, err := watchCloses(s.file)
		if err != nil { // another may fare better, and the poll remains
			seat.CompareAndSwap(seatOf(s.self), 0)
			return
		}
		l.events, l.seat, l.done = events, i, make(chan struct{})
		go func() {
			defer close(l.done)
			s.lookOut(events, i)
		}()
		return
	}
}

// isNeeded reports whether there is another process, and this one has no lookout
// yet: two would die together. A newcomer recruits those who were alone.
func (s *Segment) isNeeded() bool {
	for p := range s.head.attachedFrom(0) {
		if s.listenerOf(p).origin.Load() != origin {
			return !slices.Contains(s.seated(), origin)
		}
	}
	return false
}

// seated returns the origins of the lookouts.
func (s *Segment) seated() (origins []uint64) {
	for i := range s.head.seats {
		if p := holderOf(s.head.seats[i].Load()); s.Alive(p) {
			origins = append(origins, s.listenerOf(p).origin.Load())
		}
	}
	return origins
}

// standDown needs l.mu.
func (l *lookout) standDown() {
	if l.events != nil {
		l.events.close()
		<-l.done
		l.events = nil
	}
}

// stop comes after the segment is marked closed.
func (l *lookout) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.standDown()
}

// recruit prompts an attachment for each vacant seat, but not the one that has just looked.
func (s *Segment) recruit(except Process) {
	seated := s.seated()
	for p := range s.head.attachedFrom(0) {
		if len(seated) == lookouts {
			return
		}
		l := s.listenerOf(p)
		if from := l.origin.Load(); p != except && l.duties.Load() != 0 && !slices.Contains(seated, from) && l.prompt() {
			seated = append(seated, from)
		}
	}
}

func (s *Segment) lookOut(events *closeEvents, seat int) {
	var (
		seen      = s.head.departures()
		event     = true // a death just before the watch began has sent none
		lastEvent time.Time
		searching bool      // no departure has been seen since lastEvent
		due       time.Time // of the next sweep, if any
	)
	for {
		if event {
			lastEvent, searching = time.Now(), true
		}
		age, retry := time.Since(lastEvent), time.Time{}
		switch {
		case !event && !searching:
			// The last sweep is of every lock, so one lookout makes it for all that had the event.
			hook.At("watch.recover.looking")
			if !s.patrol(0, due.Add(-lateLock/2)) {
				retry = time.Now().Add(lateLock / 2)
				break
			}
			due = time.Time{}
		case !event || s.head.departures() == seen:
			hook.At("watch.recover.looking")
			// A thousand locks take milliseconds. So each lookout starts elsewhere, and
			// once any has found what the event was for, all leave the rest for later.
			locks := 0
			if s.sweepFrom(seat*MaxProcesses/lookouts, func() bool {
				locks++
				return !event || locks%fewLocks != 0 || s.head.departures() == seen
			}) {
				due = time.Time{}
			}
		}
		s.promptIfNew()
		if now := s.head.departures(); now != seen {
			seen, searching = now, false
		}
		switch {
		case !due.IsZero(): // a stream of events must not put it off
		case age >= lateLock:
			s.catchUp()
		case searching:
			due = lastEvent.Add(min(max(4*age, time.Millisecond), lateLock))
		default:
			due = lastEvent.Add(lateLock)
		}
		err := events.wait(cmp.Or(retry, due))
		if event = err == nil; !event && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// catchUp has this attachment stand in for one that was prompted, and may be stopped.
func (s *Segment) catchUp() {
	if s.announced.Load() != s.head.departures() {
		s.listener().prompt()
	}
}

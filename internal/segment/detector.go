package segment

// The kernel sends an inotify event when an attachment's file is closed, however
// its process ends. A user has few inotify instances, so only the attachments that
// hold one of a segment's four positions ask for events. These are its failure detectors,
// and each alone is enough. One that leaves is replaced at once. One that is stopped, or
// stuck in a repair, is replaced after two polls, and gives its instance up when it continues.
//
// An event is only a hint. It names nobody, several may arrive as one, any closed
// descriptor sends one, and it comes just before the lock goes. So a detector scans
// the locks until a departure explains the event. One detector then scans them all once
// more, for any other death that the event stood for.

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
	maxDetectors = 4
	// lateLock is how long after an event a detector makes its last scan.
	lateLock = 50 * time.Millisecond
	// fewLocks can be tested in no time.
	fewLocks = 32
	// heartbeatTimeout is how long a position may go without a heartbeat.
	heartbeatTimeout = 2 * period
)

// A position's word is a Process above a count of its heartbeats.
func positionWord(p Process) uint64    { return uint64(p) << 32 }
func holderOf(position uint64) Process { return Process(position >> 32) }

// A detector is an attachment's part in this.
type detector struct {
	mu       sync.Mutex
	events   *closeEvents // nil unless it has a position
	position int
	done     chan struct{} // closed once events are no longer read
	heard    [maxDetectors]heartbeat
}

// A heartbeat is a position's word, and when this attachment first saw it.
type heartbeat struct {
	word  uint64
	since time.Time
}

func (s *Segment) fillVacantPosition() {
	s.takePosition(func(_ int, word uint64) bool { return !s.Alive(holderOf(word)) })
}

// maintainPositions is the poll's part: a heartbeat, or a look for positions that have none.
func (s *Segment) maintainPositions() {
	if s.sendHeartbeat() {
		return
	}
	s.takePosition(func(position int, word uint64) bool {
		heard := &s.detector.heard[position]
		if heard.word != word {
			*heard = heartbeat{word, time.Now()}
		}
		return !s.Alive(holderOf(word)) || time.Since(heard.since) > heartbeatTimeout
	})
}

func (s *Segment) sendHeartbeat() (isDetector bool) {
	l := &s.detector
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.events == nil {
		return false
	}
	position := &s.head.positions[l.position]
	if word := position.Load(); holderOf(word) != s.self || !position.CompareAndSwap(word, positionWord(s.self)|uint64(uint32(word+1))) {
		l.resign()
	}
	return l.events != nil
}

func (s *Segment) takePosition(available func(position int, word uint64) bool) {
	l := &s.detector
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.events != nil || !s.hearsEvents || s.closed.Load() {
		return
	}
	for i := range s.head.positions {
		// The position first, or a crowd of starters would use up the instances.
		position := &s.head.positions[i]
		if word := position.Load(); !available(i, word) || !s.isNeeded() || !position.CompareAndSwap(word, positionWord(s.self)) {
			continue
		}
		events, err := watchCloses(s.file)
		if err != nil { // another may fare better, and the poll remains
			position.CompareAndSwap(positionWord(s.self), 0)
			return
		}
		l.events, l.position, l.done = events, i, make(chan struct{})
		go func() {
			defer close(l.done)
			s.detect(events, i)
		}()
		return
	}
}

// isNeeded reports whether there is another process, and this one has no detector
// yet: two would die together. A newcomer notifies those who were alone.
func (s *Segment) isNeeded() bool {
	for p := range s.head.attachedFrom(0) {
		if s.listenerOf(p).origin.Load() != origin {
			return !slices.Contains(s.detectorOrigins(), origin)
		}
	}
	return false
}

// detectorOrigins returns the origins of the detectors.
func (s *Segment) detectorOrigins() (origins []uint64) {
	for i := range s.head.positions {
		if p := holderOf(s.head.positions[i].Load()); s.Alive(p) {
			origins = append(origins, s.listenerOf(p).origin.Load())
		}
	}
	return origins
}

// resign needs l.mu.
func (l *detector) resign() {
	if l.events != nil {
		l.events.close()
		<-l.done
		l.events = nil
	}
}

// stop comes after the segment is marked closed.
func (l *detector) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resign()
}

// fillPositions notifies an attachment for each vacant position, but not the one that has just looked.
func (s *Segment) fillPositions(except Process) {
	holders := s.detectorOrigins()
	for p := range s.head.attachedFrom(0) {
		if len(holders) == maxDetectors {
			return
		}
		l := s.listenerOf(p)
		if from := l.origin.Load(); p != except && l.subscriptions.Load() != 0 && !slices.Contains(holders, from) && l.notify() {
			holders = append(holders, from)
		}
	}
}

func (s *Segment) detect(events *closeEvents, position int) {
	var (
		seen      = s.head.departures()
		event     = true // a death just before the watch began has sent none
		lastEvent time.Time
		searching bool      // no departure has been seen since lastEvent
		due       time.Time // of the next scan, if any
	)
	for {
		if event {
			lastEvent, searching = time.Now(), true
		}
		age, retry := time.Since(lastEvent), time.Time{}
		switch {
		case !event && !searching:
			// The last scan is of every lock, so one detector makes it for all that had the event.
			hook.At("watch.recover.looking")
			last := due
			if age >= lateLock { // no scan will follow, so this one must serve the latest event
				last = lastEvent.Add(lateLock)
			}
			if !s.scanIfDue(0, last.Add(-lateLock/2)) {
				retry = time.Now().Add(lateLock / 2)
				break
			}
			due = time.Time{}
		case !event || s.head.departures() == seen:
			hook.At("watch.recover.looking")
			// A thousand locks take milliseconds. So each detector starts elsewhere, and
			// once any has found what the event was for, all leave the rest for later.
			locks := 0
			if s.scanFrom(position*MaxProcesses/maxDetectors, func() bool {
				locks++
				return !event || locks%fewLocks != 0 || s.head.departures() == seen
			}) {
				due = time.Time{}
			}
		}
		s.notifyIfNew()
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

// catchUp has this attachment stand in for one that was notified, and may be stopped.
func (s *Segment) catchUp() {
	if s.announced.Load() != s.head.departures() {
		s.listener().notify()
	}
}

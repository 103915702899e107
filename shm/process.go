package shm

import "github.com/wakeup/wakeup/internal/segment"

// MaxProcesses is how many attachments a segment can have at once.
const MaxProcesses = segment.MaxProcesses

// A Process names one attachment to a segment. It can be stored in a region,
// and is not reused until its index has been taken two million more times.
// The zero Process is never alive.
type Process uint32

// Index returns a number below [MaxProcesses] that no other live attachment has.
func (p Process) Index() int { return segment.Process(p).Index() }

// A Peer is a live attachment.
type Peer struct {
	Process Process
	PID     int // as the process itself sees it; for messages only
}

// Self names this attachment.
func (s *Segment) Self() Process { return Process(s.inside().Self()) }

// Alive reports whether p is attached and not known to have died. It is one
// atomic load. A death becomes known within milliseconds as a rule, and at the
// latest within a second, at the next attaching or at the next [Segment.Recover].
func (s *Segment) Alive(p Process) bool { return s.inside().Alive(segment.Process(p)) }

// Peers lists the live attachments, this one included.
func (s *Segment) Peers() (peers []Peer) {
	for _, p := range s.inside().Peers() {
		peers = append(peers, Peer{Process(p.Process), p.PID})
	}
	return peers
}

// Departures counts the attachments that have ended since the segment was
// created, and how many of those died without calling Close.
func (s *Segment) Departures() (all, deaths uint64) { return s.inside().Departures() }

// OnDeparture arranges for f to run, in this process, after any attachment's end,
// until stop is called: within milliseconds as a rule, and always within a second. One
// run may stand for several departures; f finds out who is gone with [Segment.Alive].
// It must not block, or call Recover or Close.
func (s *Segment) OnDeparture(f func()) (stop func()) { return s.inside().OnDeparture(f) }

// Recover looks for dead processes now, and returns once this attachment has
// repaired what they left in all that it has open. It notifies its peers to repair the
// rest, and does not wait for them. All that happens by itself too: within
// milliseconds where inotify can be had, and otherwise within a second. A peer that is
// stopped in a repair adds 200 ms, and each further one twice as much.
func (s *Segment) Recover() { s.inside().Recover() }

package segment

// What a segment says of itself, for those who only read it. Only the look for
// stopped processes acts on any of this, so damage here can at worst mislead a report or put that off.

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/internal/kind"
)

// A label is a Label. All who write one write the same bytes, and then raise
// written, so a death here leaves it to the region's next opener.
type label struct {
	written atomic.Uint32
	labelText
}

type labelText struct {
	typeName [1 + MaxType]byte
	name     [1 + MaxName]byte
	set      uint64 // the key of its directory entry
	limits   kind.Limits
}

// How much of a label is written.
const (
	nameWritten = 1 + iota
	allWritten
)

// labelOf has none to keep for the second half of an upgraded segment's directory.
func (h *header) labelOf(index int) *label {
	if index >= len(h.labels) {
		return new(label)
	}
	return &h.labels[index]
}

func (l *label) write(text Label) {
	switch written := l.written.Load(); {
	case written >= allWritten:
	case text.Kind.Family != kind.Bytes:
		putText(l.name[:], text.Name)
		putText(l.typeName[:], text.Kind.Type)
		if l.limits = text.Kind.Limits; text.Set != "" {
			l.set = hash(text.Set)
		}
		l.written.Store(allWritten)
	case written == 0:
		putText(l.name[:], text.Name)
		l.written.CompareAndSwap(0, nameWritten)
	}
}

// putText stores a length, and as much of text as fits.
func putText(field []byte, text string) { field[0] = byte(copy(field[1:], text)) }

func getText(field []byte) string { return string(field[1:][:min(int(field[0]), len(field)-1)]) }

// A selfReport is what an attachment says of itself.
type selfReport struct {
	polled    atomic.Int64 // when it last did, in Unix nanoseconds; negated while it repairs, which may take any time
	namespace uint64
	name      [16]byte
	// A semaphore has no room to say who waits. These do, for a few at a time: the
	// index of its region above a count, or 0.
	semaphores [8]atomic.Uint32
}

const (
	countBits = 21
	maxCount  = 1<<countBits - 1
	_         = uint32(math.MaxUint32 - ((2*maxRegions-1)<<countBits | maxCount)) // every index fits
)

func (s *Segment) selfReport() *selfReport { return &s.head.selfReports[s.self.Index()] }

func (p *selfReport) begin() {
	self := ownIdentity()
	p.polled.Store(0)
	p.namespace = self.Namespace
	putText(p.name[:], self.Name)
	for i := range p.semaphores {
		p.semaphores[i].Store(0)
	}
}

// overdue returns by how much a poll is late, and whether it may be: a repair hides that.
func (p *selfReport) overdue() (by time.Duration, late bool) {
	polled := p.polled.Load()
	if polled > 0 {
		by = max(time.Since(time.Unix(0, polled))-period, 0)
	}
	return by, by != 0 || polled <= 0
}

func (p *selfReport) lastPolled() int64 {
	polled := p.polled.Load()
	return max(polled, -polled)
}

// notePoll leaves out a testing/synctest bubble's clock.
func (s *Segment) notePoll(repairing bool) {
	if !s.hearsEvents {
		return
	}
	now := time.Now().UnixNano()
	if repairing {
		now = -now
	}
	s.selfReport().polled.Store(now)
}

// ShowWaiters returns what publishes the number of this process's waiters on a
// semaphore. Its calls must not overlap.
func (s *Segment) ShowWaiters(name string) func(waiters int) {
	region, _ := s.lastRegion(name, descriptor.isCurrent)
	var shown *atomic.Uint32
	return func(waiters int) {
		entries, word := &s.selfReport().semaphores, uint32(region.index<<countBits|min(waiters, maxCount))
		switch {
		case shown != nil && waiters == 0:
			shown.Store(0)
			shown = nil
		case shown != nil:
			shown.Store(word)
		}
		for i := 0; shown == nil && waiters != 0 && i < len(entries); i++ {
			if entries[i].CompareAndSwap(0, word) {
				shown = &entries[i]
			}
		}
	}
}

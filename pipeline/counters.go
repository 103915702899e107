package pipeline

// What clients and leaders record for those who read figures. No protocol acts on any of it.

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
)

// laneFigures has a cache line to itself, which no leader reads. The conn's lock guards the counters.
type laneFigures struct {
	spaceWaits, timeouts, cancellations, failures observe.Counter

	blocked, ready observe.Counter // callers that wait for room, and completions that wait for Reap
	full           observe.FirstSeen
	_              [table.CacheLine - 56]byte
}

func (p *conn) showLoad() {
	p.lane.figures.blocked.Set(uint64(p.blockedLen))
	p.lane.figures.ready.Set(uint64(len(p.ready.completions.Items)))
}

// countEnd counts a request that its caller gives up, and returns cause.
func (p *conn) countEnd(cause error) error {
	if errors.Is(cause, context.DeadlineExceeded) {
		p.lane.figures.timeouts.Count()
	} else if errors.Is(cause, context.Canceled) {
		p.lane.figures.cancellations.Count()
	}
	return p.host.CountEnd(observe.ForNews, cause)
}

// countFailure leaves out a request that was given up, and counted then.
func (p *conn) countFailure(f *flight) {
	if f.awaited() {
		p.lane.figures.failures.Count()
	}
}

func (l *Leader) addOpen(b *batch) {
	b.began = observe.BeginSample()
	if l.core.state.sizes.Record(uint64(b.len)); b.capped {
		l.core.state.capped.Add(1)
	}
	if l.open.PushBack(b, &b.link); l.open.Front() == b {
		l.noteOldestOpen()
	}
}

func (l *Leader) removeOpen(b *batch) {
	wasOldest := l.open.Front() == b
	if l.open.Remove(&b.link); wasOldest {
		l.noteOldestOpen()
	}
}

func (l *Leader) noteOldestOpen() {
	state, key := l.core.state, uint64(observe.NoKey)
	if !l.open.Empty() {
		state.fronts++
		key = state.fronts
	}
	state.oldestOpen.Store(key)
}

// failureOfAll returns the error of a batch in which no request has succeeded. It calls the user's Error method.
func (b *batch) failureOfAll(released error) *primitive.ErrorRecord {
	if released == nil && (b.lastFailure == nil || len(b.answers.Items) < b.len ||
		slices.ContainsFunc(b.answers.Items, func(a answer) bool { return a.verdict != failed })) {
		return nil
	}
	return new(primitive.KnownErrors{}.Encode(cmp.Or(released, b.lastFailure)))
}

// noteOutcome needs the lock.
func (l *Leader) noteOutcome(b *batch, failure *primitive.ErrorRecord, fromRelease bool) {
	if log := &l.core.state.failures; failure == nil {
		log.NoteSuccess()
	} else {
		log.NoteFailure(b.len, failure, fromRelease)
	}
}

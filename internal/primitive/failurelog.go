package primitive

import (
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/internal/observe"
)

const (
	// failingRun is how many items must fail in a row, each by itself, before that looks like an outage.
	failingRun = 10
	// failingFor is how long after its last failure a leader counts as failing.
	failingFor = time.Minute
)

// A FailureLog tells readers of figures that a leader's batches fail, and why. One leader at
// a time writes it, and it can live in a segment.
type FailureLog struct {
	batches, inARow observe.Counter
	at              atomic.Int64 // in Unix nanoseconds, or 0
	latest          ErrorRecord
}

// NoteSuccess is for a batch in which any item has succeeded.
func (l *FailureLog) NoteSuccess() { l.inARow.Set(0) }

// NoteFailure is for one in which none has. An error for the whole batch is the leader's
// failure, where an item's own may be the item's.
func (l *FailureLog) NoteFailure(items int, why *ErrorRecord, whole bool) {
	if whole {
		l.batches.Count()
	}
	if l.inARow.Set(l.inARow.Load() + uint64(items)); whole || l.inARow.Load() >= failingRun {
		l.latest = *why
		l.at.Store(time.Now().UnixNano())
	}
}

// Figures may read an error that is being written, which can only make one reading wrong.
//
//go:norace
func (l *FailureLog) Figures() *observe.Failures {
	f := &observe.Failures{Batches: l.batches.Load()}
	if age, latest := time.Since(time.Unix(0, l.at.Load())), l.latest; age >= 0 && age < failingFor {
		f.Recent = &observe.Failure{Text: KnownErrors{}.Decode(&latest).Error(), Age: age}
	}
	return f
}

package syncrep

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
)

// holdings is what one process has open in a Watermark.
type holdings struct {
	mu       hook.Mutex  // taken after the watermark's lock, and never held across a sleep
	enrolled atomic.Bool // the process has its bound; false again once its set closes
	open     tally

	enrolling chan struct{} // full while a goroutine enrols the process; nil in ordinary memory
}

// awaitTurn fills enrolling. As with the lock, ctx counts only if it must wait.
func (h *holdings) awaitTurn(ctx context.Context) error {
	select {
	case h.enrolling <- struct{}{}:
		return nil
	default:
	}
	select {
	case h.enrolling <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// evict stops Begin and Done from writing to a bound that a peer is about to take for abandoned.
func (h *holdings) evict() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.enrolled.Store(false)
	h.open = tally{}
}

type holdingsKey struct {
	session park.Session
	bound   *bound
}

// allHoldings lets the handles that share a bound share what lies behind it. A set
// keeps its first handle on a name, and so the holdings, until it closes.
var allHoldings primitive.Common[holdingsKey, holdings]

func holdingsOf(session park.Session, b *bound) *holdings {
	return allHoldings.Get(holdingsKey{session, b}, &holdings{enrolling: make(chan struct{}, 1)})
}

// A tally counts how often each position is open. It is a sorted array, since most
// positions arrive in order. Those that reach zero stay until they are the majority.
type tally struct {
	counts table.Buffer[count]
	first  int // the lowest that is not zero
	live   int // how many are not
}

type count struct {
	pos   Position
	times int
}

func (t *tally) lowest() (pos Position, some bool) {
	if t.live == 0 {
		return 0, false
	}
	return t.counts.Items[t.first].pos, true
}

// find returns where pos is, or where it belongs.
func (t *tally) find(pos Position) (at int, found bool) {
	counts := t.counts.Items
	if t.live == 0 || pos > counts[len(counts)-1].pos {
		return len(counts), false
	}
	// Where there are no gaps, the position says where to look.
	if back := uint64(counts[len(counts)-1].pos - pos); back < uint64(len(counts)-t.first) {
		if at = len(counts) - 1 - int(back); counts[at].pos == pos {
			return at, true
		}
	}
	at, found = slices.BinarySearchFunc(counts[t.first:], pos, func(c count, pos Position) int { return cmp.Compare(c.pos, pos) })
	return t.first + at, found
}

func (t *tally) add(pos Position) {
	at, found := t.find(pos)
	if !found {
		t.counts.Extend()
		counts := t.counts.Items
		copy(counts[at+1:], counts[at:])
		counts[at] = count{pos: pos}
	}
	c := &t.counts.Items[at]
	if c.times++; c.times == 1 {
		t.live++
	}
}

// remove reports whether pos was open.
func (t *tally) remove(pos Position) bool {
	at, found := t.find(pos)
	counts := t.counts.Items
	if !found || counts[at].times == 0 {
		return false
	}
	if counts[at].times--; counts[at].times != 0 {
		return true
	}
	const slack = 32
	switch t.live--; {
	case t.live == 0:
		t.counts.Reset()
		t.first = 0
	case len(counts) > 2*t.live+slack:
		t.compact()
	default:
		for counts[t.first].times == 0 {
			t.first++
		}
	}
	return true
}

func (t *tally) compact() {
	t.counts.Items, t.first = slices.DeleteFunc(t.counts.Items, func(c count) bool { return c.times == 0 }), 0
	t.counts.Shrink()
}

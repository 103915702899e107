package syncrep

import (
	"cmp"
	"slices"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A localList orders one process's waiters as a waitlist does: those that arrive in order go on the
// end of an array, and the rest in a heap. It keeps its keys to itself, since every waiter that it
// read would be a cache miss. So one that leaves from the middle stays as a stale item, until
// it comes first or those are the majority.
type localList struct {
	sorted, heap table.Buffer[localItem]
	start        int // of the items in sorted
	live         int
	arrivals     uint64
}

type localItem struct {
	pos     Position
	arrival uint64
	turn    uint64 // the waiter's, until it leaves
	waiter  *park.Waiter
}

func (a localItem) before(b localItem) bool {
	return a.pos < b.pos || a.pos == b.pos && a.arrival < b.arrival
}

func (a localItem) stale() bool { return a.waiter.Value.Turns.Load() != a.turn }

func (l *localList) insert(w *park.Waiter, pos Position) {
	l.arrivals++
	l.live++
	item := localItem{pos, l.arrivals, w.Value.Turns.Load(), w}
	if n := len(l.sorted.Items); n == l.start || l.sorted.Items[n-1].pos <= pos {
		l.sorted.Append(item)
		return
	}
	l.heap.Append(item)
	heap, i := l.heap.Items, len(l.heap.Items)-1
	for ; i > 0 && item.before(heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = item
}

func (l *localList) remove(w *park.Waiter) {
	w.Value.Turns.Count()
	if l.live--; l.live == 0 {
		l.sorted.Reset()
		l.heap.Reset()
		l.start = 0
	}
}

// first returns the lowest waiter, or nil.
func (l *localList) first() (Position, *park.Waiter) {
	for l.live != 0 {
		sorted, heap := l.sorted.Items[l.start:], l.heap.Items
		if len(heap) != 0 && (len(sorted) == 0 || heap[0].before(sorted[0])) {
			if !heap[0].stale() {
				return heap[0].pos, heap[0].waiter
			}
			l.popHeap()
			continue
		}
		if !sorted[0].stale() {
			return sorted[0].pos, sorted[0].waiter
		}
		if l.start++; len(sorted) > waitq.FetchDistance {
			waitq.AddressOf(sorted[waitq.FetchDistance].waiter).Fetch(3)
		}
	}
	return 0, nil
}

// last returns the highest position, or 0. It is only for a figure, so it looks at few items, and may give a lower one.
func (l *localList) last() (highest Position) {
	const few = 16
	highest, _ = l.first()
	for _, items := range [...][]localItem{l.sorted.Items[l.start:], l.heap.Items} {
		for _, item := range items[max(len(items)-few, 0):] {
			if item.pos > highest && !item.stale() {
				highest = item.pos
			}
		}
	}
	return highest
}

func (l *localList) popHeap() {
	last := len(l.heap.Items) - 1
	item, heap, i := l.heap.Items[last], l.heap.Items[:last], 0
	l.heap.Items[last], l.heap.Items = localItem{}, heap
	for child := 1; child < last; child = 2*i + 1 {
		if child+1 < last && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(item) {
			break
		}
		heap[i], i = heap[child], child
	}
	if last != 0 {
		heap[i] = item
	}
}

// tidy drops the stale items if they are the majority. A sorted array is also a heap.
func (l *localList) tidy() {
	const slack = 32
	if len(l.sorted.Items)+len(l.heap.Items) <= 2*l.live+slack {
		return
	}
	l.sorted.Items = slices.Delete(l.sorted.Items, 0, l.start)
	if l.start = 0; len(l.sorted.Items)+len(l.heap.Items) > l.live+l.live/2 {
		l.sorted.Items = slices.DeleteFunc(l.sorted.Items, localItem.stale)
		l.heap.Items = slices.DeleteFunc(l.heap.Items, localItem.stale)
		slices.SortFunc(l.heap.Items, func(a, b localItem) int {
			return cmp.Or(cmp.Compare(a.pos, b.pos), cmp.Compare(a.arrival, b.arrival))
		})
	}
	l.sorted.Shrink()
	l.heap.Shrink()
}

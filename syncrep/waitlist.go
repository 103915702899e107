package syncrep

// A waitlist orders one level's waiters by position, and equal positions by
// arrival. Most arrive in order and go on the end of a list, in constant time.
// The rest go in a heap. (PostgreSQL walks the list from its end instead, which
// is quadratic when thousands arrive out of order.)
//
// All of it is guarded by the queue lock, and can be rebuilt from the entries.
// A link read from shared memory is checked in entry(); a bad one marks the
// queues damaged and yields a dummy, so that callers need no error paths.

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/table"
)

// A link is a slot index plus one. Zero is none.
type link uint32

// Where an entry is: nowhere, in the list, or at heap[place-inHeap].
const (
	unlinked = iota
	inList
	inHeap
)

type entry struct {
	status atomic.Uint64 // see waitStatus; the one field that its waiter may use without the lock

	position   Position
	arrival    uint64
	prev, next link
	place      uint32
	level      uint32
}

func (e *entry) before(other *entry) bool {
	return e.position < other.position || e.position == other.position && e.arrival < other.arrival
}

type waitlistState struct {
	released   atomic.Uint64 // falls only in a Reset; waiters read it without the lock
	caughtUp   atomic.Uint64 // nobody waits for this or less; never above released; written under the lock
	stalled    observe.FirstSeen
	_          [40]byte
	head, tail link
	heapLen    uint32
	arrivals   uint64
	spells     uint64 // times that it has ceased to be empty
}

type waitlist struct {
	*waitlistState
	queues *queues
	heap   table.List[link]
}

func (w *waitlist) reached(pos Position) bool { return Position(w.released.Load()) >= pos }

func (w *waitlist) raise(pos Position) { raise(&w.released, pos) }

// raise takes effect once. If it looked again, it could undo a Reset that followed it.
func raise(word *atomic.Uint64, pos Position) {
	for old := word.Load(); old < uint64(pos); old = word.Load() {
		if word.CompareAndSwap(old, uint64(pos)) {
			hook.At("queue.raise.swapped")
			return
		}
	}
}

func (w *waitlist) insert(l link) {
	q := w.queues
	e := q.entry(l)
	if w.tail != 0 && e.before(q.entry(w.tail)) {
		w.heapLen++
		w.sift(w.heapLen-1, l)
		return
	}
	e.prev, e.next, e.place = w.tail, 0, inList
	if w.tail == 0 {
		w.head = l
	} else {
		q.entry(w.tail).next = l
	}
	w.tail = l
}

// first returns the lowest waiter.
func (w *waitlist) first() (link, *entry) {
	q, l := w.queues, w.head
	if w.heapLen != 0 {
		if top := w.heap.First(1)[0]; l == 0 || q.entry(top).before(q.entry(l)) {
			l = top
		}
	} else if l == 0 {
		return 0, nil
	}
	return l, q.entry(l)
}

func (w *waitlist) remove(e *entry) {
	q, place := w.queues, e.place
	e.place = unlinked
	switch place {
	case inList:
		if e.prev == 0 {
			w.head = e.next
		} else {
			q.entry(e.prev).next = e.next
		}
		if e.next == 0 {
			w.tail = e.prev
		} else {
			q.entry(e.next).prev = e.prev
		}
	default:
		heap := w.heap.First(w.heapLen)
		if place == unlinked || int(place-inHeap) >= len(heap) {
			q.damaged = true
			return
		}
		last := uint32(len(heap) - 1)
		if w.heapLen = last; place-inHeap != last {
			w.sift(place-inHeap, heap[last])
		} else if last == 0 {
			w.heap.Discard()
		}
	}
}

// sift puts l in the heap, starting from a hole.
func (w *waitlist) sift(hole uint32, l link) {
	q, heap, i := w.queues, w.heap.First(w.heapLen), int(hole)
	if i >= len(heap) {
		q.damaged = true
		return
	}
	e := q.entry(l)
	fill := func(with link) {
		heap[i] = with
		q.entry(with).place = inHeap + uint32(i)
	}
	for i > 0 && e.before(q.entry(heap[(i-1)/2])) {
		fill(heap[(i-1)/2])
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(heap) && !q.damaged; child = 2*i + 1 {
		if child+1 < len(heap) && q.entry(heap[child+1]).before(q.entry(heap[child])) {
			child++
		}
		if !q.entry(heap[child]).before(e) {
			break
		}
		fill(heap[child])
		i = child
	}
	fill(l)
}

func (q *queues) entry(l link) *entry {
	e := q.entries.Find(uint32(l - 1))
	if e == nil {
		q.damaged = true
		return &q.dummy
	}
	return e
}

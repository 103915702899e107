package procarray

import (
	"math"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/table"
)

// A waitlist finds the waiters for an ID, in constant time however many wait for others. It is a hash
// table whose chains hold each ID's first waiter, and that one is in a ring with the ID's other waiters.
//
// The exclusive lock guards it. A death can leave it half changed, and a repair then builds it again.
// Every walk is bounded by the number of slots, since damage can make a cycle.
type waitlist struct {
	state   *waitlistState // on a line that the lock's holder has anyway
	waiters *table.Table[waiter]
	buckets list[link]
	most    uint32 // of buckets
}

type waitlistState struct{ ids, buckets uint32 }

// A link is a slot's index plus one. Zero is none.
type link uint32

// A listing is a waiter's place in the waitlist.
type listing struct {
	chain      link // the next ID's first waiter, if this is a first
	prev, next link
	id         ID // 0 if it is not listed
}

func (w *waitlist) place(l *table.Layout, waiters *table.Table[waiter]) {
	w.buckets.place(l, 1)
	if w.waiters, w.most = waiters, math.MaxUint32; !l.Grows() {
		w.most = l.Slots()
	}
}

func (w *waitlist) at(l link) *listing { return &w.waiters.At(uint32(l - 1)).listing }

func (w *waitlist) isEmpty() bool { return w.state.ids == 0 }

func (w *waitlist) clear() {
	*w.state = waitlistState{}
	w.buckets.discard()
}

func (w *waitlist) bucket(id ID) *link {
	buckets := w.buckets.first(w.state.buckets)
	if len(buckets) == 0 {
		return new(link) // only damage leaves an ID with no bucket
	}
	const goldenRatio = 0x9e3779b97f4a7c15 // spreads IDs at any stride
	return &buckets[(uint64(id)*goldenRatio>>32)*uint64(len(buckets))>>32]
}

// find returns the link to id's first waiter, or else the zero link that ends its chain.
func (w *waitlist) find(id ID) *link {
	l := w.bucket(id)
	for n := w.waiters.Len(); n > 0 && *l != 0 && w.at(*l).id != id; n-- {
		hook.At("procarray.wait.passed")
		l = &w.at(*l).chain
	}
	return l
}

func (w *waitlist) add(index uint32, id ID) {
	if w.state.ids >= w.state.buckets && w.state.buckets < w.most {
		w.grow()
	}
	self, first := link(index+1), w.find(id)
	if *first == 0 {
		*w.at(self), *first = listing{prev: self, next: self, id: id}, self
		hook.At("procarray.wait.chained")
		w.state.ids++
		return
	}
	last := w.at(*first).prev
	*w.at(self) = listing{prev: last, next: *first, id: id}
	w.at(last).next, w.at(*first).prev = self, self
}

// grow doubles the buckets, so that there is one for each ID.
func (w *waitlist) grow() {
	const fewest = 8
	var all link
	n := w.waiters.Len()
	for _, l := range w.buckets.first(w.state.buckets) {
		for ; l != 0 && n > 0; n-- {
			first := w.at(l)
			l, first.chain, all = first.chain, all, l
		}
	}
	w.state.buckets = min(max(2*w.state.buckets, fewest), w.most)
	clear(w.buckets.first(w.state.buckets))
	for n := w.waiters.Len(); all != 0 && n > 0; n-- {
		first := w.at(all)
		bucket := w.bucket(first.id)
		all, first.chain, *bucket = first.chain, *bucket, all
	}
}

// remove does nothing if the slot is not listed.
func (w *waitlist) remove(index uint32) {
	self := link(index + 1)
	gone := *w.at(self)
	if gone.id == 0 {
		return
	}
	switch first := w.find(gone.id); {
	case *first != self:
	case gone.next == self:
		w.unchain(first)
	default:
		w.at(gone.next).chain, *first = gone.chain, gone.next
	}
	w.at(gone.prev).next, w.at(gone.next).prev = gone.next, gone.prev
	*w.at(self) = listing{}
}

func (w *waitlist) unchain(first *link) {
	*first = w.at(*first).chain
	if w.state.ids--; w.isEmpty() {
		w.clear()
	}
}

// drain removes id's waiters, and visits each in the order of their listing.
func (w *waitlist) drain(id ID, visit func(index uint32, id ID)) {
	first := w.find(id)
	l := *first
	if l == 0 {
		return
	}
	w.unchain(first)
	for end, n := l, w.waiters.Len(); n > 0; n-- {
		next := w.at(l).next
		*w.at(l) = listing{} // before the visit, after which the slot may be idle
		visit(uint32(l-1), id)
		if l = next; l == end {
			return
		}
	}
}

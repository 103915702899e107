package park

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/table"
)

// growing is the backing of a primitive's private set. It lends as many slots as
// there are callers, and gives the memory back when they have gone.
//
// Each Slot stays on its cell, so a loan is one atomic step each way. The set's
// sync.Pool is only a hint, which may forget a slot or name one twice; Slot.calls
// is the truth.
type growing struct {
	alone
	set *Set

	mu        sync.Mutex // guards the rest, and the adding and dropping of slots
	unlent    []*Slot    // as of the last restock, highest first
	protocols []Protocol
	restocks  uint32
	trimming  bool // a trim will follow the next collection
}

// NewGrowing returns a set for one primitive in ordinary memory. It makes no
// system call, and needs no closing.
func NewGrowing() *Set {
	g := new(growing)
	g.set = newSet(g, table.InPages())
	g.set.space.Lay(nil, g.set.place)
	g.set.space.Lay(nil, g.set.slots.Place)
	return g.set
}

func (g *growing) open(_ string, _ kind.Kind, p Protocol) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.set.space.Lay(nil, p.Place)
	p.Start(Host{g.set})
	g.protocols = append(g.protocols, p)
	return nil
}

// The values of a pinned slot's calls.
const (
	retired = iota - 1
	free
	onLoan
)

func (s *Slot) tryLend() bool { return s.calls.CompareAndSwap(free, onLoan) }

func (g *growing) lend() (*Slot, error) {
	s, _ := g.set.spare.Get().(*Slot)
	if s == nil || !s.tryLend() {
		if s = g.lendUnlent(); s == nil {
			return nil, fmt.Errorf("%w: %d callers are waiting", ErrNoSlots, table.MaxSlots)
		}
	}
	if g.set.closed.Load() {
		g.takeBack(s)
		return nil, errs.ErrClosed
	}
	return s, nil
}

func (g *growing) takeBack(s *Slot) {
	s.uncount()
	g.set.spare.Put(s)
}

func (g *growing) lendUnlent() *Slot {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.unlent) != 0 || g.restock() {
		s := g.unlent[len(g.unlent)-1]
		g.unlent = g.unlent[:len(g.unlent)-1]
		if s.tryLend() {
			return s
		}
	}
	return nil
}

// restock gathers the slots that are not on loan, and adds new ones until they
// are an eighth of the set. That pays for the scan, and bounds the set by its
// peak use. It reports whether it has any.
func (g *growing) restock() bool {
	set, slots := g.set, 0
	g.restocks++
	for _, entry := range set.slots.All() {
		if s := entry.Load(); s != nil {
			if slots++; s.calls.Load() == free {
				g.unlent = append(g.unlent, s)
			}
		}
	}
	for index := uint32(0); len(g.unlent) <= slots/8 && index < table.MaxSlots; index++ {
		if set.slots.Find(index) == nil {
			set.space.Cover(index)
			g.trimAfterCollection()
		}
		if entry := set.slots.At(index); entry.Load() == nil {
			s := set.newSlot(Goroutine)
			s.borrowed, s.pinned = true, true
			c := set.cells.At(index)
			c.takeOver(0, set.self)
			// A late waker may still have the trimmed Slot that was here. With the same
			// generation it would disarm this one, and send on the other's channel.
			c.word.Store(uint64(2*g.restocks) << generationShift)
			s.occupy(index, entry)
			g.unlent = append(g.unlent, s)
		}
	}
	slices.Reverse(g.unlent)
	return len(g.unlent) != 0
}

// trimAfterCollection paces trimming as a sync.Pool is paced, so it costs a call
// nothing, and a crowd that comes straight back finds its slots.
func (g *growing) trimAfterCollection() {
	if g.trimming {
		return
	}
	g.trimming = true
	garbage := new(*byte) // with a pointer, it shares no allocation with anything live
	runtime.AddCleanup(garbage, func(backing weak.Pointer[growing]) {
		if g := backing.Value(); g != nil {
			g.trim()
		}
	}, weak.Make(g))
}

// trim runs outside any synctest bubble, so it must touch no channel.
func (g *growing) trim() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.trimming, g.unlent = false, nil
	if !g.set.space.Trim(g.retire) {
		g.trimAfterCollection()
	}
}

// retire takes a page's slots out of use for good, if they are all idle.
func (g *growing) retire(first uint32) bool {
	taken := make([]*Slot, 0, table.PageSlots)
	for index := first; index < first+table.PageSlots; index++ {
		s := g.set.slots.At(index).Load()
		if s == nil {
			continue
		}
		// Take it first: only a borrower can make an idle slot busy.
		if s.calls.CompareAndSwap(free, retired) {
			taken = append(taken, s)
			if !slices.ContainsFunc(g.protocols, func(p Protocol) bool { return !p.Idle(index) }) {
				continue
			}
		}
		for _, s := range taken {
			s.calls.Store(free)
		}
		return false
	}
	return true
}

func (g *growing) acquire(Style) (*Slot, error) {
	return nil, fmt.Errorf("wakeup: owning a slot of a private set: %w", errors.ErrUnsupported)
}

func (g *growing) release(*Slot) {}
func (g *growing) close([]*Slot) {}

package park

import (
	"fmt"
	"sync"
)

// A pool lends slots to callers that bring none.
//
// A fixed set claims a cell for each loan, so that no process hoards them, and
// reuses only the Slot. A growing set keeps each Slot on its cell for good.
// There the sync.Pool is a hint, which may forget a slot or name one twice;
// Slot.onLoan is the truth.
type pool struct {
	hints sync.Pool
	mu    sync.Mutex // guards spare and the growth of the set
	spare []*Slot
}

func (set *Set) lend() (*Slot, error) {
	s, _ := set.pool.hints.Get().(*Slot)
	if set.capacity == 0 {
		if s != nil && s.onLoan.CompareAndSwap(false, true) {
			return s, nil
		}
		return set.lendSpare()
	}
	if s == nil {
		s = set.newSlot(Auto)
		s.lent = true
		return s, s.claim(set.nextIndex())
	}
	return s, s.claim(s.Index())
}

func (set *Set) takeBack(s *Slot) {
	if set.capacity == 0 {
		s.onLoan.Store(false)
	} else {
		s.unclaim(s.ID())
		s.exit()
	}
	set.pool.hints.Put(s)
}

func (set *Set) lendSpare() (*Slot, error) {
	p := &set.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		for len(p.spare) > 0 {
			s := p.spare[len(p.spare)-1]
			p.spare = p.spare[:len(p.spare)-1]
			if s.onLoan.CompareAndSwap(false, true) {
				return s, nil
			}
		}
		if set.restock(); len(p.spare) == 0 {
			return nil, fmt.Errorf("%w: %d callers are waiting", ErrNoSlots, MaxSlots)
		}
	}
}

// restock gathers the idle slots, and adds new ones until an eighth of the set
// is spare. That pays for the scan and bounds the set by its peak use.
func (set *Set) restock() {
	p, extent := &set.pool, set.Extent()
	for i := range extent {
		if s := set.slots.At(i).Load(); !s.onLoan.Load() {
			p.spare = append(p.spare, s)
		}
	}
	for i := extent; len(p.spare) <= int(extent/8) && i < MaxSlots; i++ {
		s := set.newSlot(Goroutine)
		s.lent = true
		set.cells.At(i).owner.Store(uint32(set.self))
		s.occupy(i)
		set.header.extent.Store(i + 1)
		p.spare = append(p.spare, s)
	}
}

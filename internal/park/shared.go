package park

import (
	"errors"
	"fmt"
	"hash/fnv"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/tenant"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

// shared is the home of a set in a segment.
type shared struct {
	fixed
	seg     *shm.Segment
	name    string
	head    *regionHead
	repairs repairs

	pumpOnce sync.Once
	pump     sync.WaitGroup
}

// threadsPerSet is the pump's thread and that of a lone Auto slot.
const threadsPerSet = 2

func newShared(slots int) *shared {
	h := new(shared)
	h.init(h, table.InSegment(slots), slots)
	return h
}

func (h *shared) place(l *table.Layout) {
	h.fixed.place(l)
	h.set.doorbells.place(l, h.capacity)
}

// SetSize returns the segment space that OpenShared needs.
func SetSize(slots int) int { return Size(slots, newShared(slots).place) }

// OpenShared returns the set called name in seg. If backend is nil it makes its own.
func OpenShared(seg *shm.Segment, name string, slots int, backend *wake.Backend) (*Set, error) {
	if err := checkSlots(slots); err != nil {
		return nil, err
	}
	h := newShared(slots)
	h.seg, h.name = seg, name
	h.set.self, h.set.scope = seg.Self(), futex.Shared
	var err error
	if h.head, err = h.carve(name, "set", h.place); err != nil {
		return nil, err
	}
	if err := h.start(backend); err != nil {
		return nil, err
	}
	if err := h.attach(); err != nil {
		h.closeBackend()
		return nil, err
	}
	// The segment may have closed the set since attach.
	h.keepRepaired(h.ownRepair())
	if h.set.closed.Load() {
		return nil, errs.ErrClosed
	}
	return h.set, nil
}

func (h *shared) attach() error {
	if err := reserveThreads(threadsPerSet); err != nil {
		return err
	}
	if tenant.Of(h.seg).Add(h.name, h) != tenant.Tenant(h) {
		releaseThreads(threadsPerSet)
		return fmt.Errorf("%w: this attachment has the set open", ErrBusy)
	}
	h.doorbell().owner.Store(uint32(h.set.self))
	return nil
}

func (h *shared) Interrupt() { h.set.Interrupt() }
func (h *shared) Close()     { h.set.Close() }

func (h *shared) close(mine []*Slot) {
	running := h.stopRepairs()
	// Only now may tickets and members be taken for abandoned.
	h.releaseAll(mine)
	for _, r := range running {
		r.run()
	}
	h.stopPump()
	h.set.setTiming(false)
	h.doorbell().owner.Store(0)
	releaseThreads(threadsPerSet)
	h.closeBackend()
	tenant.Of(h.seg).Remove(h.name)
}

// A regionHead comes before the state of a set or a protocol.
type regionHead struct {
	shape    atomic.Uint64 // what its first opener took it for
	repaired atomic.Uint64 // the departures and retries that have been repaired
	retries  atomic.Uint64 // repairs that a Close may have cut short
}

// Size returns the segment space that place needs on a set with that many slots.
func Size(slots int, place func(*table.Layout)) int {
	size, _ := table.Size(slots, place) // opening reports the error
	return table.CacheLine + size
}

// carve runs place over the region called name, which it creates if need be.
func (h *shared) carve(name, kind string, place func(*table.Layout)) (*regionHead, error) {
	size, err := table.Size(int(h.capacity), place)
	if err != nil {
		return nil, err
	}
	region, err := h.seg.Region(tenant.Of(h.seg).RegionFor(name), table.CacheLine+size)
	if err != nil {
		return nil, err
	}
	var head *regionHead
	h.set.space.Lay(region, func(l *table.Layout) {
		head = table.Place[regionHead](l)
		place(l)
	})
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q %q %d", kind, h.name, h.capacity)
	shape := hash.Sum64() | 1
	if !head.shape.CompareAndSwap(0, shape) && head.shape.Load() != shape {
		return nil, fmt.Errorf("%w: %q is not a %s on the %d slots of set %q", errs.ErrMismatch, name, kind, h.capacity, h.name)
	}
	return head, nil
}

func (h *shared) open(name, kind string, p Protocol) error {
	head, err := h.carve(name, kind, p.Place)
	if err != nil {
		return err
	}
	p.Start(Host{h.set})
	h.keepRepaired(repair{name, head, p.Repair})
	return nil
}

func (h *shared) ownRepair() repair { return repair{h.name, h.head, h.repairSlots} }

func (h *shared) lend() (*Slot, error) {
	s, err := h.fixed.lend()
	if err != nil && errors.Is(err, ErrNoSlots) {
		h.repairThoseDue(h.ownRepair()) // a departure may be known, and its slots not yet marked
		return h.fixed.lend()
	}
	return s, err
}

func (h *shared) acquire(style Style) (*Slot, error) {
	s, err := h.fixed.acquire(style)
	if errors.Is(err, ErrNoSlots) {
		h.seg.Recover() // the caller may replace a process whose death nobody has noticed
		return h.fixed.acquire(style)
	}
	return s, err
}

func (h *shared) alive(p shm.Process) bool { return h.seg.Alive(p) }

func (h *shared) closing() bool { return tenant.Of(h.seg).Closing() }

func (h *shared) prepareSleep(style Style) word {
	// A process's only waiter would need the pump's thread anyway, and is woken
	// sooner without a second hop.
	if style == Auto && h.held.Load() == 1 {
		return asThread
	}
	h.startPump()
	return asGoroutine
}

func (h *shared) figures() observe.Figures {
	_, deaths := h.seg.Departures()
	return observe.Figures{
		Waits:  h.set.waitFigures(),
		Kernel: h.set.kernelFigures(func(i int) shm.Process { return shm.Process(h.set.doorbells.all[i].owner.Load()) }),
		Peers:  &observe.Peers{Attached: len(h.seg.Peers()), Deaths: deaths},
	}
}

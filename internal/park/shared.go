package park

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/wake"
)

// shared is the backing of a set in a segment.
type shared struct {
	fixed
	seg     *segment.Segment
	head    *regionHead
	repairs repairs

	background background
	ownRepair  *repair
	users      users

	dispatcherOnce sync.Once
	dispatcher     sync.WaitGroup
}

const (
	// fewSlots is how many a process can have for its Auto slots to sleep as threads.
	fewSlots = 4
	// threadsPerSet is theirs and the dispatcher's.
	threadsPerSet = fewSlots + 1
)

func newShared(slots int) *shared {
	h := new(shared)
	h.init(h, table.InSegment(slots), slots)
	return h
}

func (h *shared) place(l *table.Layout) {
	h.fixed.place(l)
	h.set.doorbells.place(l, h.capacity)
	h.users.place(l)
}

// SetSize returns the segment space that OpenShared needs.
func SetSize(slots int) int { return Size(slots, newShared(slots).place) }

// OpenShared returns the set called name in seg. If backend is nil it makes its own.
func OpenShared(seg *segment.Segment, name string, slots int, backend *wake.Backend) (*Set, error) {
	if err := checkSlots(slots); err != nil {
		return nil, err
	}
	h := newShared(slots)
	h.seg, h.set.name = seg, name
	h.background.ctx, h.set.cancelRepairs = context.WithCancel(context.Background())
	h.set.self, h.set.scope = seg.Self(), futex.Shared
	var err error
	if h.head, err = h.carve(name, setKind, h.place); err != nil {
		return nil, h.explain(err)
	}
	h.head.slots.Store(h.capacity)
	h.ownRepair = &repair{name: name, head: h.head, level: full, run: h.repairSlots, idle: h.markFree}
	h.ownRepair.Runs, h.ownRepair.Poll, h.emptied = &h.set.cells.Runs, h.expireGrant, h.pruneRun
	h.set.steps = &h.set.ownCounters().usage.steps
	if err := h.start(backend); err != nil {
		return nil, err
	}
	if err := h.attach(); err != nil {
		h.closeBackend()
		return nil, err
	}
	// The segment may have closed the set since attach.
	h.keepRepaired(h.ownRepair)
	if h.set.closed.Load() {
		return nil, errs.ErrClosed
	}
	return h.set, nil
}

// explain turns a mismatch of bytes into one of slots.
func (h *shared) explain(err error) error {
	region := h.seg.ExistingRegion(h.set.name)
	if !errors.Is(err, errs.ErrMismatch) || !table.Fits[regionHead](region, 1) {
		return err
	}
	slots := table.Overlay[regionHead](region).slots.Load()
	if slots == h.capacity || SetSize(int(slots)) != len(region) {
		return err
	}
	remedy := "give the same number, or stop every attached process and start with shm.Config.Fresh"
	for _, peer := range h.seg.Peers() {
		if peer.Process != h.set.self {
			remedy = fmt.Sprintf("process %d is attached; %s", peer.PID, remedy)
			break
		}
	}
	return fmt.Errorf("%w: the set has %d slots, not %d; %s", errs.ErrMismatch, slots, h.capacity, remedy)
}

func (h *shared) attach() error {
	if err := waitq.ReserveThreads(threadsPerSet); err != nil {
		return err
	}
	if h.seg.AddObject(h.set.name, h) != segment.Object(h) {
		waitq.ReleaseThreads(threadsPerSet)
		return fmt.Errorf("%w: this attachment has the set open", ErrBusy)
	}
	h.takeRow() // only now: of two that race to open the set, one could reset the other's usage
	const serials = 1<<32/segment.MaxProcesses - 1
	h.set.session = Session((h.users.sessions.Add(1)%serials+1)*segment.MaxProcesses + uint32(h.set.self.Index()))
	h.doorbell().session.Store(uint64(h.set.session)<<32 | uint64(h.set.self))
	return nil
}

func (h *shared) Interrupt() { h.set.Interrupt() }
func (h *shared) Close()     { h.set.Close() }

func (h *shared) close(mine []*Slot) {
	running := h.stopRepairs()
	// Only now may tickets and members be taken for abandoned.
	abandoned := slices.ContainsFunc(mine, func(s *Slot) bool { return s.uses != 0 })
	Host{h.set}.Step(func() {
		h.releaseAll(mine)
		hook.At("set.close.released")
		for _, r := range running {
			if abandoned && r.head != h.head { // the slots themselves are in good order
				r.run()
				h.pruneRegions(r)
			}
		}
		h.pruneRun(h.next.Load() / table.RunSlots)
		h.doorbell().session.Store(0)
		hook.At("set.close.ended")
		h.returnHolds(running)
	})
	h.stopDispatcher()
	h.set.closePipes()
	h.set.setTiming(false)
	waitq.ReleaseThreads(threadsPerSet)
	h.closeBackend()
	h.seg.RemoveObject(h.set.name)
}

// A regionHead comes before the state of a set or a protocol.
type regionHead struct {
	segment.Head
	slots    atomic.Uint32           // a set's, for messages
	epoch    atomic.Uint64           // rises whenever this region alone needs repair
	checked  atomic.Uint64           // the segment's departures when Abandoned was last asked
	repaired [full + 1]atomic.Uint64 // the epoch that each level was last repaired for
	leases   [full + 1]lease
}

// Size returns the segment space that place needs on a set with that many slots.
func Size(slots int, place func(*table.Layout)) int {
	size, _ := table.Size(slots, place) // opening reports the error
	return table.CacheLine + size
}

// carve runs place over the region called name, which it creates if need be.
func (h *shared) carve(name string, k kind.Kind, place func(*table.Layout)) (*regionHead, error) {
	size, err := table.Size(int(h.capacity), place)
	if err != nil {
		return nil, err
	}
	region, err := h.seg.Region(segment.Label{Name: name, Kind: k, Set: h.set.name, Slots: h.capacity}, table.CacheLine+size)
	if err != nil {
		return nil, err
	}
	return h.lay(region, place), nil
}

func (h *shared) lay(region []byte, place func(*table.Layout)) (head *regionHead) {
	h.set.space.Lay(region, func(l *table.Layout) {
		head = table.Place[regionHead](l)
		place(l)
	})
	return head
}

func (h *shared) open(name string, k kind.Kind, p Protocol) error {
	head, err := h.carve(name, k, p.Place)
	if err != nil {
		return err
	}
	hook.At("set.open.carved")
	p.Start(Host{h.set})
	if !head.Succeeded.Load() {
		old := h.seg.Predecessor(name, k.Family)
		if upgrade := p.Policy().Upgrade; upgrade != nil && len(old) > table.CacheLine {
			Host{h.set}.Step(func() { upgrade(old[table.CacheLine:], &head.Succeeded) })
		} else {
			head.Succeeded.Store(true)
		}
	}
	h.keepRepaired(repairOf(name, head, p))
	return nil
}

func (h *shared) lend() (*Slot, error) {
	s, err := h.fixed.lend()
	// A scan is a system call for each peer, too much for every caller in a long line.
	if err != nil && errors.Is(err, ErrNoSlots) && (!h.set.slotQueue.forCall || h.set.slotQueue.empty()) {
		h.freeSlotsOfTheDead()
		return h.fixed.lend()
	}
	return s, err
}

func (h *shared) acquire(style Style) (*Slot, error) {
	s, err := h.fixed.acquire(style)
	if errors.Is(err, ErrNoSlots) {
		h.freeSlotsOfTheDead()
		return h.fixed.acquire(style)
	}
	return s, err
}

// freeSlotsOfTheDead is for a caller that may replace a process whose death nobody has noticed.
// It waits for no user's function, which may be waiting for this caller.
func (h *shared) freeSlotsOfTheDead() {
	h.scanForDeaths()
	h.repairNow(h.ownRepair)
}

// markFree stands for Idle in the set's own repair. A cell leaves nothing behind, but its freer may
// have died halfway through marking it, and no repair will look again.
func (h *shared) markFree(index uint32) bool {
	h.free.Add(index)
	return true
}

func (h *shared) alive(p segment.Process) bool { return h.seg.Alive(p) }

func (h *shared) scanForDeaths() { h.seg.ScanForDeaths() }

func (h *shared) closing() bool { return h.seg.Closing() }

func (h *shared) prepareSleep(style Style, remote bool) word {
	// A few waiters gain little from sharing the dispatcher's thread, and are woken sooner
	// without that hop. But a waker in this process reaches a goroutine with no system call.
	how := asGoroutine
	if held := uint32(h.held.Load()); style == Auto && (held == 1 || remote && held <= fewSlots) {
		if held != 1 || !h.set.pipeIsOpen() {
			return asThread
		}
		how = onPipe
	}
	h.startDispatcher()
	return how
}

func (h *shared) who(p segment.Process) segment.PeerInfo { return h.seg.Who(p) }

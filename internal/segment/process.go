package segment

// Each attachment holds a lock on one byte of the file, through an open file
// description of its own. The kernel drops it only when the process's last
// thread is gone, so a free lock under a live entry is a confirmed death. A
// stopped process keeps its lock, and PID reuse and namespaces play no part.

import (
	"fmt"
	"iter"
	"os"
	"runtime"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/table"
)

// MaxProcesses is how many attachments a segment can have at once.
const MaxProcesses = table.MaxProcesses

// A Process names one attachment: a serial number above an index. It is shm.Process.
type Process uint32

// The bits above the index count up at each attach and each departure, so the
// lowest of them is set exactly while the index is in use.
const attachedBit = MaxProcesses

// Index returns a number below [MaxProcesses] that no other live attachment has.
func (p Process) Index() int { return int(p % MaxProcesses) }

func (p Process) attached() bool { return p&attachedBit != 0 }

// A Peer is a live attachment.
type Peer struct {
	Process Process
	PID     int // as the process itself sees it; for messages only
}

// Self is documented as shm.Segment.Self.
func (s *Segment) Self() Process { return s.self }

// Alive is documented as shm.Segment.Alive.
func (s *Segment) Alive(p Process) bool {
	alive := p.attached() && Process(s.head.processes[p.Index()].Load()) == p
	runtime.KeepAlive(s)
	return alive
}

// Peers is documented as shm.Segment.Peers.
func (s *Segment) Peers() []Peer {
	var peers []Peer
	for p := range s.head.attachedFrom(0) {
		peers = append(peers, Peer{p, int(s.head.pids[p.Index()].Load())})
	}
	runtime.KeepAlive(s)
	return peers
}

// IsTaken reports whether an attachment has that index.
func (s *Segment) IsTaken(index int) bool {
	defer runtime.KeepAlive(s)
	return Process(s.head.processes[index].Load()).attached()
}

// Departures is documented as shm.Segment.Departures.
func (s *Segment) Departures() (all, deaths uint64) {
	all, deaths = s.head.departures(), s.head.deaths.Load()
	runtime.KeepAlive(s)
	return all, deaths
}

// register takes the lowest vacant index or, failing that, a dead process's.
func (s *Segment) register() error {
	for _, occupied := range []bool{false, true} {
		for i := range MaxProcesses {
			entry := &s.head.processes[i]
			if Process(entry.Load()).attached() && !occupied {
				continue
			}
			locked, err := tryLockBytes(s.file, exclusive, livenessByte(i), 1)
			if err != nil {
				return fmt.Errorf("take the liveness lock: %w", err)
			}
			if !locked {
				continue
			}
			hook.At("segment.start.locked")
			last := entry.Load()
			if Process(last).attached() {
				s.head.recordDeath(Process(last))
				last += attachedBit
			}
			next := last&^(MaxProcesses-1) + attachedBit + uint64(i)
			s.self = Process(next)
			s.head.pids[i].Store(int32(os.Getpid()))
			s.selfReport().begin()
			s.listener().subscriptions.Store(0)
			s.listener().origin.Store(origin)
			entry.Store(next)
			return nil
		}
	}
	return fmt.Errorf("%w: %d processes are attached", ErrFull, MaxProcesses)
}

// withdraw ends this attachment through a mapping of its own. If that fails,
// peers will take it for a death.
func (s *Segment) withdraw() error {
	return withMapping(s.file, commonHeaderSize, func(mem []byte) error {
		table.Overlay[commonHeader](mem).vacate(s.self)
		return nil
	})
}

// attachedFrom yields every attachment, starting at an index and going round.
func (h *commonHeader) attachedFrom(first int) iter.Seq[Process] {
	return func(yield func(Process) bool) {
		for n := range MaxProcesses {
			i := (first + n) % MaxProcesses
			if p := Process(h.processes[i].Load()); p.attached() && p.Index() == i && !yield(p) {
				return
			}
		}
	}
}

// scanFrom records the death of every process whose lock is gone, and notifies those who repair.
// After each lock it asks whether to go on, and it reports whether it got to the end.
func (s *Segment) scanFrom(first int, goOn func() bool) bool {
	defer s.notifyIfNew()
	// The entry is read before the lock. If its process then closes and another
	// takes the index, recordDeath finds a different value and does nothing.
	for p := range s.head.attachedFrom(first) {
		if p.Index() != s.self.Index() && bytesAreUnlocked(s.file, livenessByte(p.Index()), 1) {
			s.head.recordDeath(p)
		}
		if !goOn() {
			return false
		}
	}
	return true
}

func (s *Segment) scan() { s.scanFrom(0, func() bool { return true }) }

// ScanForDeaths looks for deaths. It does not wait, so a repair may call it.
func (s *Segment) ScanForDeaths() { s.scan() }

// DeathEpoch rises at least once for each death, before that is seen as a departure.
func (s *Segment) DeathEpoch() uint64 { return s.head.deathEpoch.Load() }

func (h *header) recordDeath(p Process) {
	if Process(h.processes[p.Index()].Load()) != p {
		return
	}
	h.deathEpoch.Add(1)
	death := h.describeDeath(p) // first, since the index can then be taken
	if h.vacate(p) {
		h.keepDeath(h.deaths.Add(1), death)
	}
}

// vacate ends p, and reports whether this call was the one to do it.
func (h *commonHeader) vacate(p Process) bool {
	entry := &h.processes[p.Index()]
	last := entry.Load()
	if Process(last) != p || !entry.CompareAndSwap(last, last+attachedBit) {
		return false
	}
	hook.At("process.vacate.ended")
	return true
}

// departures adds up the entries. A counter of its own would take a second
// step, and a poller stopped before that step would hide a death from all.
func (h *commonHeader) departures() (n uint64) {
	for i := range h.processes {
		n += h.processes[i].Load() / (2 * attachedBit)
	}
	return n
}

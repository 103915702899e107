package park

// A quiet process's only waiter sleeps at a hatch, which is several times cheaper to wake
// than a thread. It is armed as a goroutine all the same, so a waker that cannot reach the
// hatch goes by the doorbell. That waker also withdraws the hatch's address, and the
// process goes back to sleeping as a thread.

import (
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hatch"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A hatchAddress is written before its process first sleeps there.
type hatchAddress struct {
	pid, fd atomic.Uint32
	inode   atomic.Uint64 // 0 once withdrawn
}

func (a *hatchAddress) load() hatch.Address {
	return hatch.Address{Inode: a.inode.Load(), PID: a.pid.Load(), FD: a.fd.Load()}
}

// ownHatch is the sleeper's side.
type ownHatch struct {
	gauge   hatch.Gauge
	opened  sync.Once
	shut    atomic.Bool // it could not be made, or has been withdrawn
	hatch   atomic.Pointer[hatch.Hatch]
	sleeper atomic.Pointer[Slot]
	woken   func() bool // made once, as it escapes
}

// hatchIsOpen is for the set's only slot, before each sleep.
func (set *Set) hatchIsOpen() bool {
	own, address := &set.ownHatch, &set.doorbells.of(set.self).hatch
	if hook.Kernel() != nil || own.shut.Load() || !own.gauge.Quiet() {
		return false
	}
	own.opened.Do(func() {
		if h, err := hatch.New(); err == nil { // a thread serves otherwise
			address.pid.Store(h.PID)
			address.fd.Store(h.FD)
			address.inode.Store(h.Inode)
			own.woken = func() bool { return own.sleeper.Load().wokenAtHatch() }
			own.hatch.Store(h)
		}
	})
	if h := own.hatch.Load(); h == nil || address.inode.Load() != h.Inode {
		own.shut.Store(true)
		return false
	}
	return true
}

func (s *Slot) sleepAtHatch() error {
	own := &s.set.ownHatch
	if !own.sleeper.CompareAndSwap(nil, s) { // the count of slots is damaged
		if word(s.cell.word.And(^uint64(asThread)))&owed == 0 {
			<-s.wake
		}
		return nil
	}
	defer own.sleeper.Store(nil)
	// Either wakeLocally sees this, or wokenAtHatch sees what it has sent.
	s.inKernel.Store(true)
	defer s.inKernel.Store(false)
	hook.At("futex.wait.entered") // which this stands in for
	return own.hatch.Load().Sleep(own.woken)
}

func (s *Slot) wokenAtHatch() bool {
	select {
	case <-s.wake:
		return true
	default:
		return s.cell.load()&sleepBits != atHatch
	}
}

// wakeLocally ends a sleep as a goroutine, wherever that is.
func (s *Slot) wakeLocally() {
	if waitq.Send(s.wake); s.inKernel.Load() {
		if h := s.set.ownHatch.hatch.Load(); h != nil {
			h.Interrupt()
		}
	}
}

// knockers is the waker's side.
type knockers struct {
	mu        sync.RWMutex // keeps a descriptor from being closed, and reused, under a knock
	byProcess map[int]*hatch.Knocker
}

// knock reports false if the waker must use the doorbell.
func (set *Set) knock(owner segment.Process) bool {
	k, published := &set.knockers, &set.doorbells.of(owner).hatch
	address := published.load()
	k.mu.RLock()
	known := k.byProcess[owner.Index()]
	isKnown := known != nil && known.Address == address
	ok := isKnown && known.Knock() == nil
	k.mu.RUnlock()
	if isKnown || address.Inode == 0 {
		return ok
	}
	reached, err := hatch.Reach(address)
	if err != nil {
		published.inode.CompareAndSwap(address.Inode, 0)
		return false
	}
	defer set.keepKnocker(owner, reached)
	return reached.Knock() == nil
}

func (set *Set) keepKnocker(owner segment.Process, reached *hatch.Knocker) {
	k := &set.knockers
	k.mu.Lock()
	defer k.mu.Unlock()
	if !set.closed.Load() { // a batch may be flushed after Close
		if k.byProcess == nil {
			k.byProcess = map[int]*hatch.Knocker{}
		}
		k.byProcess[owner.Index()], reached = reached, k.byProcess[owner.Index()]
	}
	if reached != nil {
		_ = reached.Close() // nothing is lost if closing a pipe fails
	}
}

// closeHatches comes after the set is marked closed, and its calls have returned.
func (set *Set) closeHatches() {
	if h := set.ownHatch.hatch.Load(); h != nil {
		_ = h.Close()
	}
	k := &set.knockers
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, knocker := range k.byProcess {
		_ = knocker.Close()
	}
	k.byProcess = nil
}

package park

// A quiet process's only waiter sleeps on a pipe, which is several times cheaper to wake
// than a thread. It is armed as a goroutine all the same, so a waker that cannot reach the
// pipe goes by the doorbell. That waker also withdraws the pipe's address, and the
// process goes back to sleeping as a thread.

import (
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/internal/wakepipe"
)

// A pipeAddress is written before its process first sleeps there.
type pipeAddress struct {
	pid, fd atomic.Uint32
	inode   atomic.Uint64 // 0 once withdrawn
}

func (a *pipeAddress) load() wakepipe.Address {
	return wakepipe.Address{Inode: a.inode.Load(), PID: a.pid.Load(), FD: a.fd.Load()}
}

// ownPipe is the sleeper's side.
type ownPipe struct {
	gauge   wakepipe.Gauge
	opened  sync.Once
	shut    atomic.Bool // it could not be made, or has been withdrawn
	pipe    atomic.Pointer[wakepipe.Pipe]
	sleeper atomic.Pointer[Slot]
	woken   func() bool // made once, as it escapes
}

// pipeIsOpen is for the set's only slot, before each sleep.
func (set *Set) pipeIsOpen() bool {
	own, address := &set.ownPipe, &set.doorbells.of(set.self).pipe
	if hook.Kernel() != nil || own.shut.Load() || !own.gauge.Quiet() {
		return false
	}
	own.opened.Do(func() {
		if h, err := wakepipe.New(); err == nil { // a thread serves otherwise
			address.pid.Store(h.PID)
			address.fd.Store(h.FD)
			address.inode.Store(h.Inode)
			own.woken = func() bool { return own.sleeper.Load().wokenOnPipe() }
			own.pipe.Store(h)
		}
	})
	if h := own.pipe.Load(); h == nil || address.inode.Load() != h.Inode {
		own.shut.Store(true)
		return false
	}
	return true
}

func (s *Slot) sleepOnPipe() error {
	own := &s.set.ownPipe
	if !own.sleeper.CompareAndSwap(nil, s) { // the count of slots is damaged
		if word(s.cell.word.And(^uint64(asThread)))&owed == 0 {
			<-s.wake
		}
		return nil
	}
	defer own.sleeper.Store(nil)
	// Either wakeLocally sees this, or wokenOnPipe sees what it has sent.
	s.inKernel.Store(true)
	defer s.inKernel.Store(false)
	hook.At("futex.wait.entered") // which this stands in for
	return own.pipe.Load().Sleep(own.woken)
}

func (s *Slot) wokenOnPipe() bool {
	select {
	case <-s.wake:
		return true
	default:
		return s.cell.load()&sleepBits != onPipe
	}
}

// wakeLocally ends a sleep as a goroutine, wherever that is.
func (s *Slot) wakeLocally() {
	if waitq.Send(s.wake); s.inKernel.Load() {
		if h := s.set.ownPipe.pipe.Load(); h != nil {
			h.Interrupt()
		}
	}
}

// pipeWriters is the waker's side.
type pipeWriters struct {
	mu        sync.RWMutex // keeps a descriptor from being closed, and reused, under a write
	byProcess map[int]*wakepipe.Writer
}

// wakePipe reports false if the waker must use the doorbell.
func (set *Set) wakePipe(owner segment.Process) bool {
	k, published := &set.pipeWriters, &set.doorbells.of(owner).pipe
	address := published.load()
	k.mu.RLock()
	known := k.byProcess[owner.Index()]
	isKnown := known != nil && known.Address == address
	ok := isKnown && known.Wake() == nil
	k.mu.RUnlock()
	if isKnown || address.Inode == 0 {
		return ok
	}
	reached, err := wakepipe.Reach(address)
	if err != nil {
		published.inode.CompareAndSwap(address.Inode, 0)
		return false
	}
	defer set.keepWriter(owner, reached)
	return reached.Wake() == nil
}

func (set *Set) keepWriter(owner segment.Process, reached *wakepipe.Writer) {
	k := &set.pipeWriters
	k.mu.Lock()
	defer k.mu.Unlock()
	if !set.closed.Load() { // a batch may be flushed after Close
		if k.byProcess == nil {
			k.byProcess = map[int]*wakepipe.Writer{}
		}
		k.byProcess[owner.Index()], reached = reached, k.byProcess[owner.Index()]
	}
	if reached != nil {
		_ = reached.Close() // nothing is lost if closing a pipe fails
	}
}

// closePipes comes after the set is marked closed, and its calls have returned.
func (set *Set) closePipes() {
	if h := set.ownPipe.pipe.Load(); h != nil {
		_ = h.Close()
	}
	k := &set.pipeWriters
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, writer := range k.byProcess {
		_ = writer.Close()
	}
	k.byProcess = nil
}

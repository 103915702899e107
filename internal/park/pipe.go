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
	"github.com/wakeup/wakeup/internal/stall"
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
	return own.pipe.Load().Sleep(own.woken, s.set.stallLimit())
}

// fewProcesses can all renew the short limit at no cost that shows.
const fewProcesses = 128

// stallLimit counts on each attachment's taking the lowest index that is free.
func (set *Set) stallLimit() *stall.Limit {
	if h, ok := set.backing.(*shared); ok && (set.self.Index() >= fewProcesses || h.seg.IsTaken(fewProcesses)) {
		return stall.Long
	}
	return stall.Short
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

// pipeWriters is the waker's side: a Writer for each process, by its index, from the first that is needed.
type pipeWriters struct {
	made      sync.Once
	byProcess []atomic.Pointer[wakepipe.Writer]
}

func (set *Set) writers() []atomic.Pointer[wakepipe.Writer] {
	k := &set.pipeWriters
	k.made.Do(func() { k.byProcess = make([]atomic.Pointer[wakepipe.Writer], len(set.doorbells.all)) })
	return k.byProcess
}

// reachPipe returns a Writer for the caller to release, or nil if that must use the doorbell.
func (set *Set) reachPipe(owner segment.Process) *wakepipe.Writer {
	kept, published := &set.writers()[owner.Index()], &set.doorbells.of(owner).pipe
	address := published.load()
	if known := kept.Load(); known != nil && known.Address == address && known.Acquire() {
		return known
	}
	reached, err := wakepipe.Reach(address)
	if err != nil {
		published.inode.CompareAndSwap(address.Inode, 0)
		return nil
	}
	reached.Acquire()
	replaceWriter(kept, reached)
	// A batch may be flushed after Close. Either that finds the Writer, or this finds the set closed.
	if set.closed.Load() {
		replaceWriter(kept, nil)
	}
	return reached
}

func replaceWriter(kept *atomic.Pointer[wakepipe.Writer], next *wakepipe.Writer) {
	if last := kept.Swap(next); last != nil {
		last.Release()
	}
}

// closePipes comes after the set is marked closed, and its calls have returned.
func (set *Set) closePipes() {
	if h := set.ownPipe.pipe.Load(); h != nil {
		_ = h.Close()
	}
	for i := range set.writers() {
		replaceWriter(&set.writers()[i], nil)
	}
}

package uring

// The uses of unsafe here lay Go types over the two mappings that the kernel
// shares with us. They are sound because the kernel supplies the offsets and
// sizes, the types hold no pointers, and Ring drops its queues before they are
// unmapped. A word's address stays valid as an integer because push forces the
// word to the heap and Submit keeps it alive.

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	iouring "github.com/iceber/iouring-go/syscall"
	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
)

const (
	opFutexWake     = 52
	opUnknown       = 255
	flagSkipSuccess = 1 << 6 // IOSQE_CQE_SKIP_SUCCESS

	futex2Size32  = 0x02
	futex2Private = 0x80
	futex2Invalid = -1
)

// submission is struct io_uring_sqe as IORING_OP_FUTEX_WAKE reads it.
type submission struct {
	opcode     uint8
	flags      uint8
	_          uint16
	futexFlags int32  // fd
	count      uint64 // addr2
	word       uint64 // addr
	_          uint64
	index      uint64 // user_data
	_          uint64
	mask       uint64 // addr3
	_          uint64
}

// completion is struct io_uring_cqe.
type completion struct {
	index  uint64 // user_data
	result int32
	_      uint32
}

// queues is the kernel's side of a ring. Heads and tails count up and wrap; the
// lengths of sq and cq are powers of two.
type queues struct {
	fd             int
	rings, entries []byte // the mappings

	sq             []submission
	sqHead, sqTail *atomic.Uint32
	cq             []completion
	cqHead, cqTail *atomic.Uint32

	escaped *atomic.Uint32 // see push
}

func openQueues(entries int) (*queues, error) {
	if f := hook.ActiveRingFaults(); f != nil && f.Setup != nil {
		if err := f.Setup(entries); err != nil {
			return nil, err
		}
	}
	// SUBMIT_ALL carries on past a bad entry. The flags that bind a ring to one
	// thread are left out, because goroutines migrate.
	p := iouring.IOURingParams{
		Flags:     iouring.IORING_SETUP_SUBMIT_ALL | iouring.IORING_SETUP_CQSIZE,
		CQEntries: uint32(entries),
	}
	fd, err := iouring.IOURingSetup(uint(entries), &p)
	if errors.Is(err, unix.EINVAL) { // too old even for these flags
		return nil, fmt.Errorf("%w (%w)", ErrNoFutexWake, err)
	}
	if err != nil {
		return nil, err
	}
	q := &queues{fd: fd}
	if err := q.mmap(&p); err != nil {
		return nil, errors.Join(os.NewSyscallError("mmap", err), q.close())
	}
	return q, nil
}

// mmap relies on one mapping holding both rings, as it does on every kernel that
// knows SUBMIT_ALL.
func (q *queues) mmap(p *iouring.IOURingParams) (err error) {
	const prot, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	ringBytes := max(p.SQOffset.Array+p.SQEntries*4, p.CQOffset.Cqes+p.CQEntries*uint32(unsafe.Sizeof(completion{})))
	if q.rings, err = unix.Mmap(q.fd, int64(iouring.IORING_OFF_SQ_RING), int(ringBytes), prot, flags); err != nil {
		return err
	}
	entryBytes := p.SQEntries * uint32(unsafe.Sizeof(submission{}))
	if q.entries, err = unix.Mmap(q.fd, int64(iouring.IORING_OFF_SQES), int(entryBytes), prot, flags); err != nil {
		return err
	}
	q.sq = unsafe.Slice(at[submission](q.entries, 0), p.SQEntries)
	q.sqHead, q.sqTail = at[atomic.Uint32](q.rings, p.SQOffset.Head), at[atomic.Uint32](q.rings, p.SQOffset.Tail)
	q.cq = unsafe.Slice(at[completion](q.rings, p.CQOffset.Cqes), p.CQEntries)
	q.cqHead, q.cqTail = at[atomic.Uint32](q.rings, p.CQOffset.Head), at[atomic.Uint32](q.rings, p.CQOffset.Tail)

	// Entries are used in order, so the kernel's indirection is the identity.
	order := unsafe.Slice(at[uint32](q.rings, p.SQOffset.Array), p.SQEntries)
	for i := range order {
		order[i] = uint32(i)
	}
	return nil
}

func at[T any](mapping []byte, offset uint32) *T { return (*T)(unsafe.Pointer(&mapping[offset])) }

func (q *queues) size() int { return len(q.sq) }

func (q *queues) queued() int { return int(q.sqTail.Load() - q.sqHead.Load()) }

// push queues wakes, numbering them from first. The queue must be empty, and
// wakes must be at least one and no more than it holds.
func (q *queues) push(wakes []Wake, first int) {
	// This store makes the compiler put callers' words on the heap. A word on a
	// stack could move between here and the enter.
	q.escaped = wakes[0].Word
	q.escaped = nil

	opcode := uint8(opFutexWake)
	if f := hook.ActiveRingFaults(); f != nil && f.UnknownOpcode {
		opcode = opUnknown
	}
	tail := q.sqTail.Load()
	for i, w := range wakes {
		q.sq[tail&uint32(len(q.sq)-1)] = submission{
			opcode:     opcode,
			flags:      flagSkipSuccess,
			futexFlags: futexFlags(w.Scope),
			count:      uint64(min(max(w.N, 0), futex.All)),
			word:       uint64(uintptr(unsafe.Pointer(w.Word))),
			index:      uint64(first + i),
			mask:       futex.AnyBits,
		}
		tail++
	}
	q.sqTail.Store(tail)
}

func futexFlags(scope futex.Scope) int32 {
	switch scope {
	case futex.Private:
		return futex2Size32 | futex2Private
	case futex.Shared:
		return futex2Size32
	}
	return futex2Invalid // the kernel fails this entry alone
}

// withdraw takes back what is queued. That is safe because the kernel reads the
// queue only during an enter.
func (q *queues) withdraw() { q.sqTail.Store(q.sqHead.Load()) }

func (q *queues) enter(n int) error {
	_, err := iouring.IOURingEnter(q.fd, uint32(n), 0, 0, nil)
	return err
}

// reap empties the completion queue into failed.
func (q *queues) reap(failed []Failure) []Failure {
	head, tail := q.cqHead.Load(), q.cqTail.Load()
	if head == tail {
		return failed
	}
	for ; head != tail; head++ {
		c := q.cq[head&uint32(len(q.cq)-1)]
		if errno := unix.Errno(-c.result); errno == unix.EFAULT {
			failed = append(failed, Failure{int(c.index), futex.ErrFault})
		} else if c.result < 0 {
			failed = append(failed, Failure{int(c.index), errno})
		}
	}
	q.cqHead.Store(head)
	return failed
}

func (q *queues) close() error {
	var err error
	for _, mapping := range [][]byte{q.entries, q.rings} {
		if mapping != nil {
			err = errors.Join(err, os.NewSyscallError("munmap", unix.Munmap(mapping)))
		}
	}
	return errors.Join(err, os.NewSyscallError("close", unix.Close(q.fd)))
}

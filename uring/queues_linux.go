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
	opWrite         = 23
	opFutexWake     = 52
	opUnknown       = 255
	flagSkipSuccess = 1 << 6 // IOSQE_CQE_SKIP_SUCCESS
	noOffset        = 1<<64 - 1

	futex2Size32  = 0x02
	futex2Private = 0x80
	futex2Invalid = -1
)

// submission is struct io_uring_sqe. The comments say what IORING_OP_FUTEX_WAKE makes of each field.
type submission struct {
	opcode uint8
	flags  uint8
	_      uint16
	fd     int32  // futex2 flags
	offset uint64 // the most waiters to wake
	addr   uint64 // the word
	length uint32
	_      uint32
	index  uint64 // user_data
	_      uint64
	addr3  uint64 // the mask
	_      uint64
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

// push queues wakes and then writes to pipes, numbering them from first. The queue must be
// empty, and they must be no more than it holds.
func (q *queues) push(wakes []Wake, pipes []int, first int) {
	opcode := uint8(opFutexWake)
	if f := hook.ActiveRingFaults(); f != nil && f.UnknownOpcode {
		opcode = opUnknown
	}
	tail := q.sqTail.Load()
	add := func(s submission) {
		s.index = uint64(first)
		q.sq[tail&uint32(len(q.sq)-1)] = s
		first, tail = first+1, tail+1
	}
	for _, w := range wakes {
		// This store makes the compiler put callers' words on the heap. A word on a
		// stack could move between here and the enter.
		q.escaped = w.Word
		add(submission{
			opcode: opcode,
			flags:  flagSkipSuccess,
			fd:     futexFlags(w.Scope),
			offset: uint64(min(max(w.N, 0), futex.All)),
			addr:   uint64(uintptr(unsafe.Pointer(w.Word))),
			addr3:  futex.AnyBits,
		})
	}
	q.escaped = nil
	for _, fd := range pipes {
		if fd != int(int32(fd)) {
			fd = -1 // the kernel fails this entry alone
		}
		add(submission{opcode: opWrite, fd: int32(fd), offset: noOffset, addr: uint64(uintptr(unsafe.Pointer(&zeroByte))), length: 1})
	}
	q.sqTail.Store(tail)
}

// zeroByte is what every write sends. One that the kernel has put off may outlive its ring.
var zeroByte byte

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

// reap empties the completion queue. The error is nil for a success.
func (q *queues) reap(completed func(index int, err error)) {
	head, tail := q.cqHead.Load(), q.cqTail.Load()
	if head == tail {
		return
	}
	for ; head != tail; head++ {
		switch c := q.cq[head&uint32(len(q.cq)-1)]; {
		case c.result >= 0:
			completed(int(c.index), nil)
		case unix.Errno(-c.result) == unix.EFAULT:
			completed(int(c.index), futex.ErrFault)
		default:
			completed(int(c.index), unix.Errno(-c.result))
		}
	}
	q.cqHead.Store(head)
}

// trialPipe returns the two ends of a pipe that does not block.
func trialPipe() (ends [2]int, closeBoth func(), err error) {
	err = os.NewSyscallError("pipe2", unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC))
	return ends, func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) }, err // nothing is lost with it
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

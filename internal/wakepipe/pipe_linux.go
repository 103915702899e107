package wakepipe

// unsafe is sound here: each pointer becomes an integer inside the system call's
// argument list. The calls are raw because they never block, and an ordinary one
// would wake the monitor.

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/stall"
)

// A Pipe has one sleeper at a time.
type Pipe struct {
	Address
	file   *os.File
	conn   syscall.RawConn
	check  func(fd uintptr) bool // made once, as it escapes
	woken  func() bool
	checks uint
	sink   [256]byte
}

// New returns a Pipe, which the caller must close.
func New() (*Pipe, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	defer unix.Close(ends[0])
	defer unix.Close(ends[1])
	// The default of 16 pages counts against a limit that all the user's pipes share.
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, 1)
	inode := pipeAt(ownLink(ends[0]))
	if inode == 0 {
		return nil, errNoPipe
	}
	fd, err := reopen(ends[0])
	if err != nil {
		return nil, err
	}
	if !everyWriteIsHeard(fd) {
		return nil, errors.Join(errors.New("wake pipe: the kernel merges writes"), unix.Close(fd))
	}
	h := &Pipe{Address: Address{uint32(os.Getpid()), uint32(fd), inode}, file: os.NewFile(uintptr(fd), "pipe")}
	h.check = h.drainAndCheck
	h.conn, err = h.file.SyscallConn()
	if err = errors.Join(err, h.file.SetReadDeadline(time.Time{})); err != nil { // the poller may have refused it
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// Sleep returns once woken reports true, or after an Interrupt. woken runs at first and after each write.
// limit bounds the stall of the runtime that may follow.
func (h *Pipe) Sleep(woken func() bool, limit *stall.Limit) error {
	h.woken = woken
	err := h.conn.Read(h.check)
	limit.Bound()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return h.file.SetReadDeadline(time.Time{})
	}
	return err
}

// drainAndCheck asks last, since draining can take back a write that the poller has not
// yet seen. It drains seldom: that costs a system call, and the next write a page.
func (h *Pipe) drainAndCheck(fd uintptr) bool {
	if h.checks++; h.checks%checksPerDrain == 0 {
		for n := uintptr(len(h.sink)); n == uintptr(len(h.sink)); {
			n, _, _ = unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&h.sink)), n)
		}
	}
	return h.woken()
}

const checksPerDrain = 128

// everyWriteIsHeard checks that a write to a pipe is an edge even if the pipe is not empty,
// which some kernels before 5.14 and some sandboxes do not make it.
func everyWriteIsHeard(fd int) bool {
	poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return false
	}
	defer unix.Close(poller)
	events := []unix.EpollEvent{{Events: unix.EPOLLIN | unix.EPOLLET}}
	heard := func() bool {
		writeErr := Write(fd)
		n, err := unix.EpollWait(poller, events, 0)
		return writeErr == nil && err == nil && n == 1
	}
	if unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, fd, &events[0]) != nil || !heard() {
		return false
	}
	return heard()
}

// Interrupt ends the present Sleep, or the next. Unlike a write it cannot fail.
func (h *Pipe) Interrupt() { _ = h.file.SetReadDeadline(time.Unix(1, 0)) }

// Close must not overlap a Sleep.
func (h *Pipe) Close() error { return h.file.Close() }

// A Writer is a peer's way to a Pipe. It counts its users, since a descriptor must not be
// closed, and its number reused, under a write.
type Writer struct {
	Address
	Descriptor int
	users      atomic.Int32
}

// Reach returns a Writer, which the caller must release.
func Reach(a Address) (*Writer, error) {
	// The number may name anything in any process, and may change. So look at it, pin it
	// with O_PATH, which opens nothing, and look again.
	link := fmt.Sprintf("/proc/%d/fd/%d", a.PID, a.FD)
	if !a.isAt(link) {
		return nil, errNoPipe
	}
	found, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	defer unix.Close(found)
	if !a.isAt(ownLink(found)) {
		return nil, errNoPipe
	}
	fd, err := reopen(found)
	if err != nil {
		return nil, err
	}
	k := &Writer{Address: a, Descriptor: fd}
	k.users.Store(1)
	return k, nil
}

// Write has a pipe's sleeper, if there is one, check again. It fails while the pipe is full.
func Write(fd int) error {
	if fd != int(int32(fd)) { // the kernel would cut it to another descriptor
		return unix.EBADF
	}
	_, _, errno := unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&zeroByte)), 1)
	if errno != 0 {
		return errno
	}
	return nil
}

var zeroByte byte

// Acquire adds a user, unless the last has gone.
func (k *Writer) Acquire() bool {
	for n := k.users.Load(); n != 0; n = k.users.Load() {
		if k.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Release ends one use. The last closes the descriptor.
func (k *Writer) Release() {
	if k.users.Add(-1) == 0 {
		_ = unix.Close(k.Descriptor) // nothing is lost if closing a pipe fails
	}
}

func processTime() time.Duration {
	var used unix.Timespec
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_PROCESS_CPUTIME_ID, uintptr(unsafe.Pointer(&used)), 0) // the clock exists
	return time.Duration(used.Nano())
}

var errNoPipe = errors.New("wake pipe: /proc does not show the pipe")

func ownLink(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

func (a Address) isAt(link string) bool { return a.Inode != 0 && pipeAt(link) == a.Inode }

// pipeAt returns the inode of the unnamed pipe behind a link of /proc, or 0. A stat would
// ask a stranger's file system, which may hang.
func pipeAt(link string) (inode uint64) {
	target, _ := os.Readlink(link)
	_, _ = fmt.Sscanf(target, "pipe:[%d]", &inode)
	return inode
}

// reopen gives both ends in one descriptor, so a write never raises SIGPIPE. It leaves
// the upper half of the descriptors to the program.
func reopen(pipe int) (int, error) {
	fd, err := unix.Open(ownLink(pipe), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("open", err)
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || uint64(fd) >= limit.Cur/2 {
		return 0, errors.Join(errors.New("wake pipe: descriptors are short"), err, unix.Close(fd))
	}
	return fd, nil
}

//go:build linux

package peer

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A rawSocket blocks in the kernel. For a goroutine that has its process to
// itself, that is quicker than a turn through the runtime's poller.
type rawSocket int

// detach closes conn, and returns its socket.
func detach(conn *net.UnixConn) (rawSocket, error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var fd int
	if failed := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); failed != nil {
		return 0, failed
	}
	if err != nil {
		return 0, os.NewSyscallError("fcntl", err)
	}
	return rawSocket(fd), os.NewSyscallError("fcntl", unix.SetNonblock(fd, false))
}

func (s rawSocket) close() error { return os.NewSyscallError("close", unix.Close(int(s))) }

func (s rawSocket) read(buf []byte) (int, error) {
	n, err := retry("read", func() (int, error) { return unix.Read(int(s), buf) })
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

// write sends all of head and then all of body.
func (s rawSocket) write(head, body []byte) error {
	for len(head)+len(body) > 0 {
		n, err := retry("writev", func() (int, error) { return unix.Writev(int(s), [][]byte{head, body}) })
		if err != nil {
			return err
		}
		head, body = head[min(n, len(head)):], body[max(n-len(head), 0):]
	}
	return nil
}

// offer sends as much of data as there is room for.
func (s rawSocket) offer(data []byte) (int, error) {
	n, err := retry("sendmsg", func() (int, error) { return unix.SendmsgN(int(s), data, nil, nil, unix.MSG_DONTWAIT) })
	if errors.Is(err, unix.EAGAIN) {
		return 0, nil
	}
	return n, err
}

// unread reports whether bytes are waiting.
func (s rawSocket) unread() bool {
	n, _ := unix.IoctlGetInt(int(s), unix.SIOCINQ)
	return n > 0
}

func poll(fds []unix.PollFd) error {
	_, err := retry("poll", func() (int, error) { return unix.Poll(fds, -1) })
	return err
}

func retry(name string, call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return max(n, 0), os.NewSyscallError(name, err)
		}
	}
}

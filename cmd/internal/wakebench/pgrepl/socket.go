//go:build linux

package pgrepl

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
)

// Loopback parses addr, which must be a port on a loopback IP address or on
// "localhost". No name is looked up.
func Loopback(addr string) (netip.AddrPort, error) {
	literal := addr
	if port, ok := strings.CutPrefix(addr, "localhost:"); ok {
		literal = "127.0.0.1:" + port
	}
	parsed, err := netip.ParseAddrPort(literal)
	if err != nil || !parsed.Addr().IsLoopback() {
		return netip.AddrPort{}, fmt.Errorf("%q is not a loopback address and port, such as 127.0.0.1:5433: replication has no authentication", addr)
	}
	return parsed, nil
}

// Listen listens on a [Loopback] address.
func Listen(addr string) (*net.TCPListener, error) {
	parsed, err := Loopback(addr)
	if err != nil {
		return nil, err
	}
	return net.ListenTCP("tcp", net.TCPAddrFromAddrPort(parsed))
}

// errWouldBlock interrupts pgproto3, which keeps a partial message and goes on
// with it at the next call.
var errWouldBlock = errors.New("nothing to read yet")

// socketReader reads a connection and can be told not to wait, which is how
// each side finds the end of a batch.
type socketReader struct {
	raw  syscall.RawConn
	wait bool

	// attempt is r.tryRead, bound once so that a read allocates nothing.
	// The fields after it are its argument and results.
	attempt func(fd uintptr) bool
	buf     []byte
	n       int
	err     error
}

func newSocketReader(conn *net.TCPConn) (*socketReader, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	r := &socketReader{raw: raw, wait: true}
	r.attempt = r.tryRead
	return r, nil
}

func (r *socketReader) Read(p []byte) (int, error) {
	r.buf = p
	switch err := r.raw.Read(r.attempt); {
	case err != nil:
		return 0, err
	case errors.Is(r.err, syscall.EAGAIN):
		return 0, errWouldBlock
	case r.err != nil:
		return 0, r.err
	case r.n == 0:
		return 0, io.EOF
	}
	return r.n, nil
}

func (r *socketReader) tryRead(fd uintptr) (done bool) {
	for {
		r.n, r.err = syscall.Read(int(fd), r.buf)
		if !errors.Is(r.err, syscall.EINTR) {
			return !r.wait || !errors.Is(r.err, syscall.EAGAIN)
		}
	}
}

// Disconnected reports whether err says only that the connection is gone.
func Disconnected(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// receiveError tells what pgproto3 could not decode from what it could not read.
func receiveError(err error) error {
	var network *net.OpError
	if Disconnected(err) || errors.As(err, &network) {
		return err
	}
	return violation("%q", err)
}

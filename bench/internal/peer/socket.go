//go:build linux

package peer

import (
	"context"
	"net"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
)

// Socket gives each worker process one Unix socket to the leader, and batches
// both directions: a worker writes all the requests that have gathered since
// its last write, and the leader reads and writes once per worker and batch.
type Socket struct{}

// socketBuffer is asked of the kernel for each direction, which grants no more
// than net.core.wmem_max.
const socketBuffer = 4 << 20

// Size implements [commit.Carrier].
func (Socket) Size(spec wakebench.Spec) (int, error) { return rendezvousSize(spec) }

// Open implements [commit.Carrier].
func (Socket) Open(env *wakebench.Env) (commit.Channel, error) {
	r, err := openRendezvous(env)
	if err != nil {
		return nil, err
	}
	c := &socketChannel{rendezvous: r, close: func() error { return nil }}
	if env.Host == wakebench.NoHost {
		return c, nil
	}
	conn, err := net.DialUnix("unix", nil, r.address)
	if err != nil {
		return nil, err
	}
	if err := conn.SetWriteBuffer(socketBuffer); err != nil {
		return nil, err
	}
	if env.Spec.Async() || r.clients() == 1 {
		c.raw, err = detach(conn)
		c.close = c.raw.close
	} else {
		c.mux = newSocketMux(conn, newFrameReader(r.clients(), commit.ReplySize(env.Spec)), env.Fail)
		c.close = c.mux.close
	}
	return c, err
}

type socketChannel struct {
	*rendezvous
	mux   *socketMux // if goroutines share the socket
	raw   rawSocket  // if not
	close func() error
}

func (c *socketChannel) Close() error { return c.close() }

func (c *socketChannel) Caller(int) (commit.Caller, error) {
	if c.mux != nil {
		return c.mux.caller(), nil
	}
	return &soleCaller{socket: c.raw, replies: newFrameReader(1, commit.ReplySize(c.env.Spec))}, nil
}

// A soleCaller is the only client of its process, and has nothing to batch.
type soleCaller struct {
	socket  rawSocket
	header  [frameHeader]byte
	replies frameReader
}

func (c *soleCaller) Call(ctx context.Context, request, buf []byte) ([]byte, error) {
	err := ctx.Err()
	if err == nil {
		err = c.socket.write(appendHeader(c.header[:0], request), request)
	}
	for ; err == nil; err = c.replies.fill(c.socket.read) {
		if reply, ok := c.replies.next(); ok {
			return append(buf, reply...), nil
		}
	}
	return nil, err
}

func (c *soleCaller) Surplus() bool { return c.socket.unread() }

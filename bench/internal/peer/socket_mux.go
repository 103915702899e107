//go:build linux

package peer

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
)

// copyLimit is the longest request that is cheaper to copy than to give its own
// entry in a writev.
const copyLimit = 1 << 10

// A socketMux shares a socket among a process's callers. One goroutine sends
// their requests, and another hands out the replies.
type socketMux struct {
	conn    *net.UnixConn
	stirred chan struct{} // signalled when unsent stops being empty

	mu      sync.Mutex
	unsent  outbox
	waiting []*muxCaller // in the order of their requests; receive takes them
}

// An outbox holds frames for one writev.
type outbox struct {
	requests int
	copied   []byte      // headers and short requests
	parts    net.Buffers // long requests in place, between pieces of copied
	cut      int         // how much of copied is in parts
}

func (o *outbox) add(request []byte) {
	o.requests++
	if len(request) <= copyLimit {
		o.copied = appendFrame(o.copied, request)
		return
	}
	o.copied = appendHeader(o.copied, request)
	o.parts, o.cut = append(o.parts, o.copied[o.cut:], request), len(o.copied)
}

// drain writes the outbox and empties it.
func (o *outbox) drain(conn *net.UnixConn) error {
	o.parts = append(o.parts, o.copied[o.cut:])
	all := o.parts // WriteTo consumes its receiver
	_, err := o.parts.WriteTo(conn)
	*o = outbox{copied: o.copied[:0], parts: all[:0]}
	return err
}

func newSocketMux(conn *net.UnixConn, replies frameReader, fail func(error)) *socketMux {
	m := &socketMux{conn: conn, stirred: make(chan struct{}, 1)}
	for _, loop := range []func() error{m.send, func() error { return m.receive(replies) }} {
		go func() {
			if err := loop(); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
				fail(err)
			}
		}()
	}
	return m
}

func (m *socketMux) close() error {
	close(m.stirred)
	return m.conn.Close()
}

func (m *socketMux) send() error {
	var out outbox
	for range m.stirred {
		m.mu.Lock()
		gather(&m.mu, func() int { return m.unsent.requests })
		out, m.unsent = m.unsent, out
		m.mu.Unlock()
		if err := out.drain(m.conn); err != nil {
			return err
		}
	}
	return nil
}

var errUnasked = errors.New("a reply came for no request")

func (m *socketMux) receive(replies frameReader) error {
	var taken []*muxCaller
	for next := 0; ; {
		if err := replies.fill(m.conn.Read); err != nil {
			return err
		}
		for reply, ok := replies.next(); ok; reply, ok = replies.next() {
			if next == len(taken) {
				m.mu.Lock()
				taken, m.waiting, next = m.waiting, taken[:0], 0
				m.mu.Unlock()
				if len(taken) == 0 {
					return errUnasked
				}
			}
			taken[next].deliver(reply)
			next++
		}
	}
}

type muxCaller struct {
	mux *socketMux
	mailbox
}

func (m *socketMux) caller() *muxCaller { return &muxCaller{m, newMailbox()} }

func (c *muxCaller) Call(ctx context.Context, request, buf []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.reply = buf
	m := c.mux
	m.mu.Lock()
	m.unsent.add(request)
	m.waiting = append(m.waiting, c)
	first := m.unsent.requests == 1
	m.mu.Unlock()
	if first {
		m.stirred <- struct{}{}
	}
	return c.collect(), nil
}

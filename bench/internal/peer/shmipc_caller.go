//go:build linux

package peer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cloudwego/shmipc-go"
)

var errMiscounted = errors.New("a message was not answered with one reply for each request")

// exchange sends what was written to stream, and returns the answer in place.
func exchange(stream *shmipc.Stream) (frames []byte, err error) {
	if err := stream.Flush(false); err != nil {
		return nil, err
	}
	return readMessage(stream)
}

// A streamCaller has a stream to itself.
type streamCaller struct{ stream *shmipc.Stream }

func (c streamCaller) Call(ctx context.Context, request, buf []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := writeFrame(c.stream, request); err != nil {
		return nil, err
	}
	frames, err := exchange(c.stream)
	if err != nil {
		return nil, err
	}
	defer c.stream.ReleaseReadAndReuse()
	reply, rest, ok := cutFrame(frames)
	if !ok || len(rest) > 0 {
		return nil, errMiscounted
	}
	return append(buf, reply...), nil
}

func (c streamCaller) Surplus() bool {
	_ = c.stream.SetReadDeadline(time.Now()) // it cannot fail
	_, err := c.stream.BufferReader().Peek(1)
	return err == nil
}

// A messagePool has a message for each caller, so it never runs out.
type messagePool struct {
	limit int // requests in a message

	mu   sync.Mutex
	open *message   // the one that callers may join, or nil
	free []*message // a stack, so that few slices are ever touched
}

// A message is a stream and the callers whose requests are in it. The first of
// them sends it, and hands out the replies.
type message struct {
	stream  *shmipc.Stream
	callers []*sharingCaller
}

type sharingCaller struct {
	pool *messagePool
	mailbox
}

// Call's errors strand the message's other callers, but they also end the run.
func (c *sharingCaller) Call(ctx context.Context, request, buf []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.reply = buf
	opened, err := c.pool.join(c, request)
	if err == nil && opened != nil {
		err = c.pool.send(opened)
	}
	if err != nil {
		return nil, err
	}
	return c.collect(), nil
}

// join returns the message if c is its first caller.
func (p *messagePool) join(c *sharingCaller, request []byte) (opened *message, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == nil {
		last := len(p.free) - 1
		opened, p.free = p.free[last], p.free[:last]
		p.open = opened
	}
	m := p.open
	if m.callers = append(m.callers, c); len(m.callers) == p.limit {
		p.open = nil
	}
	return opened, writeFrame(m.stream, request)
}

// seal closes m once no more callers are about to join.
func (p *messagePool) seal(m *message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	gather(&p.mu, func() int {
		if p.open != m {
			return 0 // it is full
		}
		return len(m.callers)
	})
	if p.open == m {
		p.open = nil
	}
}

func (p *messagePool) send(m *message) error {
	p.seal(m)
	frames, err := exchange(m.stream)
	if err != nil {
		return err
	}
	for _, c := range m.callers {
		reply, rest, ok := cutFrame(frames)
		if !ok {
			return errMiscounted
		}
		c.deliver(reply)
		frames = rest
	}
	if len(frames) > 0 {
		return errMiscounted
	}
	m.stream.ReleaseReadAndReuse()
	m.callers = m.callers[:0]
	p.mu.Lock()
	p.free = append(p.free, m)
	p.mu.Unlock()
	return nil
}

//go:build linux

package peer

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
)

// A pipelinedSocket keeps many requests in flight from one goroutine. Each Reap
// writes all that were submitted, and reads all the replies that have come.
type pipelinedSocket struct {
	socket  rawSocket
	frames  []byte
	sent    int      // how much of frames
	tags    []uint64 // of the requests in flight, oldest first
	replies frameReader
	done    []commit.Completion
}

// Submitter implements [commit.AsyncChannel].
func (c *socketChannel) Submitter() (commit.Submitter, error) {
	depth := c.clients()
	return &pipelinedSocket{
		socket: c.raw, replies: newFrameReader(depth, commit.ReplySize(c.env.Spec)),
		tags: make([]uint64, 0, depth), done: make([]commit.Completion, depth),
	}, nil
}

func (p *pipelinedSocket) Submit(_ context.Context, requests []commit.Request) (int, error) {
	// Frames that are partly sent stay put, and so must not grow for ever.
	if p.sent > 0 {
		return 0, nil
	}
	frames, tags := p.frames, p.tags
	for i := range requests {
		frames, tags = appendFrame(frames, requests[i].Data), append(tags, requests[i].Tag)
	}
	p.frames, p.tags = frames, tags
	return len(requests), nil
}

func (p *pipelinedSocket) Reap(ctx context.Context, use func([]commit.Completion)) error {
	n := 0
	for n == 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := p.send(); err != nil {
			return err
		}
		if err := p.replies.fill(p.socket.read); err != nil {
			return err
		}
		for reply, ok := p.replies.next(); ok; reply, ok = p.replies.next() {
			if n == len(p.tags) {
				return errUnasked
			}
			p.done[n].Tag, p.done[n].Reply = p.tags[n], reply
			n++
		}
	}
	p.tags = p.tags[:copy(p.tags, p.tags[n:])]
	use(p.done[:n])
	return nil
}

// send stops early if the socket is full and replies are waiting, since the
// leader may be unable to read until they are taken.
func (p *pipelinedSocket) send() error {
	for len(p.frames) > 0 {
		n, err := p.socket.offer(p.frames[p.sent:])
		if p.sent += n; err != nil {
			return err
		}
		if p.sent == len(p.frames) {
			p.frames, p.sent = p.frames[:0], 0
			break
		}
		ready := []unix.PollFd{{Fd: int32(p.socket), Events: unix.POLLIN | unix.POLLOUT}}
		if err := poll(ready); err != nil || ready[0].Revents != unix.POLLOUT {
			return err
		}
	}
	return nil
}

func (p *pipelinedSocket) Surplus() bool { return len(p.replies.unread) > 0 || p.socket.unread() }

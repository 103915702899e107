//go:build linux

package peer

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
)

// A socketServer polls, reads, flushes and writes on one goroutine. Requests
// gather in the kernel during a flush, and are used where a read puts them.
type socketServer struct {
	*rendezvous
	workers []*socketWorker
	polled  []unix.PollFd // by worker
	writes  atomic.Uint64
	batch
}

type socketWorker struct {
	socket   rawSocket
	requests frameReader
	source
}

func (c *socketChannel) Server() (commit.Server, error) {
	s := &socketServer{rendezvous: c.rendezvous, batch: newBatch(c.env.Spec.Clients)}
	c.env.WakesWith("socket", s.writes.Load)
	return s, nil
}

func (s *socketServer) admit(conn *net.UnixConn) error {
	if err := conn.SetWriteBuffer(socketBuffer); err != nil {
		return err
	}
	socket, err := detach(conn)
	if err != nil {
		return err
	}
	size := commit.RequestSize(s.env.Spec)
	most := min(s.env.Spec.ClientsPerHost(), socketBuffer/size+1)
	s.workers = append(s.workers, &socketWorker{socket: socket, requests: newFrameReader(most, size)})
	s.polled = append(s.polled, unix.PollFd{Fd: int32(socket), Events: unix.POLLIN})
	return nil
}

// Serve leaves the sockets open until the process exits, which is soon after.
func (s *socketServer) Serve(ctx context.Context, handle func(commit.Batch) error) error {
	if err := s.acceptAll(ctx, s.admit); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() {
		for _, w := range s.workers {
			_ = unix.Shutdown(int(w.socket), unix.SHUT_RD) // ends the poll
		}
	})()
	for {
		err := s.take()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil && s.Len() > 0 {
			err = handle(s)
		}
		if err != nil {
			return err
		}
	}
}

func (s *socketServer) take() error {
	s.reset()
	if err := poll(s.polled); err != nil {
		return err
	}
	for i, w := range s.workers {
		if s.polled[i].Revents == 0 {
			continue
		}
		if err := w.requests.fill(w.socket.read); err != nil {
			return err
		}
		w.requests.unread = s.add(&w.source, w.requests.unread)
	}
	return nil
}

func (s *socketServer) Release() error {
	for _, w := range s.workers {
		if len(w.replies) == 0 {
			continue
		}
		if err := w.socket.write(w.replies, nil); err != nil {
			return err
		}
		w.replies = w.replies[:0]
		s.writes.Add(1)
	}
	return nil
}

func (s *socketServer) Describe(int) string {
	return fmt.Sprintf("the leader made %d writes", s.writes.Load())
}

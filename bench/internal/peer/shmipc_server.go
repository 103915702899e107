//go:build linux

package peer

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/cloudwego/shmipc-go"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
)

// A shmipcServer has a goroutine for each stream, since shmipc cannot wait on
// several. They queue their messages in place, for the leader to take at once.
type shmipcServer struct {
	*shmipcChannel
	stirred chan struct{} // signalled when queued stops being empty
	taken   []*servedStream
	batch

	mu       sync.Mutex
	queued   []*servedStream
	sessions []*shmipc.Session
}

type servedStream struct {
	stream   *shmipc.Stream
	frames   []byte
	answered chan struct{} // hands the stream back from the leader
	source
}

func (c *shmipcChannel) Server() (commit.Server, error) {
	c.server = &shmipcServer{shmipcChannel: c, stirred: make(chan struct{}, 1), batch: newBatch(c.env.Spec.Clients)}
	c.env.WakesWith("socket", c.server.wakes)
	return c.server, nil
}

// outliveWorkers is called after Serve has returned.
func (s *shmipcServer) outliveWorkers() {
	for _, session := range s.sessions {
		<-session.CloseChan()
	}
}

// wakes counts the writes with which shmipc woke an idle worker.
func (s *shmipcServer) wakes() (n uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, session := range s.sessions {
		counts, _, _ := session.GetMetrics()
		n += counts.SendSyncEventCount
	}
	return n
}

func (s *shmipcServer) admit(ctx context.Context, conn *net.UnixConn) error {
	session, err := shmipc.Server(conn, s.config)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.sessions = append(s.sessions, session)
	s.mu.Unlock()
	s.start(ctx, func() error {
		for {
			stream, err := session.AcceptStream()
			if err != nil {
				return err
			}
			s.start(ctx, func() error { return s.receive(&servedStream{stream: stream, answered: make(chan struct{}, 1)}) })
		}
	})
	return nil
}

// start runs a loop whose end fails the run, unless the leader has stopped.
func (s *shmipcServer) start(ctx context.Context, loop func() error) {
	go func() {
		if err := loop(); ctx.Err() == nil {
			s.env.Fail(err)
		}
	}()
}

func (s *shmipcServer) receive(from *servedStream) (err error) {
	for {
		if from.frames, err = readMessage(from.stream); err != nil {
			return err
		}
		s.mu.Lock()
		s.queued = append(s.queued, from)
		first := len(s.queued) == 1
		s.mu.Unlock()
		if first {
			s.stirred <- struct{}{}
		}
		<-from.answered
	}
}

func (s *shmipcServer) Serve(ctx context.Context, handle func(commit.Batch) error) error {
	if err := s.acceptAll(ctx, func(conn *net.UnixConn) error { return s.admit(ctx, conn) }); err != nil {
		return err
	}
	for {
		select {
		case <-s.stirred:
		case <-ctx.Done():
			return ctx.Err()
		}
		s.mu.Lock()
		gather(&s.mu, func() int { return len(s.queued) })
		s.taken, s.queued = s.queued, s.taken[:0]
		s.mu.Unlock()
		s.reset()
		for _, from := range s.taken {
			s.add(&from.source, from.frames)
		}
		if err := handle(s); err != nil {
			return err
		}
	}
}

func (s *shmipcServer) Release() error {
	for _, to := range s.taken {
		if err := to.answer(); err != nil {
			return err
		}
		to.answered <- struct{}{}
	}
	return nil
}

// answer sends the replies back in the slice that brought the requests.
func (s *servedStream) answer() error {
	s.stream.ReleaseReadAndReuse()
	if _, err := s.stream.BufferWriter().WriteBytes(s.replies); err != nil {
		return err
	}
	s.replies = s.replies[:0]
	return s.stream.Flush(false)
}

func (s *shmipcServer) Describe(int) string {
	return fmt.Sprintf("the leader woke workers %d times", s.wakes())
}

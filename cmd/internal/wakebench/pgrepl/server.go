//go:build linux

package pgrepl

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
)

// MaxConnections is how many peers a [Server] serves at once. Any more are
// disconnected.
const MaxConnections = 128

// Log is what a [Server] streams.
type Log interface {
	// Flushed returns the end of what may be sent.
	Flushed() uint64
	// Read fills p with the flushed bytes that start at pos. It fails if they
	// are no longer kept, even when p is empty.
	Read(p []byte, pos uint64) error
}

// Server answers replication connections.
type Server struct {
	Log Log
	// SystemID tells this log from others.
	SystemID uint64
	// Requested, if set, is told where a standby wants to start, before that
	// position is checked against the log.
	Requested func(pos uint64)
	// Stream runs a stream until it ends, and returns why: the error of
	// [Stream.Next] or one of its own. It must leave nothing using the stream.
	Stream func(context.Context, *Stream) error
	// Dropped is told why a peer was dropped, unless it left in good order.
	Dropped func(error)
}

// Serve accepts peers until ctx ends, then closes l and every connection and
// waits for their streams. Nothing that a peer does makes it return.
func (s *Server) Serve(ctx context.Context, l *net.TCPListener) error {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer l.Close()
	context.AfterFunc(ctx, func() { l.Close() })

	seats := make(chan struct{}, MaxConnections)
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return fmt.Errorf("accept a standby: %w", err)
		}
		select {
		case seats <- struct{}{}:
			sessions.Go(func() {
				s.serveConn(ctx, conn)
				<-seats
			})
		default:
			conn.Close()
			s.Dropped(fmt.Errorf("peer %v: more than %d connections", conn.RemoteAddr(), MaxConnections))
		}
	}
}

func (s *Server) serveConn(ctx context.Context, conn *net.TCPConn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	session, err := newSession(s, conn)
	if err != nil {
		s.Dropped(err)
		return
	}
	if err := session.run(ctx); ctx.Err() == nil && !errors.Is(err, ErrGoodbye) {
		session.refuse(err)
		s.Dropped(fmt.Errorf("standby %q at %v: %w", session.name, conn.RemoteAddr(), err))
	}
}

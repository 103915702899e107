//go:build linux

package pgrepl

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// Stream is the primary's end of one standby's stream. One goroutine may call
// Send while another calls Next.
type Stream struct {
	session *session
	// sent is raised before the bytes leave, so no honest reply exceeds it.
	sent atomic.Uint64
	// pinged asks for a keepalive. Next never writes one itself: a standby that
	// isn't reading would block it, and hold up the replies already taken.
	pinged chan struct{}

	payload, frame []byte // owned by Send

	latest   Reply // owned by Next
	copyDone bool  // the standby goes back to commands
}

func newStream(s *session, start uint64) *Stream {
	stream := &Stream{session: s, pinged: make(chan struct{}, 1), payload: make([]byte, maxPrimaryMessage)}
	stream.sent.Store(start)
	return stream
}

func (s *Stream) run(ctx context.Context) error {
	var keepalives sync.WaitGroup
	keepalives.Go(s.answerPings)
	defer keepalives.Wait()
	defer close(s.pinged)
	defer s.Interrupt()
	return s.session.server.Stream(ctx, s)
}

func (s *Stream) answerPings() {
	for range s.pinged {
		keepalive := pgproto3.CopyData{Data: append(appendFields(nil, tagKeepalive, s.Sent(), clock()), 0)}
		frame, _ := keepalive.Encode(nil) // fails only on a huge message
		// One Write never interleaves with another. If it fails, so will Send's.
		_, _ = s.session.conn.Write(frame)
	}
}

// Name returns the standby's application_name.
func (s *Stream) Name() string { return s.session.name }

// User returns the user name that the standby gave. Nothing vouches for it.
func (s *Stream) User() string { return s.session.user }

// Sent returns the end of the log that the standby has been sent, or had.
func (s *Stream) Sent() uint64 { return s.sent.Load() }

// Interrupt ends the stream: Next fails once it needs the socket, and a Send
// in progress has a moment to finish its message.
func (s *Stream) Interrupt() {
	now := time.Now()
	_ = s.session.conn.SetReadDeadline(now)
	_ = s.session.conn.SetWriteDeadline(now.Add(partingTimeout))
}

// Send sends the next piece of the flushed log, if there is one.
func (s *Stream) Send() error {
	log := s.session.server.Log
	start, end := s.Sent(), log.Flushed()
	if start == end {
		return nil
	}
	n := min(end-start, maxLogChunk)
	message := pgproto3.CopyData{Data: appendFields(s.payload[:0], tagLogData, start, end, clock())[:logDataHeaderLen+n]}
	err := readLog(log, message.Data[logDataHeaderLen:], start)
	if err != nil {
		return err
	}
	if s.frame, err = message.Encode(s.frame[:0]); err != nil {
		return err
	}
	s.sent.Store(start + n)
	_, err = s.session.conn.Write(s.frame)
	return err
}

func readLog(log Log, p []byte, pos uint64) error {
	if err := log.Read(p, pos); err != nil {
		return fmt.Errorf("%w: at %s: %w", ErrRemoved, formatPosition(pos), err)
	}
	return nil
}

// Next reads one message and returns the standby's latest positions. Unless
// wait is set, it returns false at once when no whole message has arrived.
// Any error ends the stream; [ErrGoodbye] is the orderly one.
func (s *Stream) Next(wait bool) (_ Reply, ok bool, _ error) {
	s.session.reader.wait = wait
	message, err := s.session.backend.Receive()
	if errors.Is(err, errWouldBlock) {
		return Reply{}, false, nil
	}
	if err != nil {
		return Reply{}, false, receiveError(err)
	}
	switch message := message.(type) {
	case *pgproto3.CopyData:
		err = s.take(message.Data)
	case *pgproto3.CopyDone:
		s.copyDone, err = true, ErrGoodbye
	case *pgproto3.Terminate:
		err = ErrGoodbye
	default:
		err = violation("unexpected %T in a stream", message)
	}
	if err != nil {
		return Reply{}, false, err
	}
	return s.latest, true, nil
}

func (s *Stream) take(message []byte) error {
	if len(message) == feedbackLen && message[0] == tagFeedback {
		return nil // about queries on the standby, which hold nothing back here
	}
	if len(message) != replyLen || message[0] != tagReply {
		return violation("invalid message of %d bytes, starting %.1q", len(message), message)
	}
	reply := Reply{Write: field(message, 0), Flush: field(message, 1), Apply: field(message, 2)}
	if claimed, sent := max(reply.Write, reply.Flush, reply.Apply), s.Sent(); claimed > sent {
		return violation("a reply claims %s, but only %s was sent", formatPosition(claimed), formatPosition(sent))
	}
	s.latest = reply
	if message[replyLen-1] != 0 {
		select {
		case s.pinged <- struct{}{}:
		default:
		}
	}
	return nil
}

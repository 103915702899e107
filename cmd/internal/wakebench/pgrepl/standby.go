//go:build linux

package pgrepl

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/jackc/pgx/v5/pgproto3"
)

// maxBatch bounds what a standby writes before it flushes, so that a primary
// which never pauses still gets replies.
const maxBatch = 1 << 20

// Store keeps what a [Standby] receives. Each step has returned before the
// standby reports it.
type Store interface {
	// Write takes the bytes that start at pos, which follow the last without a gap.
	Write(p []byte, pos uint64) error
	// Flush makes everything written durable.
	Flush() error
	// Apply replays everything flushed.
	Apply() error
}

// Standby follows a primary's log. Like PostgreSQL's WAL receiver it writes
// whatever has arrived, replies, flushes and replies again.
type Standby struct {
	// Addr is the primary's [Loopback] address.
	Addr string
	// Name is the application_name that synchronous_standby_names matches.
	Name string
	// User is the user name to connect as.
	User string
	// Start is the end of the log that Store has already applied.
	Start uint64
	// ReportApply adds a reply after each replay, for a primary that waits for
	// it. Otherwise that position travels with the next reply.
	ReportApply bool
	Store       Store
}

// Follow streams until ctx or the connection ends, and returns why.
func (s Standby) Follow(ctx context.Context) error {
	addr, err := Loopback(s.Addr)
	if err != nil {
		return err
	}
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reader, err := newSocketReader(conn)
	if err != nil {
		return err
	}
	f := follower{Standby: s, reader: reader, frontend: pgproto3.NewFrontend(reader, conn), at: Reply{s.Start, s.Start, s.Start}}
	f.frontend.SetMaxBodyLen(maxPrimaryMessage)
	for err = f.start(); err == nil; {
		err = f.batch()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// follower is a Standby on one connection.
type follower struct {
	Standby
	reader   *socketReader
	frontend *pgproto3.Frontend
	at       Reply
	outgoing pgproto3.CopyData
}

func (f *follower) start() error {
	f.frontend.Send(&pgproto3.StartupMessage{
		ProtocolVersion: pgproto3.ProtocolVersion30,
		Parameters:      map[string]string{"user": f.User, "replication": "true", "application_name": f.Name},
	})
	f.frontend.Send(&pgproto3.Query{String: "START_REPLICATION " + formatPosition(f.Start) + " TIMELINE 1"})
	if err := f.frontend.Flush(); err != nil {
		return err
	}
	for {
		message, err := f.receive(true)
		if err != nil {
			return err
		}
		switch message.(type) {
		case *pgproto3.AuthenticationOk, *pgproto3.ParameterStatus, *pgproto3.BackendKeyData, *pgproto3.ReadyForQuery:
		case *pgproto3.CopyBothResponse:
			return f.reply()
		default:
			return violation("unexpected %T before the stream", message)
		}
	}
}

// batch waits for some log and takes it through all three levels.
func (f *follower) batch() error {
	for wait := true; f.at.Write-f.at.Flush < maxBatch; wait = f.at.Write == f.at.Flush {
		message, err := f.receive(wait)
		if errors.Is(err, errWouldBlock) {
			break
		}
		if err != nil {
			return err
		}
		if err := f.take(message); err != nil {
			return err
		}
	}
	if err := f.reply(); err != nil {
		return err
	}
	if err := f.Store.Flush(); err != nil {
		return err
	}
	f.at.Flush = f.at.Write
	if err := f.reply(); err != nil {
		return err
	}
	if err := f.Store.Apply(); err != nil {
		return err
	}
	f.at.Apply = f.at.Flush
	if f.ReportApply {
		return f.reply()
	}
	return nil
}

func (f *follower) receive(wait bool) (pgproto3.BackendMessage, error) {
	f.reader.wait = wait
	message, err := f.frontend.Receive()
	switch refusal, refused := message.(*pgproto3.ErrorResponse); {
	case err == nil && !refused, errors.Is(err, errWouldBlock):
		return message, err
	case err != nil:
		return nil, receiveError(err)
	case refusal.Code == codeUndefinedFile:
		return nil, ErrRemoved
	default:
		return nil, fmt.Errorf("the primary refused: %q", refusal.Message)
	}
}

func (f *follower) take(message pgproto3.BackendMessage) error {
	copied, ok := message.(*pgproto3.CopyData)
	if !ok {
		return violation("unexpected %T in a stream", message)
	}
	switch data := copied.Data; {
	case len(data) >= logDataHeaderLen && data[0] == tagLogData:
		if start := field(data, 0); start != f.at.Write {
			return violation("got the log at %s, expected %s", formatPosition(start), formatPosition(f.at.Write))
		}
		if err := f.Store.Write(data[logDataHeaderLen:], f.at.Write); err != nil {
			return err
		}
		f.at.Write += uint64(len(data) - logDataHeaderLen)
		return nil
	case len(data) == keepaliveLen && data[0] == tagKeepalive:
		if data[keepaliveLen-1] == 0 {
			return nil
		}
		return f.reply()
	default:
		return violation("invalid message of %d bytes, starting %.1q", len(data), data)
	}
}

func (f *follower) reply() error {
	f.outgoing.Data = appendReply(f.outgoing.Data[:0], f.at)
	f.frontend.Send(&f.outgoing)
	return f.frontend.Flush()
}

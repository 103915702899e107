//go:build linux

// Package pgrepltest is a standby that a test steers message by message.
package pgrepltest

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// Peer is a connection to a primary. Its methods fail the test on any error.
type Peer struct {
	*net.TCPConn
	t        testing.TB
	frontend *pgproto3.Frontend
}

// Dial connects and sends nothing.
func Dial(t testing.TB, addr net.Addr) *Peer {
	t.Helper()
	conn, err := net.DialTCP("tcp", nil, addr.(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
	return &Peer{TCPConn: conn, t: t, frontend: pgproto3.NewFrontend(conn, conn)}
}

// Stream connects as the named standby and starts streaming from pos.
func Stream(t testing.TB, addr net.Addr, name string, pos uint64) *Peer {
	t.Helper()
	p := Dial(t, addr)
	p.Send(Startup(name), Query(fmt.Sprintf("START_REPLICATION %X/%X", pos>>32, uint32(pos))))
	Await[*pgproto3.CopyBothResponse](p)
	return p
}

// Send writes messages all at once.
func (p *Peer) Send(messages ...[]byte) {
	p.t.Helper()
	if _, err := p.Write(slices.Concat(messages...)); err != nil {
		p.t.Fatal(err)
	}
}

// Await skips to the next message of type M.
func Await[M pgproto3.BackendMessage](p *Peer) M {
	p.t.Helper()
	for {
		message, err := p.frontend.Receive()
		if wanted, ok := message.(M); ok {
			return wanted
		}
		if _, refused := message.(*pgproto3.ErrorResponse); refused || err != nil {
			p.t.Fatalf("awaiting %T: got %+v, %v", *new(M), message, err)
		}
	}
}

// AwaitLog reads until the log has arrived up to pos.
func (p *Peer) AwaitLog(pos uint64) {
	p.t.Helper()
	const headerLen = 25
	for {
		data := Await[*pgproto3.CopyData](p).Data
		if data[0] == 'w' && binary.BigEndian.Uint64(data[1:])+uint64(len(data)-headerLen) >= pos {
			return
		}
	}
}

// Startup encodes the first message of a replication connection.
func Startup(name string) []byte {
	return Encode(&pgproto3.StartupMessage{
		ProtocolVersion: pgproto3.ProtocolVersion30,
		Parameters:      map[string]string{"replication": "true", "application_name": name},
	})
}

// Query encodes a command.
func Query(command string) []byte { return Encode(&pgproto3.Query{String: command}) }

// CopyData encodes a message within a stream.
func CopyData(data []byte) []byte { return Encode(&pgproto3.CopyData{Data: data}) }

// Reply encodes a status update. Its last byte, if set, asks for a keepalive.
func Reply(write, flush, apply uint64) []byte {
	data := []byte{'r'}
	for _, field := range []uint64{write, flush, apply, 0} {
		data = binary.BigEndian.AppendUint64(data, field)
	}
	return CopyData(append(data, 0))
}

// Encode encodes any message.
func Encode(message pgproto3.FrontendMessage) []byte {
	encoded, err := message.Encode(nil)
	if err != nil {
		panic(err)
	}
	return encoded
}

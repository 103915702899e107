//go:build linux

package pgrepl

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"go.uber.org/goleak"

	pt "github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl/pgrepltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	logStart = SegmentSize
	logEnd   = logStart + 3*maxBatch + 5
)

// fixedLog holds random bytes from logStart to logEnd.
type fixedLog []byte

var testLog = func() fixedLog {
	log := make(fixedLog, logEnd-logStart)
	_, _ = rand.NewChaCha8([32]byte{}).Read(log)
	return log
}()

func (fixedLog) Flushed() uint64 { return logEnd }

func (l fixedLog) Read(p []byte, pos uint64) error {
	if pos < logStart {
		return errors.New("too old")
	}
	copy(p, l[pos-logStart:])
	return nil
}

// serve runs a server on testLog and returns why it drops peers.
func serve(t *testing.T, stream func(*Stream) error) (net.Addr, <-chan error) {
	t.Helper()
	l, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	dropped, done := make(chan error, 2*MaxConnections), make(chan error)
	server := Server{
		Log:     testLog,
		Stream:  func(_ context.Context, s *Stream) error { return stream(s) },
		Dropped: func(err error) { dropped <- err },
	}
	go func() { done <- server.Serve(t.Context(), l) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return l.Addr(), dropped
}

func sendAll(s *Stream) error {
	for s.Sent() < logEnd {
		if err := s.Send(); err != nil {
			return err
		}
	}
	return nil
}

func sendAllThenRead(s *Stream) error {
	err := sendAll(s)
	for err == nil {
		_, _, err = s.Next(true)
	}
	return err
}

func TestOnlyLoopbackIsAccepted(t *testing.T) {
	for _, addr := range []string{"127.0.0.1:5433", "127.9.9.9:0", "[::1]:1", "localhost:0"} {
		if _, err := Loopback(addr); err != nil {
			t.Error(err)
		}
	}
	// These are only parsed: no socket is opened.
	for _, addr := range []string{"", ":5433", "0.0.0.0:1", "[::]:1", "192.0.2.1:1", "host.invalid:1", "localhost.invalid:1", "127.0.0.1", "127.0.0.1:65536"} {
		if _, err := Loopback(addr); err == nil || !strings.Contains(err.Error(), "loopback") {
			t.Errorf("%q: %v", addr, err)
		}
	}
}

func TestMalformedPeerIsDroppedAndServingGoesOn(t *testing.T) {
	addr, dropped := serve(t, sendAllThenRead)
	hello, tls := pt.Startup("s1"), pt.Encode(&pgproto3.SSLRequest{})
	start := pt.Query("START_REPLICATION " + formatPosition(logEnd))
	plain := pt.Encode(&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "u"}})
	huge := []byte{'d', 0x7f, 0xff, 0xff, 0xff}
	for name, c := range map[string]struct {
		input [][]byte
		want  error
	}{
		"another protocol":     {[][]byte{[]byte("GET / HTTP/1.1\r\n\r\n")}, ErrProtocol},
		"endless negotiation":  {[][]byte{tls, tls, tls}, ErrProtocol},
		"not for replication":  {[][]byte{plain}, errors.ErrUnsupported},
		"SQL":                  {[][]byte{hello, pt.Query("SELECT 1")}, errors.ErrUnsupported},
		"empty command":        {[][]byte{hello, pt.Query("")}, errors.ErrUnsupported},
		"unknown setting":      {[][]byte{hello, pt.Query("SHOW port")}, errors.ErrUnsupported},
		"slot":                 {[][]byte{hello, pt.Query("START_REPLICATION SLOT a 0/100000")}, errors.ErrUnsupported},
		"another timeline":     {[][]byte{hello, pt.Query("START_REPLICATION 0/100000 TIMELINE 2")}, errors.ErrUnsupported},
		"no position":          {[][]byte{hello, pt.Query("START_REPLICATION PHYSICAL")}, errors.ErrUnsupported},
		"bad position":         {[][]byte{hello, pt.Query("START_REPLICATION 100000")}, ErrProtocol},
		"future position":      {[][]byte{hello, pt.Query("START_REPLICATION 1/0")}, ErrProtocol},
		"removed position":     {[][]byte{hello, pt.Query("START_REPLICATION 0/0")}, ErrRemoved},
		"reply out of turn":    {[][]byte{hello, pt.Reply(1, 1, 1)}, ErrProtocol},
		"huge command":         {[][]byte{hello, huge}, ErrProtocol},
		"huge reply":           {[][]byte{hello, start, huge}, ErrProtocol},
		"negative length":      {[][]byte{hello, start, {'d', 0xff, 0, 0, 0}}, ErrProtocol},
		"empty reply":          {[][]byte{hello, start, pt.CopyData(nil)}, ErrProtocol},
		"short reply":          {[][]byte{hello, start, pt.CopyData([]byte("r123"))}, ErrProtocol},
		"reply beyond the log": {[][]byte{hello, start, pt.Reply(0, logEnd+1, 0)}, ErrProtocol},
		"command in a stream":  {[][]byte{hello, start, start}, ErrProtocol},
		"torn reply":           {[][]byte{hello, start, pt.Reply(1, 1, 1)[:20]}, io.ErrUnexpectedEOF},
	} {
		peer := pt.Dial(t, addr)
		peer.Send(c.input...)
		_ = peer.CloseWrite() // it may have been dropped already
		if err := <-dropped; !errors.Is(err, c.want) {
			t.Errorf("%s: dropped for %v, want %v", name, err, c.want)
		}
	}
	pt.Stream(t, addr, "s1", logEnd-10).AwaitLog(logEnd)
}

func TestConnectionsAreBounded(t *testing.T) {
	addr, dropped := serve(t, sendAllThenRead)
	for range MaxConnections {
		pt.Stream(t, addr, "s", logEnd)
	}
	if _, err := pt.Dial(t, addr).Read(make([]byte, 1)); !Disconnected(err) {
		t.Errorf("the extra peer read %v", err)
	}
	if err := <-dropped; !strings.Contains(err.Error(), "connections") {
		t.Error(err)
	}
}

func TestStreamAnswersPingsAndReturnsToCommands(t *testing.T) {
	addr, _ := serve(t, sendAllThenRead)
	peer := pt.Stream(t, addr, "s1", logEnd)
	ping := pt.Reply(logEnd, logEnd, 0)
	ping[len(ping)-1] = 1
	peer.Send(pt.CopyData(append([]byte{tagFeedback}, make([]byte, feedbackLen-1)...)), ping)
	if got := pt.Await[*pgproto3.CopyData](peer).Data; got[0] != tagKeepalive || field(got, 0) != logEnd {
		t.Errorf("a ping was answered with %q", got)
	}
	peer.Send(pt.Encode(&pgproto3.CopyDone{}), pt.Query("IDENTIFY_SYSTEM"))
	pt.Await[*pgproto3.CopyDone](peer)
	if got := pt.Await[*pgproto3.DataRow](peer).Values[2]; string(got) != "0/400005" {
		t.Errorf("the log ends at %s", got)
	}
}

func TestNextKeepsAHalfArrivedReply(t *testing.T) {
	halfRead := make(chan struct{})
	addr, dropped := serve(t, func(s *Stream) error {
		if _, _, err := s.Next(true); err != nil {
			return err
		}
		if reply, ok, err := s.Next(false); ok || err != nil {
			t.Errorf("half a reply gave %v, %v, %v", reply, ok, err)
		}
		close(halfRead)
		if reply, _, err := s.Next(true); err != nil || reply != (Reply{6, 5, 4}) {
			t.Errorf("the whole reply gave %v, %v", reply, err)
		}
		return io.EOF
	})
	peer, second := pt.Stream(t, addr, "s1", logEnd), pt.Reply(6, 5, 4)
	peer.Send(pt.Reply(3, 2, 1), second[:15])
	<-halfRead
	peer.Send(second[15:])
	if err := <-dropped; !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

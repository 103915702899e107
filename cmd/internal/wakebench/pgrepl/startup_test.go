//go:build linux

package pgrepl

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	pt "github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl/pgrepltest"
)

const replicating = "user\x00u\x00replication\x00true\x00"

func startupPacket(major, minor uint32, body string) []byte {
	packet := binary.BigEndian.AppendUint32(nil, uint32(8+len(body)))
	return append(binary.BigEndian.AppendUint32(packet, major<<16|minor), body...)
}

// The answers are the bytes that PostgreSQL 15 sends.
func TestNewerMinorVersionsAndOptionsAreNegotiated(t *testing.T) {
	const (
		accepted  = "R\x00\x00\x00\x08\x00\x00\x00\x00"
		options   = "_pq_.z\x001\x00_pq_.a\x00\x00"
		noOptions = "v\x00\x00\x00\x0c\x00\x03\x00\x00\x00\x00\x00\x00"
		twoNames  = "v\x00\x00\x00\x1a\x00\x03\x00\x00\x00\x00\x00\x02_pq_.z\x00_pq_.a\x00"
	)
	addr, _ := serve(t, sendAllThenRead)
	for name, c := range map[string]struct {
		before  []byte
		minor   uint32
		options string
		want    string
	}{
		"3.0":                 {want: accepted},
		"3.1":                 {minor: 1, want: noOptions + accepted},
		"3.2":                 {minor: 2, want: noOptions + accepted},
		"3.9999":              {minor: 9999, want: noOptions + accepted},
		"3.0 with options":    {options: options, want: twoNames + accepted},
		"3.9999 with options": {minor: 9999, options: options, want: twoNames + accepted},
		"3.9999 after TLS":    {before: pt.Encode(&pgproto3.SSLRequest{}), minor: 9999, want: "N" + noOptions + accepted},
	} {
		t.Run(name, func(t *testing.T) {
			peer := pt.Dial(t, addr)
			peer.Send(c.before, startupPacket(3, c.minor, replicating+c.options+"\x00"),
				pt.Query("START_REPLICATION "+formatPosition(logEnd-10)))
			got := make([]byte, len(c.want))
			if _, err := io.ReadFull(peer, got); err != nil || string(got) != c.want {
				t.Fatalf("got %q, %v; want %q", got, err, c.want)
			}
			peer.AwaitLog(logEnd)
		})
	}
}

func TestBadStartupIsRefusedWithItsCode(t *testing.T) {
	addr, _ := serve(t, sendAllThenRead)
	for name, c := range map[string]struct {
		packet []byte
		code   string
	}{
		"4.0":           {startupPacket(4, 0, replicating+"\x00"), codeNotSupported},
		"no terminator": {startupPacket(3, 0, replicating), codeProtocolViolation},
		"no value":      {startupPacket(3, 9999, replicating+"_pq_.a\x00"), codeProtocolViolation},
		"more after it": {startupPacket(3, 0, replicating+"\x00a\x00\x00"), codeProtocolViolation},
		"too short":     {[]byte{0, 0, 0, 7}, codeProtocolViolation},
	} {
		peer := pt.Dial(t, addr)
		peer.Send(c.packet)
		if got := pt.Await[*pgproto3.ErrorResponse](peer); got.Code != c.code {
			t.Errorf("%s: %+v, want code %s", name, got, c.code)
		}
	}
}

func FuzzStartupIsReadOrRefused(f *testing.F) {
	f.Add(uint32(3), uint32(9999), replicating+"_pq_.a\x00b\x00\x00")
	f.Add(uint32(1234), uint32(5679), "")
	f.Fuzz(func(t *testing.T, major, minor uint32, body string) {
		_, err := readStartup(bytes.NewReader(startupPacket(major, minor, body)))
		if err != nil && !errors.Is(err, ErrProtocol) && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, errWantsEncryption) {
			t.Error(err)
		}
	})
}

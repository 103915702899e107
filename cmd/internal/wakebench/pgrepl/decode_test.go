//go:build linux

package pgrepl

import (
	"bytes"
	"io"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	pt "github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl/pgrepltest"
)

// pgproto3 decodes every kind of message before the server can refuse it, so a
// panic there would let any peer end the run.
func FuzzNoMessagePanicsTheServer(f *testing.F) {
	f.Add(pt.Reply(3, 2, 1)[0], pt.Reply(3, 2, 1)[5:])
	for _, kind := range []byte("BCDEFfdcHPpQSX") {
		for n := range 16 {
			f.Add(kind, bytes.Repeat([]byte{0, 1}, n)[:n])
		}
	}
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		frame := pt.CopyData(body)
		frame[0] = kind
		_, _ = readStartup(bytes.NewReader(frame[1:]))
		message, _ := pgproto3.NewBackend(bytes.NewReader(frame), io.Discard).Receive()
		if copied, ok := message.(*pgproto3.CopyData); ok {
			var s Stream
			s.sent.Store(logEnd)
			if err := s.take(copied.Data); err == nil && max(s.latest.Write, s.latest.Flush, s.latest.Apply) > logEnd {
				t.Errorf("accepted %+v", s.latest)
			}
		}
	})
}

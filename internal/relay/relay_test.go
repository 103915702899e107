package relay

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/shm"
)

func TestRecordKeepsCodeErrnoAndBoundedText(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want shm.PeerError
	}{
		"text":           {errors.New("no"), shm.PeerError{Text: "no"}},
		"errno":          {fmt.Errorf("sync: %w", syscall.EIO), shm.PeerError{Errno: syscall.EIO, Text: "sync: " + syscall.EIO.Error()}},
		"code":           {fmt.Errorf("log: %w", &shm.PeerError{Code: -7, Text: "full"}), shm.PeerError{Code: -7, Text: "log: full"}},
		"long":           {errors.New(strings.Repeat("x", 70000)), shm.PeerError{Text: strings.Repeat("x", 118)}},
		"torn character": {errors.New(strings.Repeat("€", 40)), shm.PeerError{Text: strings.Repeat("€", 39)}},
		"nil PeerError":  {(*shm.PeerError)(nil), shm.PeerError{Text: "<nil>"}},
		"nil wrapper":    {(*fs.PathError)(nil), shm.PeerError{Text: "<nil>"}},
	} {
		record := Encode(c.err)
		if got, ok := errors.AsType[*shm.PeerError](record.Decode()); !ok || *got != c.want {
			t.Errorf("%s: got %#v, want %#v", name, got, c.want)
		}
	}
}

func TestDamagedLengthIsBounded(t *testing.T) {
	record := Record{length: 1<<16 - 1}
	if n := len(record.Decode().Error()); n != len(record.text) {
		t.Fatalf("the text has %d bytes, want %d", n, len(record.text))
	}
}

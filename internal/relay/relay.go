// Package relay stores an error in a segment.
package relay

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/wakeup/wakeup/shm"
)

// A Record is a shm.PeerError in 128 bytes.
type Record struct {
	code   int32
	errno  uint32
	length uint16
	text   [118]byte
}

// Encode keeps what it can of err.
func Encode(err error) (r Record) {
	// The caller has members waiting, so it must survive an error whose methods
	// panic, as those of a nil pointer do. Sprint survives by itself.
	r.length = uint16(copy(r.text[:], fmt.Sprint(err)))
	defer func() { _ = recover() }()
	if peer, ok := errors.AsType[*shm.PeerError](err); ok {
		r.code = peer.Code
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		r.errno = uint32(errno)
	}
	return r
}

// Decode returns the error, without any character that the cut tore.
func (r *Record) Decode() error {
	text := r.text[:min(int(r.length), len(r.text))]
	return &shm.PeerError{Code: r.code, Errno: syscall.Errno(r.errno), Text: strings.ToValidUTF8(string(text), "")}
}

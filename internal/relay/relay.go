// Package relay stores an error in a segment.
package relay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"syscall"

	"github.com/wakeup/wakeup/shm"
)

// A Record is a shm.PeerError, and the Known errors that its original matched.
//
//	bytes 0-3   the code
//	bytes 4-7   the errno
//	byte  8     the length of the text
//	byte  9     how many errors it matched
//	then        a checksum of each one's message, and the text in the rest
type Record [128]byte

const (
	codeAt, errnoAt, lengthAt, matchesAt, bodyAt = 0, 4, 8, 9, 10

	sumSize    = 4
	maxMatches = 4
)

// Known is the errors that keep their identity in a Record. They are named by their
// messages, so processes need not list them in one order. The zero Known is empty.
type Known struct {
	errs []error
	sums []uint32
}

// Know returns a Known, unless two of errs could not be told apart.
func Know(errs []error) (Known, error) {
	k := Known{errs: slices.Clone(errs)}
	for i, err := range errs {
		if err == nil {
			return Known{}, fmt.Errorf("the config's Errors[%d] is nil", i)
		}
		sum := crc32.ChecksumIEEE([]byte(err.Error()))
		if twin := slices.Index(k.sums, sum); twin >= 0 {
			return Known{}, fmt.Errorf("the config's Errors[%d] and Errors[%d] cannot be told apart by their messages, %q and %q",
				twin, i, errs[twin].Error(), err.Error())
		}
		k.sums = append(k.sums, sum)
	}
	return k, nil
}

// Encode keeps what it can of err.
func (k Known) Encode(err error) (r Record) {
	body := r[bodyAt:]
	// The caller has members waiting, so it must survive an error whose methods
	// panic, as those of a nil pointer do. Sprint survives by itself.
	defer func() {
		_ = recover()
		r[lengthAt] = byte(copy(body, fmt.Sprint(err)))
	}()
	for i, known := range k.errs {
		if r[matchesAt] < maxMatches && errors.Is(err, known) {
			binary.NativeEndian.PutUint32(body, k.sums[i])
			body = body[sumSize:]
			r[matchesAt]++
		}
	}
	if peer, ok := errors.AsType[*shm.PeerError](err); ok {
		binary.NativeEndian.PutUint32(r[codeAt:], uint32(peer.Code))
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		binary.NativeEndian.PutUint32(r[errnoAt:], uint32(errno))
	}
	return r
}

// Decode returns the error, without any character that the cut tore.
func (k Known) Decode(r *Record) error {
	body := r[bodyAt:]
	var chain []error
	for range min(r[matchesAt], maxMatches) {
		if i := slices.Index(k.sums, binary.NativeEndian.Uint32(body)); i >= 0 {
			chain = append(chain, k.errs[i])
		}
		body = body[sumSize:]
	}
	peer := &shm.PeerError{
		Code:  int32(binary.NativeEndian.Uint32(r[codeAt:])),
		Errno: syscall.Errno(binary.NativeEndian.Uint32(r[errnoAt:])),
		Text:  strings.ToValidUTF8(string(body[:min(int(r[lengthAt]), len(body))]), ""),
	}
	if chain == nil {
		return peer
	}
	return &recognized{slices.Insert(chain, 0, error(peer))}
}

// A recognized error is a *shm.PeerError, and then the Known errors that it matches.
type recognized struct{ chain []error }

func (e *recognized) Error() string   { return e.chain[0].Error() }
func (e *recognized) Unwrap() []error { return e.chain }

package primitive

// This file carries an error from a leader to a caller, through a segment if need be.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/shm"
)

// An ErrorRecord is a shm.PeerError, and the known errors that its original matched.
//
//	bytes 0-3   the code
//	bytes 4-7   the errno
//	byte  8     the length of the text
//	byte  9     how many errors it matched
//	then        a checksum of each one's message, and the text in the rest
type ErrorRecord [128]byte

const (
	codeAt, errnoAt, lengthAt, matchesAt, bodyAt = 0, 4, 8, 9, 10

	sumSize    = 4
	maxListed  = 4 // of a config's errors, for one ErrorRecord
	maxMatches = (len(ErrorRecord{}) - bodyAt) / sumSize
)

// KnownErrors is the errors that keep their identity in an ErrorRecord. They are named by their
// messages, so processes need not list them in one order. The zero KnownErrors has the library's.
type KnownErrors struct{ listed []named }

type named struct {
	err error
	sum uint32
}

// library has sums of its own, so that a user's error with the same message is another.
var library = sync.OnceValue(func() (all []named) {
	for _, err := range errs.Library {
		all = append(all, named{err, ^crc32.ChecksumIEEE([]byte(err.Error()))})
	}
	return all
})

// KnowErrors returns a KnownErrors, unless two of list could not be told apart.
func KnowErrors(list []error) (k KnownErrors, _ error) {
	for i, err := range list {
		if err == nil {
			return KnownErrors{}, fmt.Errorf("the listed Errors[%d] is nil", i)
		}
		sum := crc32.ChecksumIEEE([]byte(err.Error()))
		if twin := indexOf(k.listed, sum); twin >= 0 {
			return KnownErrors{}, fmt.Errorf("the listed Errors[%d] and Errors[%d] cannot be told apart by their messages, %q and %q",
				twin, i, list[twin].Error(), err.Error())
		}
		k.listed = append(k.listed, named{err, sum})
	}
	return k, nil
}

func indexOf(list []named, sum uint32) int {
	return slices.IndexFunc(list, func(n named) bool { return n.sum == sum })
}

// Encode keeps what it can of err.
func (k KnownErrors) Encode(err error) (r ErrorRecord) {
	body := r[bodyAt:]
	// The caller has members waiting, so it must survive an error whose methods
	// panic, as those of a nil pointer do. Sprint survives by itself.
	defer func() {
		_ = recover()
		r[lengthAt] = byte(copy(body, fmt.Sprint(err)))
	}()
	match := func(list []named, most int) {
		for _, known := range list {
			if int(r[matchesAt]) < most && errors.Is(err, known.err) {
				binary.NativeEndian.PutUint32(body, known.sum)
				body = body[sumSize:]
				r[matchesAt]++
			}
		}
	}
	match(k.listed, maxListed)
	match(library(), maxMatches)
	if peer, ok := errors.AsType[*shm.PeerError](err); ok {
		binary.NativeEndian.PutUint32(r[codeAt:], uint32(peer.Code))
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		binary.NativeEndian.PutUint32(r[errnoAt:], uint32(errno))
	}
	return r
}

// Decode returns the error, without any character that the cut tore.
func (k KnownErrors) Decode(r *ErrorRecord) error {
	body := r[bodyAt:]
	var chain []error
	for range min(int(r[matchesAt]), maxMatches) {
		for _, list := range [...][]named{k.listed, library()} {
			if i := indexOf(list, binary.NativeEndian.Uint32(body)); i >= 0 {
				chain = append(chain, list[i].err)
			}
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
	return LeaderError(&recognized{slices.Insert(chain, 0, error(peer))})
}

// A recognized error is a *shm.PeerError, and then the known errors that it matches.
type recognized struct{ chain []error }

func (e *recognized) Error() string   { return e.chain[0].Error() }
func (e *recognized) Unwrap() []error { return e.chain }

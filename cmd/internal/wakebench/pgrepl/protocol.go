//go:build linux

// Package pgrepl speaks enough of PostgreSQL's physical streaming protocol to
// serve a log to pg_receivewal, and to follow such a log as a standby.
//
// There is one timeline, no replication slot, no TLS and no authentication, so
// both sides refuse any address but loopback.
package pgrepl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// SegmentSize is the wal_segment_size that standbys are told: the smallest
// that PostgreSQL allows. pg_receivewal always starts at a multiple of it.
const SegmentSize = 1 << 20

const (
	maxLogChunk       = 128 << 10 // log bytes in one message, as in PostgreSQL
	maxStandbyMessage = 1 << 10   // a command or a reply
	maxPrimaryMessage = logDataHeaderLen + maxLogChunk
)

// The first byte of a CopyData message says what it carries.
const (
	tagLogData   = 'w'
	tagKeepalive = 'k'
	tagReply     = 'r'
	tagFeedback  = 'h'

	logDataHeaderLen = 1 + 3*8     // start, end of the log, clock
	keepaliveLen     = 1 + 2*8 + 1 // end of the log, clock, answer wanted
	replyLen         = 1 + 4*8 + 1 // write, flush, apply, clock, answer wanted
	feedbackLen      = 1 + 8 + 4*4 // clock, two transaction IDs with their epochs
)

// SQLSTATE codes.
const (
	codeNotSupported      = "0A000"
	codeProtocolViolation = "08P01"
	codeUndefinedFile     = "58P01"
)

var (
	// ErrGoodbye means that the standby ended the stream in good order.
	ErrGoodbye = errors.New("the standby ended the stream")
	// ErrProtocol means that the peer sent something invalid or unexpected.
	ErrProtocol = errors.New("protocol violation")
	// ErrRemoved means that the log no longer has the position a standby needs.
	ErrRemoved = errors.New("that part of the log has been removed")
)

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

// Reply says how far a standby has got. Zero means "not known".
type Reply struct {
	Write, Flush, Apply uint64
}

func appendReply(dst []byte, r Reply) []byte {
	return append(appendFields(dst, tagReply, r.Write, r.Flush, r.Apply, clock()), 0)
}

func appendFields(dst []byte, tag byte, fields ...uint64) []byte {
	dst = append(dst, tag)
	for _, f := range fields {
		dst = binary.BigEndian.AppendUint64(dst, f)
	}
	return dst
}

// field returns the i-th 64-bit field after a message's tag.
func field(message []byte, i int) uint64 {
	return binary.BigEndian.Uint64(message[1+8*i:])
}

// clock returns PostgreSQL's timestamp: microseconds since 2000.
func clock() uint64 {
	const unixAt2000 = 946_684_800
	return uint64(time.Now().UnixMicro() - unixAt2000*1e6)
}

func formatPosition(pos uint64) string {
	return fmt.Sprintf("%X/%X", pos>>32, uint32(pos))
}

func parsePosition(s string) (uint64, error) {
	high, low, _ := strings.Cut(s, "/")
	h, errHigh := strconv.ParseUint(high, 16, 32)
	l, errLow := strconv.ParseUint(low, 16, 32)
	if errHigh != nil || errLow != nil {
		return 0, violation("%q is not a log position", s)
	}
	return h<<32 | l, nil
}

//go:build linux

package commit

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

// A request is an id and then a body, which may be empty. The body is noise
// that is its writer's own, and ends in as much of the id again as fits, so
// that no request can pass for another at either end.
//
// A reply is the request's id, with the CRC-32C of the body folded into the
// number of the commit. The leader reads every byte to make it; the client
// needs to read only the last few, as the rest never change. A longer reply has a body too,
// made in the same way, all of which the client checks.

// ReplySize returns the length of every reply of a run.
func ReplySize(spec wakebench.Spec) int { return max(spec.Reply, idSize) }

// RequestSize returns the length of every request of a run.
func RequestSize(spec wakebench.Spec) int { return max(spec.Payload, idSize) }

// An id names a commit: its client in the low half, and in the high half its
// number among that client's, which wraps.
type id uint64

const idSize = 8

func idOf(client, commit uint32) id { return id(commit)<<32 | id(client) }

func (i id) client() uint32 { return uint32(i) }
func (i id) commit() uint32 { return uint32(i >> 32) }

// reply inverts the sum, so that an echo is no answer to an empty body.
func (i id) reply(bodySum uint32) id { return i ^ id(^bodySum)<<32 }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// answer returns the reply to a request of at least idSize bytes.
func answer(request []byte) id {
	var sum uint32
	if len(request) > idSize {
		sum = crc32.Checksum(request[idSize:], castagnoli)
	}
	return id(binary.LittleEndian.Uint64(request)).reply(sum)
}

// An author writes requests, or replies, in one buffer.
type author struct {
	message  []byte
	tail     []byte // the end of the body, which repeats the id
	fixedSum uint32 // of the body before tail
}

func newAuthor(size int, seed uint32) author {
	// Whole cache lines, because neighbours run on other cores.
	request := make([]byte, size, (size+63)&^63)
	fixed := request[idSize:max(size-idSize, idSize)]
	noise := rand.NewPCG(uint64(seed), 0)
	for rest := fixed; len(rest) > 0; {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], noise.Uint64())
		rest = rest[copy(rest, word[:]):]
	}
	return author{request, request[idSize+len(fixed):], crc32.Checksum(fixed, castagnoli)}
}

// write returns a message, which is good until the author's next call.
func (a *author) write(i id) []byte {
	a.stamp(a.message, i)
	return a.message
}

// stamp makes a copy of one of the author's messages into that for i.
func (a *author) stamp(message []byte, i id) {
	binary.LittleEndian.PutUint64(message, uint64(i))
	if len(a.tail) > 0 {
		copy(message[len(message)-len(a.tail):], message[:idSize])
	}
}

// replyTo returns how the reply to the request with id i begins.
func (a *author) replyTo(i id) id {
	var sum uint32
	if len(a.tail) > 0 {
		a.write(i)
		sum = crc32.Update(a.fixedSum, castagnoli, a.tail)
	}
	return i.reply(sum)
}

// newReplier returns the author of a run's replies.
func newReplier(spec wakebench.Spec) author { return newAuthor(ReplySize(spec), math.MaxUint32) }

// wrote reports whether message is what write would return for i. It changes nothing.
func (a *author) wrote(message []byte, i id) bool {
	if len(message) != len(a.message) || id(binary.LittleEndian.Uint64(message)) != i {
		return false
	}
	tail := len(message) - len(a.tail)
	return len(a.tail) == 0 || bytes.Equal(message[idSize:tail], a.message[idSize:tail]) && bytes.Equal(message[tail:], message[:len(a.tail)])
}

// wrongReply explains a reply that does not answer the request with id i.
func wrongReply(reply []byte, size int, i id) error {
	if len(reply) != size {
		return fmt.Errorf("wrong reply: commit %d got %d bytes, not %d", i.commit(), len(reply), size)
	}
	if other := id(binary.LittleEndian.Uint64(reply)).client(); other != i.client() {
		return fmt.Errorf("wrong reply: commit %d got one for client %d", i.commit(), other)
	}
	return fmt.Errorf("wrong reply: commit %d got one that does not match its request", i.commit())
}

//go:build linux

package commit

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

// A request is an id and then a body, which may be empty. The body is noise
// that is its writer's own, and ends in as much of the id again as fits, so
// that no request can pass for another at either end.
//
// A reply is the request's id, with the CRC-32C of the body folded into the
// number of the commit. The leader reads every byte to make it; the client
// needs to read only the last few, as the rest never change.

// ReplySize is the length of every reply.
const ReplySize = idSize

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

// An author writes requests in one buffer, and checks the replies to them.
type author struct {
	request  []byte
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

// write returns a request, which is good until the author's next call.
func (a *author) write(i id) []byte {
	binary.LittleEndian.PutUint64(a.request, uint64(i))
	if len(a.tail) > 0 {
		copy(a.tail, a.request[:idSize])
	}
	return a.request
}

// answers reports whether reply is the right one for the request with id i.
func (a *author) answers(reply []byte, i id) bool {
	var sum uint32
	if len(a.tail) > 0 {
		a.write(i)
		sum = crc32.Update(a.fixedSum, castagnoli, a.tail)
	}
	return len(reply) == ReplySize && id(binary.LittleEndian.Uint64(reply)) == i.reply(sum)
}

// wrongReply explains a reply that does not answer the request with id i.
func wrongReply(reply []byte, i id) error {
	if len(reply) != ReplySize {
		return fmt.Errorf("wrong reply: commit %d got %d bytes, not %d", i.commit(), len(reply), ReplySize)
	}
	if other := id(binary.LittleEndian.Uint64(reply)).client(); other != i.client() {
		return fmt.Errorf("wrong reply: commit %d got one for client %d", i.commit(), other)
	}
	return fmt.Errorf("wrong reply: commit %d got one that does not match its request", i.commit())
}

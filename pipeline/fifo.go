package pipeline

import (
	"math"
	"math/bits"

	"github.com/wakeup/wakeup/internal/table"
)

// A fifo holds numbered messages, each in one piece, from one writer to one reader. It
// has no cursor: the spans of the oldest and the newest say which bytes are in use. So
// a writer can be replaced at any instant by one that knows only those two numbers.
type fifo struct {
	spans []span // a power of two of them
	bytes []byte
}

type span struct{ offset, length uint32 }

func (s span) end() int { return int(s.offset) + int(s.length) }

// positions rounds a number of messages up to a fifo's.
func positions(messages int) uint32 { return 1 << bits.Len(uint(messages-1)) }

// place takes no more of buffer than the messages could fill.
func (f *fifo) place(l *table.Layout, messages, longest, buffer int) {
	f.spans = table.PlaceSlice[span](l, positions(messages))
	f.bytes = table.PlaceSlice[byte](l, uint32(max(min(buffer, (messages+1)*longest+1), longest)))
}

func (f *fifo) position(number uint64) uint64 { return number & uint64(len(f.spans)-1) }

// room is the bytes that a writer knows to be free: from at to limit, and then from 0 to
// spare. It stays true as messages are read, though it may fall short.
type room struct{ at, limit, spare int }

const none = -1

// roomAfter returns the room beside the messages from oldest up to next.
func (f *fifo) roomAfter(oldest, next uint64) room {
	if next == oldest {
		return room{0, len(f.bytes), none} // start again with the bytes that are likeliest in cache
	}
	return f.roomBeside(f.extentOf(oldest, next))
}

// An extent is where some messages begin, above where they end. It may wrap.
type extent uint64

func (f *fifo) extentOf(oldest, next uint64) extent {
	return extent(f.spans[f.position(oldest)].offset)<<32 | extent(min(f.spans[f.position(next-1)].end(), math.MaxUint32))
}

// through returns the extent from where e begins to where a later one ends.
func (e extent) through(later extent) extent { return e&^math.MaxUint32 | later&math.MaxUint32 }

func (f *fifo) roomBeside(e extent) room {
	// Stop short of the tail, or a full fifo would look like one of empty messages.
	switch head, tail := int(uint32(e)), int(e>>32); {
	case max(head, tail) > len(f.bytes):
		return room{0, none, none}
	case head < tail:
		return room{head, tail - 1, none}
	default:
		return room{head, len(f.bytes), tail - 1}
	}
}

// take returns where the next message goes, if there is room for it.
func (r *room) take(length int) (at int, ok bool) {
	if r.at+length > r.limit {
		if length > r.spare {
			return 0, false
		}
		*r = room{0, r.spare, none}
	}
	at = r.at
	r.at += length
	return at, true
}

// setSpan says that a message lies where take said.
func (f *fifo) setSpan(number uint64, at, length int) {
	s := &f.spans[f.position(number)]
	s.offset, s.length = uint32(at), uint32(length)
}

func (f *fifo) put(number uint64, at int, message []byte) {
	f.setSpan(number, at, len(message))
	copy(f.bytes[at:], message)
}

// putAll stops at the first request that is too long, or does not fit. It returns how many it put.
func (f *fifo) putAll(first uint64, free *room, requests []Request, longest int) int {
	for i := range requests {
		data := requests[i].Data
		if len(data) > longest {
			return i
		}
		at, ok := free.take(len(data))
		if !ok {
			return i
		}
		f.put(first+uint64(i), at, data)
	}
	return len(requests)
}

// holds is false for a span that is damaged.
func (f *fifo) holds(s span) bool { return s.end() <= len(f.bytes) }

func (f *fifo) at(s span) []byte { return f.bytes[s.offset:s.end():s.end()] }

// used returns the bytes from message oldest up to next. It is for metrics: the writer
// may be overwriting what it reads, which can only make one reading wrong.
//
//go:norace
func (f *fifo) used(oldest, next uint64) uint64 {
	if oldest >= next || len(f.spans) == 0 {
		return 0
	}
	mask := uint64(len(f.spans) - 1)
	newest := f.spans[(next-1)&mask]
	n := int(newest.offset) + int(newest.length) - int(f.spans[oldest&mask].offset)
	if n < 0 {
		n += len(f.bytes)
	}
	return uint64(min(max(n, 0), len(f.bytes)))
}

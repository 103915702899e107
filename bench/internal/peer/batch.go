//go:build linux

package peer

// A batch is all of a [commit.Batch] but Release: requests in place, from
// several sources, each of which gathers its replies.
type batch struct {
	requests [][]byte
	sources  []*source
	replying int // index of the source that gets the next reply
}

// A source is a connection's or a stream's share of a batch.
type source struct {
	end     int    // index after that of its last request
	replies []byte // frames
}

func newBatch(requests int) batch { return batch{requests: make([][]byte, 0, requests)} }

func (b *batch) reset() { *b = batch{requests: b.requests[:0], sources: b.sources[:0]} }

// add takes the whole frames, and returns what follows them.
func (b *batch) add(from *source, frames []byte) (rest []byte) {
	requests := b.requests
	request, rest, ok := cutFrame(frames)
	for ; ok; request, rest, ok = cutFrame(rest) {
		requests = append(requests, request)
	}
	b.requests, b.sources, from.end = requests, append(b.sources, from), len(requests)
	return rest
}

func (b *batch) Len() int             { return len(b.requests) }
func (b *batch) Request(i int) []byte { return b.requests[i] }

func (b *batch) Reply(i int, reply []byte) error {
	for i >= b.sources[b.replying].end {
		b.replying++
	}
	to := b.sources[b.replying]
	to.replies = appendFrame(to.replies, reply)
	return nil
}

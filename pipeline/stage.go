package pipeline

// An answer that cannot be placed in its lane is staged in the leader's memory, until the release.

import "github.com/wakeup/wakeup/internal/primitive"

// An answer is one that is staged. The zero answer is none.
type answer struct {
	at       int // in replies, or in failures
	length   uint32
	verdict  verdict
	released bool // ahead of its batch
}

// isReady is false of an oversized reply, which another may yet replace.
func (a answer) isReady() bool { return !a.released && (a.verdict == replied || a.verdict == failed) }

// stage returns the answer to request i, which from now on is not placed.
func (b *batch) stage(i int) *answer {
	if b.places() {
		b.unplace(i)
	}
	return b.staged(i)
}

func (b *batch) staged(i int) *answer {
	if answers := &b.answers; i >= len(answers.Items) {
		b.checkIndex(i)
		if cap(answers.Items) < b.len {
			answers.Grow(b.len - len(answers.Items)) // once, or a large batch would leave several times its size as garbage
		}
		for len(answers.Items) <= i {
			answers.Items = append(answers.Items, answer{})
		}
	}
	return &b.answers.Items[i]
}

func (b *batch) keepReply(reply []byte) answer {
	at := len(b.replies.Items)
	b.replies.AppendAll(reply)
	return answer{at: at, length: uint32(len(reply)), verdict: replied}
}

func (b *batch) keepFailure(err error) answer {
	c := b.core
	if c.heap != nil {
		b.failures.Append(primitive.LeaderError(err))
		return answer{at: len(b.failures.Items) - 1, verdict: failed}
	}
	record := c.known.Encode(err)
	a := b.keepReply(record[:])
	a.verdict = failed
	return a
}

func (b *batch) failAll(err error) {
	b.placer = placer{}
	for i := range b.runs.Items {
		b.runs.Items[i].placed = 0
	}
	b.staged(b.len - 1)
	failure := b.keepFailure(err)
	for i := range b.answers.Items {
		if a := &b.answers.Items[i]; !a.released {
			*a = failure
		}
	}
}

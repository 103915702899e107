package pipeline

// Serve has one batch at a time, and is done with it before it resigns. So between Take and
// Release nothing else writes the answers of a lane that has no earlier run open, and Reply
// can put them straight there, past those that are published. The release publishes them, or
// forgets them if it has an error.
//
// Only the leading replies of a run are placed, since a fifo's bytes are in the order of its
// messages. From the first that is skipped, fails or does not fit, the rest are staged in the
// leader's memory. So are all of Lead's, whose batches overtake each other and may outlive it.

import "github.com/wakeup/wakeup/internal/hook"

// A placer writes the replies of one run, and labels them as it stops.
type placer struct {
	next, end int // in the batch; it is idle if they are equal
	longest   int // Config.MaxReply
	free      room
	base      uint64 // added to a place in the batch, it numbers the answer
	answers   fifo
	run       *run
}

// place reports false if the reply is not the next, or does not fit.
func (p *placer) place(i int, reply []byte) bool {
	if i != p.next || i == p.end {
		return false
	}
	at, ok := p.free.take(len(reply))
	if ok {
		p.next++
		p.answers.put(p.base+uint64(i), at, reply)
		hook.At("pipeline.reply.placed")
	}
	return ok
}

func (p *placer) stop() {
	r := p.run
	if r == nil {
		return
	}
	r.placed, p.run, p.end = p.next-r.from, nil, p.next
	labels, first, label := r.account.lane.labels, p.base+uint64(r.from), labelFor(r.first).with(replied)
	for n := range uint64(r.placed) {
		labels[(first+n)&uint64(len(labels)-1)] = label + labelFor(n)
	}
}

// places is false once Serve has ended, so that a later Reply to a batch that was left open does no harm.
func (b *batch) places() bool { return b.placing && !b.leader.ended.Load() }

// startPlacing reports whether request i begins a run whose replies can be placed.
func (b *batch) startPlacing(i int) bool {
	r := b.runOf(i)
	if !r.mayPlace || i != r.from {
		return false
	}
	p, ln := &b.placer, r.account.lane
	p.stop()
	r.mayPlace = false
	answered := ln.answered.Load()
	free, sound := ln.roomForAnswers(answered, r.len)
	if sound {
		*p = placer{i, i + r.len, b.core.cfg.MaxReply, free, answered - uint64(i), ln.answers, r}
	}
	return sound
}

// unplace comes before an answer to request i is staged. If that was placed, it stages all
// that were placed with it.
func (b *batch) unplace(i int) {
	b.placer.stop()
	r := b.runOf(i)
	if i >= r.from+r.placed {
		return
	}
	ln := r.account.lane
	placed, first := r.placed, ln.answered.Load()
	r.placed = 0
	for n := range placed {
		var reply []byte
		if s := ln.answers.spans[ln.answers.position(first+uint64(n))]; ln.answers.holds(s) {
			reply = ln.answers.at(s)
		} else {
			b.leader.markBroken(ln)
		}
		*b.staged(r.from + n) = b.keepReply(reply)
	}
}

// unplaceAll ends the placing, since a release of part of the batch writes where the placer would.
func (b *batch) unplaceAll() {
	if b.placing {
		for i := range b.runs.Items {
			b.unplace(b.runs.Items[i].from)
		}
		b.placing = false
	}
}

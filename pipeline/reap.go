package pipeline

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/sema"
)

// A reapBuffer is what one Reap returns.
type reapBuffer struct {
	completions table.Buffer[Completion]
	replies     []byte // when it grows, earlier completions keep the old array
}

// reset gives up an array of replies that is far larger than the last Reap needed.
func (b *reapBuffer) reset() {
	if cap(b.replies) > max(16*len(b.replies), 4<<20) {
		b.replies, b.completions = nil, table.Buffer[Completion]{} // which point into it
	}
	b.completions.Truncate()
	b.replies = b.replies[:0]
}

// fail adds a completion that has no reply.
func (b *reapBuffer) fail(tag uint64, err error) {
	b.completions.Append(Completion{Tag: tag, Err: err})
}

// room returns n completions past the last, which are added only by commit.
func (b *reapBuffer) room(n int) []Completion {
	b.completions.Grow(n)
	return b.completions.Items[len(b.completions.Items):][:n]
}

func (b *reapBuffer) commit(n int) {
	b.completions.Items = b.completions.Items[:len(b.completions.Items)+n]
}

// keep replaces their replies by copies.
func (b *reapBuffer) keep(completions []Completion) {
	replies := b.replies
	for i := range completions {
		if c, start := &completions[i], len(replies); c.Err == nil {
			replies = append(replies, c.Reply...)
			c.Reply = replies[start:len(replies):len(replies)]
		}
	}
	b.replies = replies
}

var errReaping = fmt.Errorf("%w: another goroutine is in Reap", sema.ErrBusy)

func (p *conn) reap(ctx context.Context) ([]Completion, error) {
	if p.reaping.Swap(true) {
		return nil, errReaping
	}
	defer p.reaping.Store(false)
	return p.nextCompletions(ctx, false)
}

// nextCompletions is for whoever has set reaping. If that borrows, it must end the loan.
func (p *conn) nextCompletions(ctx context.Context, borrow bool) (_ []Completion, err error) {
	p.reaped.reset()
	for {
		var w *waiter
		p.Lock()
		if p.loan.wanted = borrow; len(p.ready.completions.Items) == 0 {
			p.collectUpTo(collectLimit)
		}
		switch {
		case len(p.ready.completions.Items) != 0, p.closed == nil && !p.host.Closed() && p.hasRoomForRefused():
			p.unreaped, p.refused = p.unreaped-len(p.ready.completions.Items), none
			p.ready, p.reaped, p.loan.wanted = p.reaped, p.ready, false
			p.Unlock()
			return p.reaped.completions.Items, nil
		case p.closed != nil:
			err = p.closed
		case p.host.Closed():
			p.collect()
			p.shut(ErrClosed)
		case p.hasNews(): // those answers held no completion, but the next may
		default:
			if err = ctx.Err(); err == nil {
				w = p.NewWaiter(ctx, 0)
				p.reaper = w
				p.Push(w)
			}
		}
		p.loan.wanted = borrow && err == nil
		if p.Unlock(); err != nil {
			return nil, err
		}
		if w != nil {
			p.Wait(ctx, w)
			_, _ = p.recycle(w) // the next pass finds the same cause, unless a completion outranks it
		}
	}
}

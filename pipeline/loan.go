package pipeline

// ReapFunc borrows its replies where they lie. They count as collected like any others, and
// the lane says which bytes the leader must still leave alone. A loan always leaves room for
// the longest answer, so no request or answer waits for it to end. Replies that would not are copied.
//
// Reap cannot borrow. Its replies must outlast Close, the lane's next owner and the mapping itself.

import (
	"context"
	"sync"

	"github.com/wakeup/wakeup/internal/hook"
)

// A loan is guarded by its conn's lock.
type loan struct {
	wanted     bool   // ReapFunc has yet to take its completions
	bytes      extent // as in the lane
	closeAfter bool   // Close has left the slot to ReapFunc
	ended      sync.Cond
}

// lend extends the loan over the answers that were just collected, from first on, if it can.
func (p *conn) lend(first uint64) bool {
	if !p.loan.wanted {
		return false
	}
	bytes := p.lane.answers.extentOf(first, p.collected)
	if p.loan.bytes != 0 {
		bytes = p.loan.bytes.through(bytes)
	}
	beside := p.lane.answers.roomBeside(bytes)
	if _, fits := beside.take(p.cfg.longestAnswer()); !fits {
		return false
	}
	p.loan.bytes = bytes
	p.lane.lent.Store(uint64(bytes))
	hook.At("pipeline.loan.begun")
	return true
}

func (p *conn) reapFunc(ctx context.Context, use func([]Completion)) error {
	if p.reaping.Swap(true) {
		return errReaping
	}
	defer p.reaping.Store(false)
	completions, err := p.nextCompletions(ctx, true)
	if err != nil {
		return err
	}
	defer p.endLoan()
	use(completions)
	return nil
}

func (p *conn) endLoan() {
	p.Lock()
	lent, closing := p.loan.bytes != 0, p.loan.closeAfter
	if lent {
		p.loan.bytes, p.loan.closeAfter = 0, false
		p.host.SyncRace()
		p.lane.lent.Store(0)
		hook.At("pipeline.loan.ended")
		if p.closed != nil {
			p.leaveLane()
		}
		p.loan.ended.Broadcast()
	}
	if p.Unlock(); closing {
		p.close()
	}
}

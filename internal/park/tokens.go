package park

// A slot's tokens share a word with its sleep bits, so a post publishes the
// token, learns how the owner sleeps and takes on the wake in one step.

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
)

// Post gives a token to the owner that id names. Any wake that it owes goes
// into b or, if b is nil, is paid at once.
func (set *Set) Post(id ID, b *Batch) error {
	c := set.cells.Find(id.Index())
	if c == nil {
		return fmt.Errorf("%w: the set has no slot %d", ErrStale, id.Index())
	}
	set.syncRace()
	for !set.closed.Load() {
		w := c.load()
		if w.generation() != id.Generation() || id.Generation()&1 == 0 {
			break
		}
		if w&tokenBits == tokenBits {
			return fmt.Errorf("%w: a slot holds at most %d", ErrOverflow, MaxTokens)
		}
		if w&armed == 0 {
			if c.swap(w, w+oneToken) {
				set.syncRace()
				return nil
			}
		} else if set.postToSleeper(id.Index(), c, w, b) {
			return nil
		}
	}
	if set.closed.Load() {
		return errs.ErrClosed
	}
	return ErrStale
}

// postToSleeper reports false if it has posted nothing, because the word is no longer w.
func (set *Set) postToSleeper(index uint32, c *cell, w word, b *Batch) bool {
	var now Wakes
	if b == nil {
		b = now.get()
	}
	b.beginStep(set)
	posted := c.swap(w, (w+oneToken)|owed)
	if posted {
		hook.At("slot.post.published")
		b.owe(set, index, c, w)
	}
	now.Flush()
	return posted
}

// TryWait takes a token if there is one.
func (s *Slot) TryWait() bool {
	id := s.ID()
	for {
		w := s.cell.load()
		if w&tokenBits == 0 || w.generation() != id.Generation() {
			return false
		}
		if s.cell.swap(w, w-oneToken) {
			s.set.syncRace()
			return true
		}
	}
}

// Wait takes a token, sleeping until there is one.
func (s *Slot) Wait(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.TryWait() {
		return nil
	}
	if err := s.enter(); err != nil {
		return err
	}
	defer s.exit()
	taken := false
	return s.await(ctx, observe.ForNews, func() bool {
		taken = taken || s.TryWait()
		return taken
	})
}

// Prepare starts a wait for a token in parts.
func (s *Slot) Prepare() (Ticket, error) {
	return Handle{s.set, s}.Prepare(NoWait, func(Call) (Pending, error) {
		return Pending{Word: &s.cell.word, Mask: uint64(tokenBits), Purpose: observe.ForNews}, nil
	})
}

package group

// With Config.WaitOut, a member abandons its item only when it can no longer sleep
// on its slot, as after Close, and then only to a leader in another process. To wait
// for that one would let a stopped peer hold Close up, or a dead one hang it: a
// closing process does not replace leaders.

import (
	"context"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
)

// waitOut is withdraw for a member that must outlast its batch. It also returns why
// the member left, which is cause unless the wait was cut short.
func (c *core[T]) waitOut(call park.Call, e *entry, cause error) (status, error) {
	// A repair may queue the item again, and another leader take it, any number of times.
	for {
		if st := e.load(); st.phase() != taken {
			if found, ok := c.tryWithdraw(e, st); ok {
				return found, cause
			}
			continue
		}
		hook.At("group.waitout.taken")
		if err := call.Await(context.Background(), func() bool { return e.load().phase() != taken }); err != nil {
			c.turn.take()
			defer c.turn.give()
			return c.withdraw(e), err
		}
		hook.At("group.waitout.woken")
	}
}

// A turn is held by this process's leader from before it takes any item until all
// have their results. It is a channel so that testing/synctest sees its waiters sleep.
type turn struct{ held chan struct{} }

func (t *turn) take() { t.held <- struct{}{} }
func (t *turn) give() { <-t.held }

// turns lets all the handles that one set has on a group share a turn.
var turns primitive.Common[*state, turn]

func turnOf(group *state) *turn { return turns.Get(group, &turn{make(chan struct{}, 1)}) }

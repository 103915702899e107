//go:build linux

package groupclear

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// Workload is the groupclear workload.
type Workload struct{}

// Traits implements [wakebench.Workload].
func (Workload) Traits() wakebench.Traits {
	return wakebench.Traits{Name: result.GroupClear, Yields: true}
}

func slots(spec wakebench.Spec) int { return spec.Clients + 1 } // one is the holder's

// Size implements [wakebench.Workload].
func (Workload) Size(spec wakebench.Spec) (int, error) {
	if spec.Clients > maxClients {
		return 0, fmt.Errorf("--clients %d is out of range for groupclear, where each client's snapshot may have a bit for every other: use 1 to %d",
			spec.Clients, maxClients)
	}
	return sema.SetSize(slots(spec)) + procarray.Size(slots(spec)) + shm.SizeOf[stage](spec.Clients), nil
}

// maxClients keeps the snapshots, at up to two bits for each pair of clients, within
// 4 GiB.
const maxClients = 131_072

// Open implements [wakebench.Workload].
func (Workload) Open(env *wakebench.Env) (wakebench.Instance, error) {
	set, err := env.OpenSet(slots(env.Spec), wakebench.AllProcsWake)
	if err != nil {
		return nil, err
	}
	array, err := procarray.Open(set, "groupclear.array", procarray.Config{
		Resolve: func(context.Context, procarray.ID) error { return nil }, // there is no data to settle
	})
	if err != nil {
		return nil, err
	}
	if wait := env.Spec.LockWait; wait > 0 {
		primitive.DelayLock(array, func() { wakebench.Sleep(wait) })
	}
	stages, err := shm.Slice[stage](env.Segment, "groupclear.stages", env.Spec.Clients)
	if err != nil {
		return nil, err
	}
	return &instance{env, set, array, stages}, nil
}

type instance struct {
	env    *wakebench.Env
	set    *sema.Set
	array  *procarray.Array
	stages []stage
}

// A stage tells the watchdog which call a client is in. Only that client
// writes it, with plain stores, and it fills a cache line.
type stage struct {
	call uint32 // indexes calls
	_    [60]byte
}

const (
	inSnapshot = iota
	inID
	inCommit
)

var calls = [...]string{inSnapshot: "Snapshot", inID: "ID", inCommit: "Commit"}

func (in *instance) Close() error { return nil }

// Primitives implements [wakebench.Observed].
func (in *instance) Primitives() map[string]observe.Source {
	return map[string]observe.Source{"array": in.array}
}

func (in *instance) join(ctx context.Context) (*sema.Slot, *procarray.Proc, error) {
	slot, err := in.set.Acquire(in.env.Mode.Sleep)
	if err != nil {
		return nil, nil, err
	}
	proc, err := in.array.With(slot).Join(ctx)
	return slot, proc, err
}

func (in *instance) Client(ctx context.Context, index int) (wakebench.Client, error) {
	slot, proc, err := in.join(ctx)
	if err != nil {
		return nil, err
	}
	return &client{slot: slot, proc: proc, stage: &in.stages[index]}, nil
}

type client struct {
	slot  *sema.Slot
	proc  *procarray.Proc
	stage *stage
	snap  procarray.Snapshot
	last  procarray.ID // of the latest commit
}

func (c *client) Do(ctx context.Context) error {
	c.stage.call = inSnapshot
	if err := c.proc.Snapshot(ctx, &c.snap); err != nil {
		return err
	}
	if c.last != 0 && !c.snap.Visible(c.last) {
		return fmt.Errorf("early wake: transaction %d committed, but a later snapshot does not see it", c.last)
	}
	c.stage.call = inID
	id, err := c.proc.ID(ctx)
	if err != nil {
		return err
	}
	if id < c.snap.Xmax() {
		return fmt.Errorf("new transaction %d is below its snapshot's xmax, %d", id, c.snap.Xmax())
	}
	c.stage.call = inCommit
	c.last = id
	return c.proc.Commit(ctx)
}

func (c *client) SinceRelease(int64) (int64, bool) { return 0, false }

func (c *client) Close() error {
	c.proc.Leave()
	if c.slot.TryWait() {
		return errors.New("a token was left over")
	}
	return nil
}

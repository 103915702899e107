//go:build linux

package commit

import (
	"context"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/sema"
)

// grouped runs the workload on a [group.Group]. Whichever client leads does
// the flush, so the leader's process only reports.
type grouped struct {
	*ledger
	set   *sema.Set
	group *group.Group[uint32]
}

func groupedSize(spec wakebench.Spec) int {
	return sema.SetSize(spec.Clients) + group.Size[uint32](spec.Clients)
}

func openGrouped(l *ledger) (_ *grouped, err error) {
	env, g := l.env, &grouped{ledger: l}
	if env.Spec.WAL != "" && env.Role == wakebench.RoleWorker {
		if l.log, err = joinLog(&l.totals.log); err != nil {
			return nil, err
		}
	}
	if g.set, err = env.OpenSet(env.Spec.Clients, wakebench.AllProcsWake); err != nil {
		return nil, err
	}
	g.group, err = group.Open(g.set, "commit.group", group.Config[uint32]{
		Run: func(clients []uint32) error { return l.flush(clients, nil) },
	})
	return g, err
}

func (g *grouped) Close() error { return g.close() }

// Primitives implements [wakebench.Observed].
func (g *grouped) Primitives() map[string]observe.Source {
	return map[string]observe.Source{"group": g.group}
}

func (g *grouped) Lead(context.Context) (wakebench.Leader, error) {
	return &leader{g.ledger, func(context.Context) error { return nil }, func(int) string { return "" }}, nil
}

// Client has each call borrow a slot, as a program's would, unless it must be a thread's.
func (g *grouped) Client(_ context.Context, index int) (wakebench.Client, error) {
	if g.env.Mode.Sleep != sema.Thread {
		return g.waitingClient(index, &member{g.group, nil, uint32(index)}), nil
	}
	slot, err := g.set.Acquire(g.env.Mode.Sleep)
	if err != nil {
		return nil, err
	}
	return g.waitingClient(index, &member{g.group.With(slot), slot, uint32(index)}), nil
}

type member struct {
	group  *group.Group[uint32]
	slot   *sema.Slot
	client uint32
}

func (m *member) Commit(ctx context.Context) error { return m.group.Submit(ctx, m.client) }
func (m *member) Surplus() bool                    { return m.slot != nil && m.slot.TryWait() }

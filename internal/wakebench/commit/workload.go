//go:build linux

package commit

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/result"
	"github.com/wakeup/wakeup/shm"
)

// Workload is the commit workload. The zero value offers this library's modes.
type Workload struct {
	// Peers adds a mode for each of these transports.
	Peers map[string]Transport
}

// Traits implements [wakebench.Workload].
func (w Workload) Traits() wakebench.Traits {
	return wakebench.Traits{Name: result.Commit, PeerModes: slices.Sorted(maps.Keys(w.Peers))}
}

func (w Workload) transport(mode string) Transport {
	if peer, ok := w.Peers[mode]; ok {
		return peer
	}
	return Slots{}
}

// Size implements [wakebench.Workload].
func (w Workload) Size(spec wakebench.Spec) (int, error) {
	size, err := w.transport(spec.Mode).Size(spec)
	return size + shm.SizeOf[receipt](spec.Clients), err
}

// Open implements [wakebench.Workload].
func (w Workload) Open(env *wakebench.Env) (wakebench.Instance, error) {
	receipts, err := shm.Slice[receipt](env.Segment, "commit.receipts", env.Spec.Clients)
	if err != nil {
		return nil, err
	}
	link, err := w.transport(env.Spec.Mode).Open(env)
	if err != nil {
		return nil, err
	}
	return &instance{env: env, spec: env.Spec, link: link, receipts: receipts}, nil
}

type instance struct {
	env      *wakebench.Env
	spec     wakebench.Spec
	link     Link
	receipts []receipt
}

func (in *instance) Client(_ context.Context, index int) (wakebench.Client, error) {
	waiter, err := in.link.Waiter(index)
	if err != nil {
		return nil, err
	}
	return &client{waiter: waiter, receipt: &in.receipts[index]}, nil
}

func (in *instance) Close() error { return in.link.Close() }

type client struct {
	waiter  Waiter
	receipt *receipt
	commits uint64
	_       [32]byte // neighbours run on other cores
}

func (c *client) Do(ctx context.Context) error {
	if err := c.waiter.Commit(ctx); err != nil {
		return err
	}
	c.commits++
	if r := *c.receipt; r.flushed() != uint16(c.commits) {
		return r.mismatch(c.commits)
	}
	return nil
}

func (c *client) SinceRelease(now int64) (int64, bool) { return c.receipt.sinceRelease(now), true }

func (c *client) Close() error {
	if c.waiter.Surplus() {
		return errors.New("a commit was acknowledged more than once")
	}
	return nil
}

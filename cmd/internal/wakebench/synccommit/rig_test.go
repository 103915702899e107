//go:build linux

package synccommit

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	wakebench.RunIfChild(Workload{})
	os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1") // for the children
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testSpec(clients, standbys int, names string) wakebench.Spec {
	return wakebench.Spec{
		Workload: result.SyncRep, Mode: "doorbell-futex", Variant: "all", Clients: clients,
		Settings: wakebench.Settings{Standbys: standbys, StandbyNames: names, Level: "flush"},
	}
}

// A rig is a run whose leader and clients are in the test's own process.
type rig struct {
	*leader
	t       *testing.T
	ctx     context.Context
	addr    net.Addr
	clients []*client
	driver  wakebench.Driver // nil unless the route is async
	drops   chan error
	// spawned gets each built-in standby's process as it starts.
	spawned chan standbyProcess
}

type standbyProcess struct {
	name string
	*wakebench.HelperProcess
}

func newRig(t *testing.T, spec wakebench.Spec) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	size, err := Workload{}.Size(spec)
	must(t, err)
	seg, err := shm.CreateAnonymous(size + 1<<20)
	must(t, err)
	t.Cleanup(func() { must(t, seg.Close()) })
	env := &wakebench.Env{Spec: spec, Mode: wakebench.Mode{Sleep: sema.Goroutine, Backend: wake.Futex}, Role: wakebench.RoleLeader, Segment: seg}
	in, err := Workload{}.Open(env)
	must(t, err)
	t.Cleanup(func() { must(t, in.Close()) })
	lead, err := in.Lead(ctx)
	must(t, err)

	r := &rig{leader: lead.(*leader), t: t, ctx: ctx, drops: make(chan error, 100), spawned: make(chan standbyProcess, 100)}
	r.addr = r.listener.Addr()
	r.dropped = func(err error) { r.drops <- err }
	r.spawn = func(helper wakebench.Helper) (*wakebench.HelperProcess, error) {
		process, err := env.Spawn(helper)
		r.spawned <- standbyProcess{helper.Name, process}
		return process, err
	}
	if spec.Async() {
		r.driver, err = r.Driver()
		must(t, err)
		r.clients = r.driver.(*driver).clients
	}
	for i := len(r.clients); i < spec.Clients; i++ {
		client, err := r.newClient(ctx, i)
		must(t, err)
		r.clients = append(r.clients, client)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := r.Serve(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("serving ended with %v", err)
			cancel()
		}
	})
	t.Cleanup(serving.Wait)
	return r
}

// commit has every client commit n times.
func (r *rig) commit(n int) {
	if r.driver != nil {
		r.drive(n)
		return
	}
	var clients sync.WaitGroup
	for _, client := range r.clients {
		clients.Go(func() {
			for range n {
				if err := client.Do(r.ctx); err != nil {
					r.t.Errorf("%v; %s", err, r.Describe(wakebench.NoClient))
					return
				}
			}
		})
	}
	clients.Wait()
}

func (r *rig) drive(rounds int) {
	var all []uint32
	for i := range r.clients {
		all = append(all, uint32(i))
	}
	for range rounds {
		must(r.t, r.driver.Start(r.ctx, all))
		for all = all[:0]; len(all) < len(r.clients); {
			var err error
			all, err = r.driver.Reap(r.ctx, all)
			must(r.t, err)
		}
	}
}

// flushLocally adds n records that nobody waits for, and returns their end.
func (r *rig) flushLocally(n int) uint64 {
	r.t.Helper()
	must(r.t, r.flush(make([]wal.Record, n)))
	return r.log.Flushed()
}

func receive[T any](r *rig, from <-chan T) (v T) {
	r.t.Helper()
	select {
	case v = <-from:
	case <-r.ctx.Done():
		r.t.Fatalf("no %T came; %s", v, r.Describe(wakebench.NoClient))
	}
	return v
}

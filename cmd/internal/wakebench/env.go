//go:build linux

package wakebench

import (
	"errors"
	"fmt"
	"sync"

	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

// A Role is the part that a process plays in a run.
type Role int

// The roles.
const (
	// RoleObserver is the supervisor, which opens a workload only to export
	// its metrics.
	RoleObserver Role = iota
	RoleLeader
	RoleWorker
	RoleHelper
)

// NoHost is [Env.Host] in a process without clients.
const NoHost = -1

// An Env is what the runner gives a workload in one process.
type Env struct {
	Spec Spec
	Mode Mode
	Role Role
	// Host says which of the spec's [Spec.Hosts] this process is.
	Host int
	// Segment is nil in a helper that did not ask for it.
	Segment *shm.Segment

	board   board
	set     *sema.Set
	backend *wake.Backend
	fail    func(error)

	peerBackend   string
	peerWakeCalls func() uint64

	mu      sync.Mutex
	helpers []*HelperProcess
}

// Wakers says which processes wake waiters in batches. Only they are given the
// mode's backend, because a ring costs locked memory.
type Wakers bool

// The choices.
const (
	LeaderWakes  Wakers = false
	AllProcsWake Wakers = true
)

// OpenSet opens the run's one semaphore set. The runner reads its counters,
// and closes it after the instance.
func (e *Env) OpenSet(slots int, wakers Wakers) (*sema.Set, error) {
	kind := e.Mode.Backend
	if e.Role == RoleObserver || e.Role != RoleLeader && wakers == LeaderWakes {
		kind = wake.Futex
	}
	backend, err := wake.New(wake.Config{Kind: kind})
	if err != nil {
		return nil, fmt.Errorf("mode %s: %w", e.Mode.Name, err)
	}
	e.backend = backend
	e.set, err = sema.OpenSet(e.Segment, "bench.set", sema.SetConfig{Slots: slots, Backend: backend, NoBusyPoll: e.Spec.BlocksThreads()})
	return e.set, err
}

// WakesWith is for a peer's mode, which opens no set. Called in the leader's
// process, it names the backend, and gives a running count of wake syscalls.
func (e *Env) WakesWith(backend string, calls func() uint64) {
	e.peerBackend, e.peerWakeCalls = backend, calls
}

// Count announces that a clientless leader has done n more operations. Only
// one goroutine may call it, and should do so every millisecond or so.
func (e *Env) Count(n uint64) {
	tally := &e.board.tallies[0]
	tally.started += n
	tally.completed += n
	if e.board.phase.Load() == phaseMeasure {
		tally.measured += n
	}
}

// Started returns how many operations a client, of any process, has begun.
func (e *Env) Started(client int) uint64 {
	started, _ := e.board.client(client)
	return started
}

// Fail ends the run with err. Any goroutine may call it.
func (e *Env) Fail(err error) { e.fail(err) }

// close releases all but the segment.
func (e *Env) close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, h := range e.helpers {
		h.Kill()
	}
	var errs []error
	if e.set != nil {
		errs = append(errs, e.set.Close())
	}
	if e.backend != nil {
		errs = append(errs, e.backend.Close())
	}
	return errors.Join(errs...)
}

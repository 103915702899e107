//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
	"github.com/wakeup/wakeup/wake"
)

// hang is how long the supervisor waits for anything before it gives up.
const hang = 60 * time.Second

// A Supervisor owns the segment and the workers, and steps the rounds.
type Supervisor struct {
	*stage
	workers [Workers]*process
	started int
	kills   uint64
	visits  uint64
	spare   int // tokens that dead holders may have taken with them
}

type process struct {
	*child.Process
	// stopStandIn is set once the worker is buried. Until it is called, the
	// supervisor does the worker's driving.
	stopStandIn func()
}

func (p *process) buried() bool { return p.stopStandIn != nil }

// Start returns a soak at rest, with all its workers running.
func Start() (*Supervisor, error) {
	seg, err := shm.CreateAnonymous(segmentSize)
	if err != nil {
		return nil, err
	}
	s := &Supervisor{stage: openStage(seg, wake.Default, false)}
	s.ledger.permits.Store(permits)
	ok(s.limiter.PostN(permits))
	for w := range Workers {
		if err := s.Restart(w); err != nil {
			s.Abandon()
			return nil, err
		}
	}
	return s, nil
}

// Restart starts worker w, which is dead or has never run, with extra
// environment variables. It returns once the worker is ready or has died. The
// soak must be at rest.
func (s *Supervisor) Restart(w int, env ...string) error {
	own := &s.ledger.workers[w]
	if last := s.workers[w]; last != nil {
		if err := s.closeAccounts(w); err != nil {
			return err
		}
		last.stopStandIn()
	}
	own.ready.Store(false)
	own.inLead.Store(false)
	own.holders.Store(0)
	own.readers.Store(0)
	own.weighs.Store(0)
	for i := range own.actors {
		own.actors[i].running.Store(0)
	}

	s.started++
	launched, err := launch(workerRole, s.seg, child.Options{
		Args: []string{fmt.Sprint(w), fmt.Sprint(s.started)},
		Env:  append([]string{fmt.Sprint("GOMAXPROCS=", []int{1, 2, 16}[s.started%3])}, env...),
	})
	if err != nil {
		return err
	}
	p := &process{Process: launched}
	s.workers[w] = p
	return s.await("the worker to start", func() bool { return own.ready.Load() || p.buried() })
}

// launch starts a child that inherits seg as its first file.
func launch(role child.Role, seg *shm.Segment, options child.Options) (*child.Process, error) {
	file, err := seg.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	options.Files, options.ShareStderr = []*os.File{file}, true
	return child.Launch(role, options)
}

// closeAccounts has the last requests of a dead worker's takers served, so that
// none is taken for its successor's.
func (s *Supervisor) closeAccounts(w int) error {
	own := &s.ledger.workers[w]
	own.asks.Store(true)
	s.demand[posterOf(w)].Broadcast()
	return s.await("a dead worker's requests to be served", func() bool {
		for i := range own.takers {
			if own.takers[i].posted.Load() < own.takers[i].asked.Load() {
				return false
			}
		}
		return true
	})
}

// Kill sends SIGKILL to worker w, and returns once it is buried.
func (s *Supervisor) Kill(w int) error {
	if err := s.workers[w].Signal(syscall.SIGKILL); err != nil {
		return fmt.Errorf("worker %d: %w", w, err)
	}
	return s.await("the worker to die", s.workers[w].buried)
}

// Buried reports whether worker w is known to have died of SIGKILL.
func (s *Supervisor) Buried(w int) bool { return s.workers[w].buried() }

// await polls the ledger and the workers. It wakes no actor unless it finds a
// worker killed.
func (s *Supervisor) await(what string, done func() bool) error {
	for deadline := time.Now().Add(hang); ; time.Sleep(time.Millisecond) {
		for w, p := range s.workers {
			if p == nil || p.buried() || !p.Ended() || p.Reap().Success() {
				continue
			}
			if p.Reap().Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
				return fmt.Errorf("worker %d: %v", w, p.Reap())
			}
			s.bury(w)
		}
		if done() {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s", hang, what)
		}
	}
}

// bury takes over a dead worker's driving, and makes up for the semaphore
// tokens that it may have held.
func (s *Supervisor) bury(w int) {
	s.kills++
	s.ledger.workers[w].heldDead.Store(s.ledger.workers[w].held.Load())
	s.spare += permits
	s.ledger.permits.Add(permits)
	ok(s.limiter.PostN(permits))
	ctx, cancel := context.WithCancel(context.Background())
	var standIn sync.WaitGroup
	standIn.Go(func() { s.drive(ctx, w) })
	s.workers[w].stopStandIn = func() { cancel(); standIn.Wait() }
}

// Resume starts a round.
func (s *Supervisor) Resume() {
	for w := range Workers {
		s.ledger.workers[w].rested.Store(0)
	}
	s.ledger.round.Add(1)
	s.gate.Broadcast()
}

// Uncontend leaves the weighted semaphore to one actor, once the others have had a turn
// in each round. Call it at rest.
func (s *Supervisor) Uncontend(on bool) { s.ledger.lone.Store(on) }

// AwaitUnreached queues the supervisor at the primary for a position that never comes.
func (s *Supervisor) AwaitUnreached() (syncrep.Ticket, error) {
	return s.primary.Enqueue(context.Background(), syncrep.Flush, 1<<60)
}

// Segment returns the supervisor's attachment.
func (s *Supervisor) Segment() *shm.Segment { return s.seg }

// Until lets the workers run until done reports true.
func (s *Supervisor) Until(what string, done func() bool) error { return s.await(what, done) }

// Rest ends a round. Every living actor must finish its operation.
func (s *Supervisor) Rest() error {
	round := s.ledger.round.Add(1) - 1
	err := s.await("the actors to rest", func() bool {
		for w, p := range s.workers {
			if !p.buried() && s.ledger.workers[w].rested.Load() != int64(actorsPerWorker) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return fmt.Errorf("%w; not resting: %v", err, s.stuck(round))
	}
	return errors.Join(s.countPermits(), s.countWeight())
}

func (s *Supervisor) stuck(round uint64) map[string]int {
	stuck := map[string]int{}
	for w, p := range s.workers {
		for i := range actorsPerWorker {
			if !p.buried() && s.ledger.workers[w].actors[i].round.Load() != round {
				stuck[fmt.Sprintf("worker %d %s", w, kindOf(i).name)]++
			}
		}
	}
	return stuck
}

func (s *Supervisor) countPermits() error {
	found := 0
	for s.limiter.TryWait() {
		found++
	}
	if found < permits || found > permits+s.spare {
		return fmt.Errorf("the semaphore has %d tokens at rest, not %d to %d", found, permits, permits+s.spare)
	}
	s.spare = 0
	s.ledger.permits.Store(permits)
	return s.limiter.PostN(permits)
}

// Wakes returns how many sleepers have been woken.
func (s *Supervisor) Wakes() uint64 { return observe.Read(s.set).Waits.BatchSizes.Sum }

// Finish lets the workers exit, from rest, and checks that every slot and lane is free.
func (s *Supervisor) Finish() error {
	s.ledger.ended.Store(true)
	s.gate.Broadcast()
	for _, p := range s.workers {
		if err := s.await("the workers to exit", p.Ended); err != nil {
			return err
		}
	}
	for _, p := range s.workers {
		if p.buried() {
			p.stopStandIn()
		}
	}
	s.seg.Recover()
	if err := errors.Join(s.countLanes(), s.scarce.countSlots()); err != nil {
		return err
	}
	for free := range slots {
		if _, err := s.set.Acquire(sema.Goroutine); errors.Is(err, sema.ErrNoSlots) {
			return fmt.Errorf("%d of %d slots have leaked", slots-free, slots)
		}
	}
	return s.seg.Close()
}

func (s *Supervisor) countLanes() error {
	for free := range pipelineConfig.MaxClients {
		client, err := s.pipeline.Connect(pipeline.ClientConfig{})
		if err != nil {
			return fmt.Errorf("after %d clients: %w", free, err)
		}
		defer client.Close()
	}
	return nil
}

// Abandon kills the workers that are left.
func (s *Supervisor) Abandon() {
	for _, p := range s.workers {
		if p != nil {
			p.Kill()
		}
	}
}

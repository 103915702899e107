//go:build linux

package soak

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"time"
)

// A Plan says when a soak has done enough: when it has reached all three.
type Plan struct {
	Wakes    uint64
	Kills    uint64
	Duration time.Duration
	// Settle is how soon after a kill every survivor must have finished the
	// operation that it was in.
	Settle time.Duration
	Seed   uint64
}

// Run carries out a plan, and prints its progress and its figures.
func Run(plan Plan, out io.Writer) (err error) {
	s, err := Start()
	if err != nil {
		return err
	}
	defer s.Abandon()
	service, err := NewService()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, service.End()) }()
	rally := newRally()
	defer func() { err = errors.Join(err, rally.end()) }()
	r := &run{Supervisor: s, service: service, rally: rally, rand: rand.New(rand.NewPCG(plan.Seed, 0))}
	start := time.Now()
	var firstMemory int
	for reported := start; s.kills < plan.Kills || s.Wakes() < plan.Wakes || time.Since(start) < plan.Duration; {
		if err := r.next(plan)(); err != nil {
			return fmt.Errorf("after %d kills: %w", s.kills, err)
		}
		if r.slowest > plan.Settle {
			return fmt.Errorf("survivors of kill %d took %v to settle; the limit is %v", s.kills, r.slowest, plan.Settle)
		}
		if s.kills == warmKills && firstMemory == 0 {
			firstMemory = r.memory()
		}
		if time.Since(reported) > 30*time.Second {
			reported = time.Now()
			fmt.Fprintf(out, "%v: %d wakes, %d kills, %d KiB\n", time.Since(start).Round(time.Second), s.Wakes(), s.kills, r.memory())
		}
	}
	wakes, memory := s.Wakes(), r.memory()
	fmt.Fprintf(out, "%v: %d wakes, %d kills, %d stops, %d signals, %d visits, %d restarts; slowest settling %v; memory %d KiB after %d kills and %d KiB at the end\n",
		time.Since(start).Round(time.Second), wakes, s.kills, r.stops, r.signals, s.visits, r.restarts, r.slowest.Round(time.Millisecond), firstMemory, warmKills, memory)
	bank := &s.ledger.bank
	fmt.Fprintf(out, "the bank: %d transfers, %d transactions in doubt\n", bank.transfers.Load(), bank.resolved.Load())
	if s.kills >= warmKills && min(bank.transfers.Load(), bank.resolved.Load()) == 0 {
		return errors.New("the bank has proved nothing")
	}
	if firstMemory != 0 && memory > firstMemory*3/2 {
		return fmt.Errorf("memory grew from %d to %d KiB", firstMemory, memory)
	}
	return s.Finish()
}

// warmKills is when memory is first measured.
const warmKills = 20

type run struct {
	*Supervisor
	rand                     *rand.Rand
	service                  *Service
	rally                    *rally
	stops, signals, restarts int
	slowest                  time.Duration
}

// next keeps the wakes level with the kills, so that both are spread over the whole run.
func (r *run) next(plan Plan) func() error {
	const mostCycles = 500 // each takes about a second
	switch {
	case plan.Kills != 0 && r.Wakes() < plan.Wakes && float64(r.Wakes())*float64(plan.Kills) < float64(plan.Wakes)*float64(r.kills):
		return r.bulkRound
	case r.kills%max(plan.Kills/mostCycles, 1) != 0:
		return r.killRound
	}
	return r.cycle
}

// bulkRound is a round of large batches.
func (r *run) bulkRound() error {
	r.ledger.bulk.Store(true)
	defer r.ledger.bulk.Store(false)
	r.Resume()
	time.Sleep(300 * time.Millisecond)
	return r.Rest()
}

// cycle is a bulk round, one with signals and a stop, one with visitors and one with
// a kill, some restarts of the service, and a rally.
func (r *run) cycle() error {
	if err := r.bulkRound(); err != nil {
		return err
	}

	r.Resume()
	r.pester()
	if err := r.Rest(); err != nil {
		return err
	}

	r.Resume()
	if err := cmp.Or(r.Visit(), r.Visit(), r.Visit(), r.Rest(), r.restart(), r.rally.play(r.rand.IntN(hermits))); err != nil {
		return err
	}
	return r.killRound()
}

// killRound never kills worker 0, so that its memory shows any leak.
func (r *run) killRound() error {
	r.Resume()
	time.Sleep(r.upTo(100 * time.Millisecond))
	victim := 1 + r.rand.IntN(Workers-1)
	killed := time.Now()
	if err := r.Kill(victim); err != nil {
		return err
	}
	if err := r.await("the death to be noticed", func() bool { return !r.alive(&r.ledger.workers[victim]) }); err != nil {
		return err
	}
	if err := r.Rest(); err != nil {
		return err
	}
	if err := r.await("the dead's transactions to be resolved", func() bool { return r.inDoubt() == 0 }); err != nil {
		return err
	}
	r.slowest = max(r.slowest, time.Since(killed))
	if _, deaths := r.seg.Departures(); deaths > r.kills+r.visits {
		return fmt.Errorf("%d deaths were recorded", deaths)
	}
	return r.Restart(victim)
}

// restart cuts one start of the service short, at any moment, and lets the next serve.
func (r *run) restart() error {
	r.restarts += 2
	outage := func() error { return r.service.Suffer(Outage(r.rand.IntN(int(Outages)))) }
	if err := outage(); err != nil {
		return err
	}
	for range servers {
		if _, err := r.service.Launch(); err != nil {
			return err
		}
	}
	time.Sleep(r.upTo(10 * time.Millisecond))
	if err := cmp.Or(outage(), r.service.Start()); err != nil {
		return err
	}
	time.Sleep(r.upTo(10 * time.Millisecond))
	return r.service.Stop()
}

func (r *run) upTo(d time.Duration) time.Duration { return time.Duration(r.rand.Int64N(int64(d))) }

// pester signals every thread of one worker, and stops another: now and then
// for long enough that a watcher which took stops for deaths would show it.
// A worker that has exited refuses the signals, and Rest reports it.
func (r *run) pester() {
	time.Sleep(r.upTo(200 * time.Millisecond))
	pid := r.workers[r.rand.IntN(Workers)].PID()
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		if tid, err := strconv.Atoi(thread.Name()); err == nil && syscall.Tgkill(pid, tid, syscall.SIGUSR1) == nil {
			r.signals++
		}
	}
	length := r.upTo(20 * time.Millisecond)
	if r.stops++; r.stops%50 == 0 {
		length = 1200 * time.Millisecond
	}
	stopped := r.workers[r.rand.IntN(Workers)]
	_ = stopped.Signal(syscall.SIGSTOP)
	time.Sleep(length)
	_ = stopped.Signal(syscall.SIGCONT)
	time.Sleep(r.upTo(50 * time.Millisecond))
}

// memory returns the resident KiB of the two processes that live throughout.
func (r *run) memory() (kib int) {
	for _, pid := range []int{os.Getpid(), r.workers[0].PID()} {
		var size, pages int
		must(fmt.Sscan(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)))), &size, &pages))
		kib += pages * os.Getpagesize() / 1024
	}
	return kib
}

// Deathcost measures the CPU time that one death costs all the survivors together, in a set
// whose slots have each been used once.
//
//	go run ./internal/testing/cmd/deathcost -processes 25,200,1000
//
// Each worker opens a set, a queue, a group and a lock, and sleeps in the queue on a slot of
// its own. The command reads the survivors' CPU clocks over an idle window, and over one that
// begins with a kill, and prints the median of the differences. Its own time counts too, since
// it is attached. Of the library it uses only the public API, so it can be copied into the tree
// of another release.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

var (
	processes = flag.String("processes", "25", "numbers of workers, separated by commas")
	slots     = flag.Int("slots", 1_000_000, "slots in the set, which are all used once beforehand")
	deaths    = flag.Int("deaths", 5, "workers to kill, one at a time")
	window    = flag.Duration("window", 1800*time.Millisecond, "time to measure for; best a multiple of the 600 ms poll")
)

var worker = child.Register("worker", func() { exitOnFailure(work) })

func main() {
	child.Main()
	exitOnFailure(measureAll)
}

func exitOnFailure(run func() error) {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "deathcost:", err)
		os.Exit(1)
	}
}

func measureAll() error {
	fmt.Printf("%d slots, %d deaths, windows of %v; CPU time in ms\n", *slots, *deaths, *window)
	fmt.Printf("%9s %12s %12s  %s\n", "processes", "idle window", "one death", "each death")
	for field := range strings.SplitSeq(*processes, ",") {
		n, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || *deaths < 1 || n <= *deaths || n >= shm.MaxProcesses {
			return fmt.Errorf("%q is not a number of processes below %d and above -deaths, which must be positive", field, shm.MaxProcesses)
		}
		idle, extra, err := measure(n)
		if err != nil {
			return err
		}
		fmt.Printf("%9d %12.1f %12.1f  %.1f\n", n, median(idle), median(extra), extra)
	}
	return nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// measure returns, for each death, the milliseconds of the idle window and what the death added.
func measure(n int) (idle, extra []float64, err error) {
	seg, err := shm.CreateAnonymous(sema.SetSize(*slots) + syncrep.QueueSize(*slots) + group.Size[int](*slots) + lock.Size(*slots))
	if err != nil {
		return nil, nil, err
	}
	defer seg.Close()
	if err := useEverySlot(seg); err != nil {
		return nil, nil, err
	}
	workers, err := startWorkers(seg, n)
	defer killAll(workers)
	if err != nil {
		return nil, nil, err
	}
	time.Sleep(*window) // for what the starts have set going
	for range *deaths {
		// The latest to start is no failure detector, which is the usual case among many.
		victim := workers[len(workers)-1]
		workers = workers[:len(workers)-1]
		quiet, err1 := cpuOverWindow(workers, func() {})
		busy, err2 := cpuOverWindow(workers, victim.Kill)
		if err := errors.Join(err1, err2); err != nil {
			return nil, nil, err
		}
		idle, extra = append(idle, quiet), append(extra, busy-quiet)
	}
	if _, seen := seg.Departures(); seen != uint64(*deaths) {
		return nil, nil, fmt.Errorf("the segment has seen %d deaths, not %d", seen, *deaths)
	}
	return idle, extra, nil
}

type primitives struct {
	set   *sema.Set
	queue *syncrep.Queue
	group *group.Group[int]
}

func open(seg *shm.Segment) (p primitives, err error) {
	if p.set, err = sema.OpenSet(seg, "set", sema.SetConfig{Slots: *slots}); err != nil {
		return p, err
	}
	var errs [3]error
	p.queue, errs[0] = syncrep.OpenQueue(p.set, "queue")
	p.group, errs[1] = group.Open(p.set, "group", group.Config[int]{Run: func([]int) error { return nil }, Repair: func() error { return nil }})
	_, errs[2] = lock.Open(p.set, "lock", lock.Config{})
	return p, errors.Join(errs[:]...)
}

// useEverySlot takes the slots in turn, and uses each in the group and in the queue.
func useEverySlot(seg *shm.Segment) error {
	p, err := open(seg)
	if err != nil {
		return err
	}
	for range *slots {
		slot, err := p.set.Acquire(sema.Goroutine)
		if err != nil {
			return err
		}
		ticket, err := p.queue.With(slot).Enqueue(context.Background(), 1)
		ticket.Cancel()
		if err := errors.Join(err, p.group.With(slot).Submit(context.Background(), 0), slot.Release()); err != nil {
			return err
		}
	}
	return p.set.Close()
}

// startWorkers puts them in one process group, whose leader is the first.
func startWorkers(seg *shm.Segment, n int) (workers []*child.Process, err error) {
	file, err := seg.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for leader := 0; len(workers) < n; leader = workers[0].PID() {
		w, err := child.Launch(worker, child.Options{
			Args: []string{fmt.Sprint("-slots=", *slots)}, Files: []*os.File{file}, ShareStderr: true,
			Attr: &syscall.SysProcAttr{Setpgid: true, Pgid: leader},
		})
		if err != nil {
			return workers, err
		}
		if workers = append(workers, w); <-w.Lines() != "ready" {
			return workers, fmt.Errorf("worker %d did not start", len(workers))
		}
	}
	return workers, nil
}

// killAll ends the workers with one signal, so that none is left to repair after the others.
func killAll(workers []*child.Process) {
	if len(workers) != 0 {
		_ = syscall.Kill(-workers[0].PID(), syscall.SIGKILL) // it fails only if they are gone
	}
	for _, w := range workers {
		w.Kill()
	}
}

func work() error {
	seg, err := shm.Inherit(child.File(0))
	if err != nil {
		return err
	}
	p, err := open(seg)
	if err != nil {
		return err
	}
	ticket, err := p.queue.Enqueue(context.Background(), 1)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	return ticket.Wait(context.Background()) // nobody advances the queue
}

// cpuOverWindow returns the milliseconds that the workers and this process use in a window.
func cpuOverWindow(workers []*child.Process, begin func()) (float64, error) {
	before, err1 := cpuTime(workers)
	begin()
	time.Sleep(*window)
	after, err2 := cpuTime(workers)
	return float64(after-before) / float64(time.Millisecond), errors.Join(err1, err2)
}

func cpuTime(workers []*child.Process) (total time.Duration, err error) {
	clocks := []int32{unix.CLOCK_PROCESS_CPUTIME_ID}
	for _, w := range workers {
		clocks = append(clocks, int32(^w.PID()<<3|2)) // as clock_getcpuclockid(3) makes it
	}
	for _, clock := range clocks {
		var t unix.Timespec
		if err := unix.ClockGettime(clock, &t); err != nil {
			return 0, fmt.Errorf("read a worker's CPU clock: %w", err)
		}
		total += time.Duration(t.Nano())
	}
	return total, nil
}

//go:build linux

package idle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// The shape of a run.
const (
	Procs          = 8
	WaitersPerProc = 512
)

const slots = Procs * WaitersPerProc

// An idler sleeps until its standard input ends.
var idler = child.Register("idler", func() {
	if err := attachAndSleep(); err != nil {
		exit(err)
	}
})

func exit(err error) {
	fmt.Fprintln(os.Stderr, "idle process:", err)
	os.Exit(1)
}

func attachAndSleep() error {
	seg, err := shm.Inherit(child.File(0))
	if err != nil {
		return err
	}
	set, err := sema.OpenSet(seg, "idle", sema.SetConfig{Slots: slots})
	if err != nil {
		return err
	}
	for range WaitersPerProc {
		slot, err := set.Acquire(sema.Auto)
		if err != nil {
			return err
		}
		go func() { exit(errors.Join(errors.New("a waiter woke"), slot.Wait(context.Background()))) }()
	}
	fmt.Println()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// Measure returns the share of a core that each process used during window.
// The caller is not attached, so whoever watches for deaths is among them.
// It must have called [child.Main].
func Measure(ctx context.Context, warmup, window time.Duration) (shares []float64, err error) {
	const bookkeeping = 1 << 20
	seg, err := shm.CreateAnonymous(sema.SetSize(slots) + bookkeeping)
	if err != nil {
		return nil, err
	}
	file, err := seg.File()
	if err != nil {
		return nil, errors.Join(err, seg.Close())
	}
	defer file.Close()
	if err := seg.Close(); err != nil {
		return nil, err
	}
	var pids []int
	for range Procs {
		pid, stop, startErr := start(file)
		if startErr != nil {
			return nil, startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
		pids = append(pids, pid)
	}

	before, err := cpuAfter(ctx, warmup, pids)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	after, err := cpuAfter(ctx, window, pids)
	if err != nil {
		return nil, err
	}
	for i := range pids {
		shares = append(shares, float64(after[i]-before[i])/float64(time.Since(began)))
	}
	return shares, nil
}

// start returns once the child has attached.
func start(segment *os.File) (pid int, stop func() error, err error) {
	p, err := child.Launch(idler, child.Options{Files: []*os.File{segment}, ShareStderr: true})
	if err != nil {
		return 0, nil, err
	}
	if _, attached := <-p.Lines(); !attached {
		return 0, nil, fmt.Errorf("an idle process did not attach: %v", p.Reap())
	}
	return p.PID(), func() error {
		p.Stdin.Close()
		if state := p.Reap(); !state.Success() {
			return fmt.Errorf("an idle process: %v", state)
		}
		return nil
	}, nil
}

// cpuAfter lets d pass, and returns the CPU time of each process.
func cpuAfter(ctx context.Context, d time.Duration, pids []int) (used []time.Duration, err error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(d):
	}
	used = make([]time.Duration, len(pids))
	for i, pid := range pids {
		if used[i], err = proc.CPUTime(pid); err != nil {
			return nil, err
		}
	}
	return used, nil
}

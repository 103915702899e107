//go:build linux

package holds

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/internal/testing/child"
)

// A Crowd is a closed loop of callers on one lock or semaphore.
type Crowd struct {
	Procs, Callers int // Callers is for each process
	ReadPercent    int // a lock's share of operations that only read
	Permits        int // a semaphore's size; zero for a lock
	MaxWeight      int // each operation asks for 1 to this many permits

	Warmup, Timed, Counted time.Duration
}

// Figures are what a run measured.
type Figures struct {
	OpsPerSec, CPUSecPerOp float64
	P999, Longest          time.Duration // of the waits
}

var errViolated = errors.New("exclusion was broken")

// Run measures one subject. The caller must have called [child.Main].
func (c Crowd) Run(ctx context.Context, subject Subject) (f Figures, err error) {
	file, err := proc.MemoryFile()
	if err != nil {
		return f, err
	}
	defer file.Close()
	b, err := c.newBoard(file)
	if err != nil {
		return f, err
	}
	defer func() { err = errors.Join(err, b.unmap()) }()
	s, err := subject(c)
	if err != nil {
		return f, err
	}
	defer func() { err = errors.Join(err, s.remove()) }()

	workers, err := s.start(ctx, c.Procs, file)
	defer proc.KillAll(workers)
	if err != nil {
		return f, err
	}
	elapsed, cpu, err := c.conduct(ctx, b, workers)
	if err != nil {
		return f, err
	}
	if err := awaitDone(ctx, workers); err != nil {
		return f, err
	}
	ops := float64(b.countedSoFar())
	f = Figures{OpsPerSec: ops / elapsed.Seconds(), CPUSecPerOp: cpu.Seconds() / ops}
	f.P999, f.Longest = tail(b.records, 0.999)
	return f, b.verify()
}

func (c Crowd) newBoard(file *os.File) (board, error) {
	if err := file.Truncate(int64(headerSize + c.Procs*c.Callers*recordSize)); err != nil {
		return board{}, err
	}
	b, err := mapBoard(file)
	if err != nil {
		return b, err
	}
	b.procs, b.callers, b.readPercent = uint64(c.Procs), uint64(c.Callers), uint64(c.ReadPercent)
	b.permits, b.maxWeight = uint64(c.Permits), uint64(c.MaxWeight)
	seeds := rand.NewPCG(1, 1) // every subject meets the same requests
	for i := range b.records {
		b.records[i].random = seeds.Uint64() | 1
	}
	return b, nil
}

// start returns those that it started, even if it fails.
func (s site) start(ctx context.Context, n int, board *os.File) (workers []*child.Process, err error) {
	for i := range n {
		p, err := child.Launch(s.role, child.Options{
			Args:  slices.Concat(s.program, []string{proc.Inherited, strconv.Itoa(i)}),
			Files: append([]*os.File{board}, s.files...), ShareStderr: true,
		})
		if err != nil {
			return workers, err
		}
		workers = append(workers, p)
		if _, err := proc.NextLine(ctx, p); err != nil {
			return workers, fmt.Errorf("start a worker: %w", err)
		}
	}
	return workers, nil
}

// conduct takes the workers through the phases. It returns the real length of the
// counted one, since a crowd can make this process late, and the CPU used in it.
func (c Crowd) conduct(ctx context.Context, b board, workers []*child.Process) (elapsed, cpu time.Duration, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, child.Patience, errors.New("no operation completed"))
	defer cancel()
	defer b.phase.Store(stop)
	for _, p := range workers {
		if _, err := fmt.Fprintln(p.Stdin); err != nil {
			return 0, 0, err
		}
	}
	wakebench.Sleep(c.Warmup)
	b.phase.Store(timed)
	wakebench.Sleep(c.Timed)

	before, err := cpuTime(workers)
	if err != nil {
		return 0, 0, err
	}
	began := time.Now()
	b.phase.Store(counted)
	// An empty window has no cost per operation, so it is extended.
	for wakebench.Sleep(c.Counted); b.countedSoFar() == 0; wakebench.Sleep(c.Counted) {
		if ctx.Err() != nil {
			return 0, 0, context.Cause(ctx)
		}
	}
	after, err := cpuTime(workers)
	return time.Since(began), after - before, err
}

func cpuTime(workers []*child.Process) (sum time.Duration, err error) {
	for _, p := range workers {
		used, err := proc.CPUTime(p.PID())
		if err != nil {
			return 0, err
		}
		sum += used
	}
	return sum, nil
}

// awaitDone listens to all at once: one that has failed may leave the rest stuck.
func awaitDone(ctx context.Context, workers []*child.Process) error {
	all, ctx := errgroup.WithContext(ctx)
	for i, p := range workers {
		all.Go(func() error {
			if _, err := proc.NextLine(ctx, p); err != nil {
				return fmt.Errorf("worker %d: %w", i, err)
			}
			return nil
		})
	}
	return all.Wait()
}

func (b board) countedSoFar() (ops uint64) {
	for i := range b.records {
		ops += atomic.LoadUint64(&b.records[i].counted)
	}
	return ops
}

// verify also adds up the writes, for two writers that moved in step.
func (b board) verify() error {
	var writes uint64
	for i := range b.records {
		writes += b.records[i].writes
	}
	if n := b.violations.Load(); n > 0 || writes != b.ended {
		return fmt.Errorf("%w: %d times, and %d of %d writes were kept", errViolated, n, b.ended, writes)
	}
	return nil
}

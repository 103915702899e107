//go:build linux

package holds

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/internal/testing/child"
)

// The work of one operation, in steps of churn. holds.c mirrors this file.
const (
	stepsInside  = 16
	stepsOutside = 32
)

// A guard is a lock, which ignores weight, or a semaphore, which ignores shared.
type guard interface {
	take(ctx context.Context, shared bool, weight int64) error
	give(shared bool, weight int64)
}

// register returns the role of a worker in Go.
func register(name string, open func(*header) (guard, error)) child.Role {
	return child.Register("holds: "+name, func() {
		index, err := strconv.Atoi(os.Args[2])
		proc.ExitOn(err)
		b, err := mapBoard(child.File(0))
		proc.ExitOn(err)
		g, err := open(b.header)
		proc.ExitOn(err)

		gate := make(chan struct{})
		var callers sync.WaitGroup
		for i := range int(b.callers) {
			callers.Go(func() {
				<-gate
				proc.ExitOn(b.call(g, &b.records[index*int(b.callers)+i]))
			})
		}
		fmt.Println("ready")
		bufio.NewScanner(os.Stdin).Scan()
		close(gate)
		callers.Wait()
		fmt.Println("done")
		_, _ = io.Copy(io.Discard, os.Stdin) // the others would take an exit for a death
	})
}

func (h *header) call(g guard, r *record) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for phase := uint64(warmup); phase != stop; {
		r.churn(stepsOutside)
		draw := r.random >> 32
		weight, shared := 1+draw*h.maxWeight>>32, draw*100>>32 < h.readPercent
		timing := phase < counted
		var waited int64
		if timing {
			waited = wakebench.Now()
		}
		if err := g.take(ctx, shared, int64(weight)); err != nil {
			return err
		}
		if timing {
			waited = wakebench.Now() - waited
		}
		var ok bool
		if h.permits > 0 {
			ok = h.underPermits(r, weight)
		} else {
			ok = h.underLock(r, shared)
		}
		g.give(shared, int64(weight))

		if !ok {
			h.violations.Add(1)
		}
		phase = h.phase.Load()
		if timing && phase != warmup {
			r.noteWait(uint64(waited))
		}
		if phase == counted {
			r.counted++
		}
	}
	return nil
}

// churn is a chain of dependent steps, which takes as long in C as in Go. As a
// call, it also makes the compiler read the board again.
//
//go:noinline
func (r *record) churn(steps int) {
	x := r.random
	for range steps {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	r.random = x
}

// underLock reports whether no other writer was inside, on entry or since.
func (h *header) underLock(r *record, shared bool) bool {
	before := h.ended
	mine, ok := before, h.begun == before
	if !shared {
		mine++
		h.begun = mine
	}
	r.churn(stepsInside)
	ok = ok && h.begun == mine && h.ended == before
	if !shared {
		h.ended = mine
		r.writes++
	}
	return ok
}

// underPermits reports whether the holders were within the size. With enough for
// all they must be, and the count would only add a contended cache line.
func (h *header) underPermits(r *record, weight uint64) bool {
	scarce := h.permits < h.procs*h.callers*h.maxWeight
	ok := !scarce || h.held.Add(weight) <= h.permits
	r.churn(stepsInside)
	if scarce {
		h.held.Add(-weight)
	}
	return ok
}

//go:build linux

package soak

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/wakeup/wakeup/internal/ringfault"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

const workerVariable = "WAKEUP_SOAK_WORKER"

// Main plays a worker and exits, if a Supervisor started this process. Call it
// first in main or TestMain. prepare, if not nil, runs before the worker
// opens any primitive.
func Main(prepare func(*shm.Segment)) {
	var worker, incarnation int
	if _, err := fmt.Sscan(os.Getenv(workerVariable), &worker, &incarnation); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends when the supervisor does
		os.Exit(1)
	}()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR1)
	ringfault.Set(ringfault.ShortCounts(uint64(incarnation), 0.2))
	seg := must(shm.Inherit(os.NewFile(3, "segment")))
	openLedger(seg).workers[worker].process.Store(uint32(seg.Self()))
	if prepare != nil {
		prepare(seg)
	}
	work(openStage(seg, []wake.Kind{wake.Default, wake.Futex}[incarnation%2]), worker)
	ok(seg.Close())
	os.Exit(0)
}

// work starts while the soak rests.
func work(st *stage, worker int) {
	own := &st.ledger.workers[worker]
	ctx, cancel := context.WithCancel(context.Background())
	var actors, driver sync.WaitGroup
	round := st.ledger.round.Load() + 1
	for index := range actorsPerWorker {
		a, impatient := newActor(ctx, st, worker, index)
		if index < takersPerWorker {
			a.count = own.takers[index].attempted.Load()
			own.takers[index].slot.Store(uint64(a.slot.ID()))
		}
		actors.Go(func() { a.run(kindOf(index).operate, impatient, round) })
	}
	driver.Go(func() { st.drive(ctx, worker) })
	own.ready.Store(true)
	actors.Wait()
	cancel()
	driver.Wait()
}

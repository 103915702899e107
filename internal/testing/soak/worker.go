//go:build linux

package soak

import (
	"context"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

const workerRole = "soak worker"

// Register lets this binary play the soak's children. Call it before [child.Main].
// prepare, if not nil, runs before a worker opens any primitive, and with no segment
// before a server starts.
func Register(prepare func(*shm.Segment)) {
	if prepare == nil {
		prepare = func(*shm.Segment) {}
	}
	child.Register(workerRole, func() { play(prepare) })
	child.Register(serverRole, func() { prepare(nil); serve() })
	child.Register(visitorRole, visit)
	child.Register(hermitRole, liveAsHermit)
}

func play(prepare func(*shm.Segment)) {
	worker, incarnation := must(strconv.Atoi(os.Args[1])), must(strconv.Atoi(os.Args[2]))
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR1)
	hook.SetRingFaults(hook.ShortCounts(uint64(incarnation), 0.2))
	seg := must(shm.Inherit(child.File(0)))
	openLedger(seg).workers[worker].process.Store(uint32(seg.Self()))
	prepare(seg)
	work(openStage(seg, []wake.Kind{wake.Default, wake.Futex}[incarnation%2], true), worker)
	ok(seg.Close())
}

// work starts while the soak rests.
func work(st *stage, worker int) {
	own := &st.ledger.workers[worker]
	ctx, cancel := context.WithCancel(context.Background())
	var actors, driver sync.WaitGroup
	st.shared[0], st.shared[1] = st.connectClient(false, false), st.connectClient(true, false)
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
	driver.Go(func() { st.lead(ctx, worker) })
	own.ready.Store(true)
	actors.Wait()
	cancel()
	driver.Wait()
}

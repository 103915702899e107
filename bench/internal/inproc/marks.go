package inproc

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4/y"
	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/wakeup/wakeup/syncrep"
)

// A Mark follows positions that are begun in order and done in any.
type Mark interface {
	Begin(ctx context.Context, pos uint64) error
	Done(pos uint64) error
	Wait(ctx context.Context, pos uint64) error
	Close()
}

// WakeupMark returns this library's watermark.
func WakeupMark() Mark { return wakeupMark{syncrep.NewWatermark()} }

type wakeupMark struct{ mark *syncrep.Watermark }

func (m wakeupMark) Done(pos uint64) error { return m.mark.Done(syncrep.Position(pos)) }
func (m wakeupMark) Close()                { m.mark.CloseWithError(nil) }

func (m wakeupMark) Begin(ctx context.Context, pos uint64) error {
	return m.mark.Begin(ctx, syncrep.Position(pos))
}

func (m wakeupMark) Wait(ctx context.Context, pos uint64) error {
	return m.mark.Wait(ctx, syncrep.Position(pos))
}

// BadgerMark returns Badger's WaterMark.
func BadgerMark() Mark {
	m := &badgerMark{closer: z.NewCloser(1)}
	m.mark.Init(m.closer)
	return m
}

type badgerMark struct {
	mark   y.WaterMark
	closer *z.Closer
}

func (m *badgerMark) Wait(ctx context.Context, pos uint64) error { return m.mark.WaitForMark(ctx, pos) }
func (m *badgerMark) Close()                                     { m.closer.SignalAndWait() }

func (m *badgerMark) Begin(_ context.Context, pos uint64) error {
	m.mark.Begin(pos)
	return nil
}

func (m *badgerMark) Done(pos uint64) error {
	m.mark.Done(pos)
	return nil
}

// Commits is a load on a Mark. Each caller takes the next position and begins it under
// one mutex, as Badger's oracle does, then calls Done, and waits for that position.
type Commits struct {
	Callers int
	// Yield has each caller give up its processor between Begin and Done, so that many
	// positions are open and finish out of order.
	Yield            bool
	Warmup, Duration time.Duration
	// Patience is how long past its window a run may last.
	Patience time.Duration
}

type commitsRun struct {
	Commits
	mark     Mark
	finished []atomic.Uint64 // each position, at its remainder, from just before its Done
	stopping atomic.Bool

	_      [64]byte
	oracle sync.Mutex
	issued uint64
	_      [64]byte
}

// Run measures m, and closes it. It fails on a wake that is lost, or that comes before
// the previous position is done.
func (c Commits) Run(ctx context.Context, m Mark) (Cost, error) {
	defer m.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, c.Warmup+c.Duration+c.Patience, errStuck)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	runtime.GC() // nobody pays for the previous run's garbage
	r := &commitsRun{Commits: c, mark: m, finished: make([]atomic.Uint64, 2*c.Callers)}
	var callers sync.WaitGroup
	r.oracle.Lock() // until all have been started
	for range c.Callers {
		callers.Go(func() {
			if err := r.commit(ctx); err != nil {
				fail(err)
			}
		})
	}
	r.oracle.Unlock()
	time.Sleep(c.Warmup)
	meter := startMeter()
	before := r.count()
	meter.began = time.Now() // counting may have waited for the mutex
	time.Sleep(c.Duration)
	cost := meter.stop(max(int(r.count()-before), 1))
	r.stopping.Store(true)
	callers.Wait()
	return cost, context.Cause(ctx)
}

func (r *commitsRun) count() uint64 {
	r.oracle.Lock()
	defer r.oracle.Unlock()
	return r.issued
}

func (r *commitsRun) commit(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	room := uint64(len(r.finished))
	for !r.stopping.Load() {
		r.oracle.Lock()
		r.issued++
		pos := r.issued
		err := r.mark.Begin(ctx, pos)
		r.oracle.Unlock()
		if err != nil {
			return err
		}
		if r.Yield {
			runtime.Gosched()
		}
		r.finished[pos%room].Store(pos)
		if err := r.mark.Done(pos); err != nil {
			return err
		}
		if err := r.mark.Wait(ctx, pos); err != nil {
			return err
		}
		if r.finished[(pos-1)%room].Load() < pos-1 {
			return fmt.Errorf("early wake: position %d was released before the previous one was done", pos)
		}
	}
	return nil
}

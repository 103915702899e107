//go:build linux

package synccommit

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/procarray"
)

// A leader serves the standbys, and keeps the built-in ones running.
type leader struct {
	*instance
	listener  *net.TCPListener
	seats     *seats
	spawn     func(wakebench.Helper) (*wakebench.HelperProcess, error)
	dropped   func(error)
	releaseNS atomic.Uint64

	mu      sync.Mutex // guards started, and the log until then
	started bool
	origin  uint64 // where the first record goes
}

func (in *instance) Lead(context.Context) (wakebench.Leader, error) {
	listener, err := pgrepl.Listen(cmp.Or(in.env.Spec.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return &leader{
		instance: in,
		listener: listener,
		seats:    newSeats(in.ledger, in.env.Spec.Standbys),
		spawn:    in.env.Spawn,
		dropped:  func(err error) { note("Dropped %v.", err) },
	}, nil
}

func (l *leader) Serve(ctx context.Context) error {
	var standbys sync.WaitGroup
	defer standbys.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	for i := range l.env.Spec.Standbys {
		standbys.Go(func() { stop(l.keepStandby(ctx, i)) })
	}
	if l.pipeline != nil {
		standbys.Go(func() { stop(l.servePipeline(ctx)) })
	}
	server := pgrepl.Server{Log: l.log, SystemID: rand.Uint64(), Requested: l.skipTo, Stream: l.stream, Dropped: l.dropped}
	stop(server.Serve(ctx, l.listener))
	return context.Cause(ctx)
}

// skipTo lets an outside standby that followed an earlier run follow this one.
// It will ask for the last segment that it has, so the new log starts there.
func (l *leader) skipTo(pos uint64) {
	const highest = 1 << 62 // leaves room to grow
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.started && l.env.Spec.Standbys == 0 && pos > l.log.Flushed() && pos < highest && pos%pgrepl.SegmentSize == 0 {
		l.log.SkipTo(pos)
		l.flushed.Broadcast()
	}
}

// Ready waits for every built-in standby, and for a quorum.
func (l *leader) Ready(ctx context.Context) error {
	if l.needsOutsiders(l.env.Spec.Standbys) {
		note("Waiting on %v for standbys that satisfy %v at level %v.", l.listener.Addr(), l.config, l.level)
	}
	if err := l.seats.awaitBuiltIn(ctx); err != nil {
		return err
	}
	if err := l.primary.Wait(ctx, l.level, wal.Origin); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started, l.origin = true, l.log.Flushed()
	return nil
}

func (l *leader) Counters() wakebench.Counters {
	groups, primary := observe.Read(l.flushes).GroupSizes, observe.Read(l.primary)
	if l.pipeline != nil {
		groups = &observe.Read(l.pipeline).Pipeline.BatchSizes
	}
	counters := wakebench.Counters{
		"groups":     groups.Count(),
		"grouped":    groups.Sum,
		"flush ns":   l.flushing.ns.Load(),
		"release ns": l.releaseNS.Load(),
		"hits":       primary.WatermarkHits,
	}
	for _, lock := range primary.Locks {
		counters[lock.Name+" locks"] = lock.Acquired
		counters["locks"] += lock.Acquired
		counters["blocked"] += lock.Blocked
	}
	return counters
}

func (l *leader) Report(w wakebench.Window, f *result.Figures) error {
	if logged := (l.log.Flushed() - l.origin) / wal.RecordSize; logged != w.Completed {
		return fmt.Errorf("the log has %d commits, but clients completed %d", logged, w.Completed)
	}
	oldest, err := l.array.OldestXmin(context.Background())
	if err != nil {
		return err
	}
	// IDs count from 1, and every commit takes one and ends it.
	if oldest != procarray.ID(w.Completed+1) {
		return fmt.Errorf("after %d commits, only the transactions before %d have ended", w.Completed, oldest)
	}

	f.GroupSizeMean = w.Ratio("grouped", "groups")
	f.LeaderNSPerWaiter = w.PerOp("release ns")
	if l.env.Spec.Flush > 0 || l.disk != nil {
		f.FlushMeasuredUS = w.Ratio("flush ns", "groups") / 1e3
	}
	f.SyncRepFigures = &result.SyncRepFigures{
		SenderLocksPerOp: w.PerOp("sender locks"),
		ClientLocksPerOp: w.PerOp("waiter locks"),
		BlockedFraction:  w.Ratio("blocked", "locks"),
		// Commits that straddle the window's end can tip the share over 1.
		FastPathFraction: min(w.PerOp("hits"), 1),
	}
	return nil
}

func (l *leader) Describe(client int) string {
	if client != wakebench.NoClient {
		r := &l.receipts[client]
		return fmt.Sprintf("%s; its latest record ends at %#x", steps[atomic.LoadUint32(&r.step)], atomic.LoadUint64(&r.end))
	}
	var held []string
	for i := range l.ledger.opened.Load() {
		held = append(held, fmt.Sprintf("%#x", l.ledger.accounts[i].held[l.level].Load()))
	}
	return fmt.Sprintf("flushed to %#x; %v confirmed %#x at level %v; standbys hold %s",
		l.log.Flushed(), l.config, uint64(l.primary.Position(l.level)), l.level, strings.Join(held, ", "))
}

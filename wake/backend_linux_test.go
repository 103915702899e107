package wake

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/testing/waketest"
)

// large is a batch that Auto sends through the ring.
const large = max(ringThreshold, 16)

func open(t testing.TB, kind Kind) *Backend {
	t.Helper()
	b, err := New(Config{Kind: kind})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

func eachKind(t *testing.T, test func(*testing.T, *Backend)) {
	for _, kind := range []Kind{Auto, Ring, Futex} {
		t.Run(kind.String(), func(t *testing.T) {
			if kind == Ring {
				testenv.Ring(t)
			}
			test(t, open(t, kind))
		})
	}
}

// owe adds n wakes to batch. Threads sleep on up to 32 of the words, spread
// evenly back from the last.
func owe(t *testing.T, batch *Batch, n int) (sleepers []waketest.Sleeper) {
	words := make([]atomic.Uint32, n)
	for i := range words {
		scope := futex.Scope(i % 2)
		if (n-1-i)%((n+31)/32) == 0 {
			sleepers = append(sleepers, waketest.Sleep(t, &words[i], scope))
		}
		words[i].Store(1)
		batch.Add(&words[i], 1, scope)
	}
	return sleepers
}

// deliver flushes a batch of n and checks that all of it arrived.
func deliver(t *testing.T, b *Backend, n int) Stats {
	t.Helper()
	var batch Batch
	sleepers := owe(t, &batch, n)
	stats, err := b.Flush(&batch)
	if err != nil || batch.Len() != 0 || stats.RingWakes+stats.FutexWakes != uint64(n) {
		t.Fatalf("flush of %d: %+v, %v, %d left", n, stats, err, batch.Len())
	}
	waketest.Woken(t, sleepers...)
	return stats
}

func byFutex(n uint64) Stats       { return Stats{Flushes: 1, FutexWakes: n, FutexCalls: n} }
func byRing(n, calls uint64) Stats { return Stats{Flushes: 1, RingWakes: n, RingCalls: calls} }

func wantStats(t *testing.T, got, want Stats) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func wantRings(t *testing.T, want int) {
	t.Helper()
	if fds, maps := waketest.Rings(t); fds != want || maps != 2*want {
		t.Errorf("%d ring descriptors and %d mappings, want %d rings", fds, maps, want)
	}
}

func TestEnvironmentChoosesOnlyTheDefault(t *testing.T) {
	for value, want := range map[string]Kind{"": Auto, "auto": Auto, "ring": Ring, "io_uring": Ring, "futex": Futex} {
		t.Setenv(envBackend, value)
		if got, err := (Config{}).resolve(); got != want || err != nil {
			t.Errorf("%q gives %v, %v", value, got, err)
		}
	}
	t.Setenv(envBackend, "epoll")
	if _, err := New(Config{}); err == nil || !strings.Contains(err.Error(), `"epoll": want auto, ring, io_uring or futex`) {
		t.Errorf("bad variable: %v", err)
	}
	if got := open(t, Futex).Status(); got != (Status{Kind: Futex}) {
		t.Errorf("explicit kind: %+v", got)
	}
	if _, err := New(Config{Kind: 9}); err == nil {
		t.Error("an unknown kind was accepted")
	}
}

func TestAutoUsesTheRingWhereItWorks(t *testing.T) {
	b := open(t, Auto)
	if testenv.HasRing(t) {
		wantStats(t, deliver(t, b, large), byRing(large, 1))
	} else if s := b.Status(); s.Kind != Futex || s.Reason == ReasonNone || s.Err == nil {
		t.Errorf("no ring, but status %+v", s)
	}
	t.Logf("status: %+v", b.Status())
}

func TestBatchesOfAnySize(t *testing.T) {
	eachKind(t, func(t *testing.T, b *Backend) {
		var total Stats
		for _, n := range []uint64{1, ringThreshold - 1, ringThreshold, minRingEntries + 1, 4096, 4097, 100_000} {
			want := byRing(n, (n+4095)/4096)
			if b.Status().Kind == Futex || b.kind == Auto && n < ringThreshold {
				want = byFutex(n)
			}
			wantStats(t, deliver(t, b, int(n)), want)
			total.Flushes++
			total.RingWakes += want.RingWakes
			total.RingCalls += want.RingCalls
			total.FutexWakes += want.FutexWakes
			total.FutexCalls += want.FutexCalls
		}
		wantStats(t, b.Stats(), total)
	})
}

func TestCountsOutOfRange(t *testing.T) {
	eachKind(t, func(t *testing.T, b *Backend) {
		var word atomic.Uint32
		var batch Batch
		batch.Add(&word, 0, futex.Private)
		batch.Add(&word, -1, futex.Private)
		if stats, err := b.Flush(&batch); stats != (Stats{}) || err != nil {
			t.Errorf("counts below one: %+v, %v", stats, err)
		}
		first, second := waketest.Sleep(t, &word, futex.Private), waketest.Sleep(t, &word, futex.Private)
		word.Store(1)
		batch.Add(&word, math.MaxInt, futex.Private)
		if _, err := b.Flush(&batch); err != nil {
			t.Fatal(err)
		}
		waketest.Woken(t, first, second)
	})
}

func TestLateFaultIsTolerated(t *testing.T) {
	eachKind(t, func(t *testing.T, b *Backend) {
		before := b.Status()
		word, revoke := waketest.MappedWord(t, -1)
		var batch Batch
		batch.Add(word, 1, futex.Shared)
		sleepers := owe(t, &batch, large)
		revoke()
		if _, err := b.Flush(&batch); err != nil || b.Status() != before {
			t.Errorf("%v, status %+v", err, b.Status())
		}
		waketest.Woken(t, sleepers...)
	})
}

func TestInvalidEntryIsReportedAndStopsNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, b *Backend) {
		before := b.Status()
		var batch Batch
		sleepers := owe(t, &batch, large)
		batch.Add(waketest.MisalignedWord(t), 1, futex.Shared)
		batch.Add(new(atomic.Uint32), 1, futex.Scope(7))
		sleepers = append(sleepers, owe(t, &batch, large)...)
		if _, err := b.Flush(&batch); !errors.Is(err, syscall.EINVAL) || b.Status() != before {
			t.Errorf("%v, status %+v", err, b.Status())
		}
		waketest.Woken(t, sleepers...)
	})
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	eachKind(t, func(t *testing.T, b *Backend) {
		words := make([]atomic.Uint32, 4*large)
		var batch Batch
		if n := testing.AllocsPerRun(50, func() {
			for i := range words {
				batch.Add(&words[i], 1, futex.Private)
			}
			if _, err := b.Flush(&batch); err != nil || b.Status() == (Status{}) {
				t.Error(err, b.Status())
			}
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestAutoKeepsNoRingUntilALargeBatch(t *testing.T) {
	testenv.Ring(t)
	b := open(t, Auto)
	deliver(t, b, ringThreshold-1)
	wantRings(t, 0)
	deliver(t, b, ringThreshold)
	wantRings(t, 1)
	deliver(t, b, maxRingEntries)
	wantRings(t, 1)
}

func TestAutoDoesNotWaitForAnotherLeader(t *testing.T) {
	testenv.Ring(t)
	b := open(t, Auto)
	b.mu.Lock()
	defer b.mu.Unlock()
	wantStats(t, deliver(t, b, large), byFutex(large))
}

// lead runs several leaders at once, each trading turns with a follower, so that
// a single lost wake stops a pair. Halfway through, one leader calls midway.
func lead(t *testing.T, b *Backend, midway func(), tolerated error) {
	const leaders, rounds = 8, 200
	var pairs sync.WaitGroup
	for id := range leaders {
		var round, idle atomic.Uint32
		seen := make(chan struct{})
		pairs.Go(func() {
			for r := range uint32(rounds) {
				for round.Load() == r {
					if errors.Is(futex.Wait(&round, r, futex.Private, time.Now().Add(waketest.Patience)), futex.ErrTimeout) {
						t.Error("a wake was lost")
					}
				}
				seen <- struct{}{}
			}
		})
		pairs.Go(func() {
			var batch Batch
			for r := range rounds {
				if id == 0 && r == rounds/2 {
					midway()
				}
				for range r % 2 * (large + r) {
					batch.Add(&idle, 1, futex.Private)
				}
				round.Add(1)
				batch.Add(&round, 1, futex.Private)
				n := uint64(batch.Len())
				if s, err := b.Flush(&batch); err != nil && !errors.Is(err, tolerated) || s.RingWakes+s.FutexWakes != n {
					t.Errorf("flush of %d: %+v, %v", n, s, err)
				}
				<-seen
			}
		})
	}
	pairs.Wait()
	if got := b.Stats().Flushes; got != leaders*rounds {
		t.Errorf("%d flushes counted, want %d", got, leaders*rounds)
	}
}

func TestManyLeadersUnderShortCounts(t *testing.T) {
	eachKind(t, func(t *testing.T, b *Backend) {
		before := b.Status()
		defer hook.SetRingFaults(hook.ShortCounts(1, 0.5))()
		lead(t, b, func() {}, nil)
		if b.Status() != before || (before.Kind == Ring) != (b.Stats().ShortSubmits > 0) {
			t.Errorf("status %+v, %+v", b.Status(), b.Stats())
		}
	})
}

func TestCloseDuringFlushesLosesNoWake(t *testing.T) {
	eachKind(t, func(t *testing.T, b *Backend) {
		lead(t, b, func() {
			if err := b.Close(); err != nil {
				t.Error(err)
			}
		}, ErrClosed)
		wantRings(t, 0)
	})
}

func TestLeaderQueuedBehindCloseOpensNoRing(t *testing.T) {
	testenv.Ring(t)
	b := open(t, Ring)
	var batch Batch
	sleepers := owe(t, &batch, large)
	flushed := make(chan error)
	b.mu.Lock()
	go func() {
		_, err := b.Flush(&batch)
		flushed <- err
	}()
	// A mutex does not announce its waiters, but the goroutine dump does.
	for dump := make([]byte, 1<<20); ; runtime.Gosched() {
		if bytes.Contains(dump[:runtime.Stack(dump, true)], []byte("[sync.Mutex.Lock")) {
			break
		}
	}
	b.closed.Store(true) // Close, having won the lock
	err := b.ring.close()
	b.mu.Unlock()
	if flushErr := <-flushed; err != nil || !errors.Is(flushErr, ErrClosed) {
		t.Errorf("close: %v; flush: %v", err, flushErr)
	}
	waketest.Woken(t, sleepers...)
	wantRings(t, 0)
}

func TestFlushAfterCloseStillDelivers(t *testing.T) {
	eachKind(t, func(t *testing.T, b *Backend) {
		if err := errors.Join(b.Close(), b.Close()); err != nil {
			t.Fatal(err)
		}
		var batch Batch
		sleepers := owe(t, &batch, large)
		stats, err := b.Flush(&batch)
		if !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
		wantStats(t, stats, byFutex(large))
		waketest.Woken(t, sleepers...)
		wantRings(t, 0)
	})
}

func TestOpenAndCloseLeakNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	var word atomic.Uint32
	var batch Batch
	cycles := 10_000
	if testing.Short() {
		cycles = 500 // each probes the kernel, which is slow under emulation
	}
	for i := range cycles {
		b, err := New(Config{Kind: Auto})
		if err != nil {
			t.Fatal(err)
		}
		// The kernel frees a ring some time after it is closed. Opening one in
		// every cycle could use up the locked memory of all the user's processes.
		if i%100 == 0 {
			for range large {
				batch.Add(&word, 1, futex.Private)
			}
		}
		_, err = b.Flush(&batch)
		if err := errors.Join(err, b.Close()); err != nil {
			t.Fatal(err)
		}
	}
	wantRings(t, 0)
}

package futex_test

import (
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/testing/waketest"
)

var never time.Time

// The two masks reach the kernel's relative and absolute timeouts.
var masks = map[string]uint32{"any": futex.AnyBits, "bitset": 1}

func wantWoken(t *testing.T, word *atomic.Uint32, n int, scope futex.Scope, mask uint32, want int) {
	t.Helper()
	if got, err := futex.WakeBitset(word, n, scope, mask); got != want || err != nil {
		t.Fatalf("wake of %d with mask %#x = %d, %v; want %d", n, mask, got, err, want)
	}
}

func waitOnce(t *testing.T, word *atomic.Uint32, scope futex.Scope, deadline time.Time, mask uint32) waketest.Sleeper {
	t.Helper()
	return waketest.Start(t, word, scope, func() error { return futex.WaitBitset(word, 0, scope, deadline, mask) })
}

func TestChangedWordDoesNotSleep(t *testing.T) {
	var word atomic.Uint32
	for _, deadline := range []time.Time{never, time.Unix(0, 0), time.Now().Add(time.Hour)} {
		if err := futex.Wait(&word, 1, futex.Private, deadline); !errors.Is(err, futex.ErrValueChanged) {
			t.Errorf("deadline %v: got %v", deadline, err)
		}
	}
}

func TestWakeCounts(t *testing.T) {
	for n, want := range map[int]int{
		math.MinInt: 0, -1: 0, 0: 0, 1: 1, 2: 2,
		futex.All: 3, futex.All + 1: 3, math.MaxUint32: 3, 1 << 32: 3, math.MaxInt: 3,
	} {
		var word atomic.Uint32
		var sleepers []waketest.Sleeper
		for range 3 {
			sleepers = append(sleepers, waitOnce(t, &word, futex.Private, never, futex.AnyBits))
		}
		wantWoken(t, &word, n, futex.Private, futex.AnyBits, want)
		wantWoken(t, &word, futex.All, futex.Private, futex.AnyBits, 3-want)
		waketest.Woken(t, sleepers...)
	}
}

func TestMaskSelectsWaiters(t *testing.T) {
	var word atomic.Uint32
	low, high := waitOnce(t, &word, futex.Private, never, 1), waitOnce(t, &word, futex.Private, never, 1<<31)
	wantWoken(t, &word, futex.All, futex.Private, 2, 0)
	wantWoken(t, &word, futex.All, futex.Private, 1<<31|2, 1)
	waketest.Woken(t, high)
	wantWoken(t, &word, futex.All, futex.Private, futex.AnyBits, 1)
	waketest.Woken(t, low)
}

func TestSharedWakeCrossesMappings(t *testing.T) {
	fd, err := unix.MemfdCreate("word", unix.MFD_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if err := unix.Ftruncate(fd, 4); err != nil {
		t.Fatal(err)
	}
	here, _ := waketest.MappedWord(t, fd)
	there, _ := waketest.MappedWord(t, fd)
	sleeper := waitOnce(t, here, futex.Shared, never, futex.AnyBits)
	wantWoken(t, here, 1, futex.Private, futex.AnyBits, 0)
	wantWoken(t, there, 1, futex.Shared, futex.AnyBits, 1)
	waketest.Woken(t, sleeper)
}

func TestPastAndNearDeadlinesTimeOut(t *testing.T) {
	for name, mask := range masks {
		for _, deadline := range []time.Time{
			never.Add(1), time.Unix(-1<<40, 0), time.Unix(0, 0), time.Now().Add(-time.Second), time.Now(),
			time.Now().Add(20 * time.Millisecond),
		} {
			err := futex.ErrInterrupted
			for errors.Is(err, futex.ErrInterrupted) {
				err = futex.WaitBitset(new(atomic.Uint32), 0, futex.Private, deadline, mask)
			}
			if left := time.Until(deadline); !errors.Is(err, futex.ErrTimeout) || left > 0 {
				t.Errorf("%s, deadline %v: got %v with %v left", name, deadline, err, left)
			}
		}
	}
}

func TestZeroAndHugeDeadlinesSleep(t *testing.T) {
	for _, mask := range masks {
		for _, deadline := range []time.Time{
			never, time.Now().Add(math.MaxInt64), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), time.Unix(1<<62, 999_999_999),
		} {
			var word atomic.Uint32
			sleeper := waitOnce(t, &word, futex.Private, deadline, mask)
			wantWoken(t, &word, 1, futex.Private, mask, 1)
			waketest.Woken(t, sleeper)
		}
	}
}

func TestSignalInterruptsTimedWait(t *testing.T) {
	var word atomic.Uint32
	var thread atomic.Int64
	sleeper := waketest.Start(t, &word, futex.Private, func() error {
		thread.Store(int64(unix.Gettid()))
		return futex.Wait(&word, 0, futex.Private, time.Now().Add(time.Hour))
	})
	if err := unix.Tgkill(unix.Getpid(), int(thread.Load()), unix.SIGWINCH); err != nil {
		t.Fatal(err)
	}
	if err := sleeper.Result(t); !errors.Is(err, futex.ErrInterrupted) {
		t.Fatalf("got %v", err)
	}
}

func TestUnmappedWordFaultsWithoutCrashing(t *testing.T) {
	word := waketest.GoneWord(t)
	if _, err := futex.Wake(word, 1, futex.Shared); !errors.Is(err, futex.ErrFault) {
		t.Errorf("Wake: got %v", err)
	}
	if err := futex.Wait(word, 0, futex.Shared, never); !errors.Is(err, futex.ErrFault) {
		t.Errorf("Wait: got %v", err)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		word  *atomic.Uint32
		scope futex.Scope
		mask  uint32
	}{
		"empty mask":      {new(atomic.Uint32), futex.Private, 0},
		"unknown scope":   {new(atomic.Uint32), 2, 1},
		"misaligned word": {waketest.MisalignedWord(t), futex.Shared, 1},
	} {
		if _, err := futex.WakeBitset(c.word, 1, c.scope, c.mask); err == nil {
			t.Errorf("%s: wake succeeded", name)
		}
		if err := futex.WaitBitset(c.word, 1, c.scope, never, c.mask); err == nil || errors.Is(err, futex.ErrValueChanged) {
			t.Errorf("%s: wait gave %v", name, err)
		}
	}
}

func TestCallsDoNotAllocate(t *testing.T) {
	word, past := new(atomic.Uint32), time.Now()
	if n := testing.AllocsPerRun(100, func() {
		_ = futex.Wait(word, 1, futex.Private, never)
		_ = futex.Wait(word, 0, futex.Private, past)
		_ = futex.WaitBitset(word, 0, futex.Shared, past, 1)
		_, _ = futex.Wake(word, 1, futex.Private)
		_, _ = futex.Wake(word, futex.All, futex.Shared)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestWordsLeaveTheStack(t *testing.T) {
	for name, use := range map[string]func(){
		"Wait": func() { _ = futex.Wait(new(atomic.Uint32), 1, futex.Private, never) },
		"Wake": func() { _, _ = futex.Wake(new(atomic.Uint32), 1, futex.Private) },
	} {
		if n := testing.AllocsPerRun(100, use); n != 1 {
			t.Errorf("%s: %v allocations, want the word alone", name, n)
		}
	}
}

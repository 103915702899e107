package uring_test

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/testing/waketest"
	"github.com/wakeup/wakeup/uring"
)

func TestMain(m *testing.M) {
	child.Main()
	m.Run()
}

func newRing(t *testing.T, entries int) *uring.Ring {
	t.Helper()
	r, err := uring.New(entries)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

// owed returns n wakes on words that have changed. A thread sleeps on every
// stride-th word, counting back from the last.
func owed(t *testing.T, n, stride int) ([]uring.Wake, []waketest.Sleeper) {
	words, wakes := make([]atomic.Uint32, n), make([]uring.Wake, n)
	var sleepers []waketest.Sleeper
	for i := range words {
		wakes[i] = uring.Wake{Word: &words[i], N: 1, Scope: futex.Scope(i % 2)}
		if (n-1-i)%stride == 0 {
			sleepers = append(sleepers, waketest.Sleep(t, &words[i], wakes[i].Scope))
		}
		words[i].Store(1)
	}
	return wakes, sleepers
}

func submitAll(t *testing.T, r *uring.Ring, wakes []uring.Wake) uring.Result {
	t.Helper()
	res, err := r.Submit(wakes)
	if err != nil || res.Taken != len(wakes) {
		t.Fatalf("took %d of %d: %v", res.Taken, len(wakes), err)
	}
	return res
}

func TestBatchesOfAnySize(t *testing.T) {
	testenv.Ring(t)
	r := newRing(t, 16)
	for _, n := range []int{0, 1, 15, 16, 17, 33, 100_000} {
		wakes, sleepers := owed(t, n, n/50+1)
		res := submitAll(t, r, wakes)
		if res.Calls != (n+15)/16 || res.ShortSubmits != 0 || len(res.Failed) != 0 {
			t.Errorf("%d wakes: %+v", n, res)
		}
		waketest.Woken(t, sleepers...)
	}
}

func TestShortSubmitsAreFinished(t *testing.T) {
	testenv.Ring(t)
	r := newRing(t, 8)
	for k := 1; k < 8; k++ {
		restore := hook.SetRingFaults(hook.RingFaults{Enter: func(queued int) (int, error) { return min(k, queued), nil }})
		wakes, sleepers := owed(t, 8, 1)
		res, err := r.Submit(wakes)
		restore()
		if calls := (8 + k - 1) / k; err != nil || res.Taken != 8 || res.Calls != calls || res.ShortSubmits != calls-1 {
			t.Errorf("%d at a time: %+v, %v", k, res, err)
		}
		waketest.Woken(t, sleepers...)
	}
}

func TestEnterThatNeverTakesAnythingEnds(t *testing.T) {
	testenv.Ring(t)
	r := newRing(t, 8)
	for _, errno := range []error{nil, syscall.EINTR, syscall.EAGAIN} {
		restore := hook.SetRingFaults(hook.RingFaults{Enter: func(int) (int, error) { return 0, errno }})
		res, err := r.Submit([]uring.Wake{{Word: new(atomic.Uint32), N: 1}})
		restore()
		if err == nil || res.Taken != 0 || errno != nil && !errors.Is(err, errno) {
			t.Errorf("enter gives %v: %+v, %v", errno, res, err)
		}
	}
}

func TestHardErrorWithdrawsWhatWasNotTaken(t *testing.T) {
	testenv.Ring(t)
	r := newRing(t, 8)
	wakes, sleepers := owed(t, 3, 1)
	for range 4 { // these would show as failures if they were ever sent
		wakes = append(wakes, uring.Wake{Word: waketest.GoneWord(t), N: 1, Scope: futex.Shared})
	}
	restore := hook.SetRingFaults(hook.RingFaults{Enter: func(queued int) (int, error) {
		if queued == len(wakes) {
			return 3, nil
		}
		return 0, syscall.EIO
	}})
	res, err := r.Submit(wakes)
	restore()
	if res.Taken != 3 || !errors.Is(err, syscall.EIO) {
		t.Fatalf("%+v, %v", res, err)
	}
	waketest.Woken(t, sleepers...)

	wakes, sleepers = owed(t, 2, 1)
	if res := submitAll(t, r, wakes); len(res.Failed) != 0 {
		t.Errorf("withdrawn entries ran: %+v", res)
	}
	waketest.Woken(t, sleepers...)
}

func TestBadEntryMidBatchStopsNothing(t *testing.T) {
	testenv.Ring(t)
	for name, c := range map[string]struct {
		bad  uring.Wake
		want error
	}{
		"unmapped":      {uring.Wake{Word: waketest.GoneWord(t), N: 1, Scope: futex.Shared}, futex.ErrFault},
		"misaligned":    {uring.Wake{Word: waketest.MisalignedWord(t), N: 1}, syscall.EINVAL},
		"unknown scope": {uring.Wake{Word: new(atomic.Uint32), N: 1, Scope: 9}, syscall.EINVAL},
	} {
		wakes, sleepers := owed(t, 15, 1)
		res := submitAll(t, newRing(t, 8), slices.Insert(wakes, 11, c.bad))
		if !slices.Equal(res.Failed, []uring.Failure{{Index: 11, Err: c.want}}) || res.Calls != 2 {
			t.Errorf("%s: %+v", name, res)
		}
		waketest.Woken(t, sleepers...)
	}
}

func TestFailuresNeverOverflowTheCompletionQueue(t *testing.T) {
	testenv.Ring(t)
	wakes := slices.Repeat([]uring.Wake{{Word: waketest.GoneWord(t), N: 1, Scope: futex.Shared}}, 1000)
	res := submitAll(t, newRing(t, 5), wakes)
	if len(res.Failed) != len(wakes) {
		t.Fatalf("%d of %d failures reported", len(res.Failed), len(wakes))
	}
	for i, f := range res.Failed {
		if f.Index != i {
			t.Fatalf("failure %d is %+v", i, f)
		}
	}
}

// Tearing down a ring briefly rouses every thread that used it, which would
// upset the count of sleepers. The child has closed none.
func TestCountsMeanWhatTheyDoToFutex(t *testing.T) {
	if !child.Isolated(t) {
		testenv.Ring(t)
	}
	child.Isolate(t, func() {
		r := newRing(t, 1)
		for n, want := range map[int]int{
			math.MinInt: 0, -1: 0, 0: 0, 1: 1, 2: 2,
			futex.All: 3, futex.All + 1: 3, math.MaxUint32: 3, 1 << 32: 3, math.MaxInt: 3,
		} {
			var word atomic.Uint32
			var sleepers []waketest.Sleeper
			for range 3 {
				sleepers = append(sleepers, waketest.Sleep(t, &word, futex.Private))
			}
			word.Store(1)
			submitAll(t, r, []uring.Wake{{Word: &word, N: n}})
			if left, err := futex.Wake(&word, futex.All, futex.Private); left != 3-want || err != nil {
				t.Errorf("count %d woke %d, want %d (%v)", n, 3-left, want, err)
			}
			waketest.Woken(t, sleepers...)
		}
	})
}

func TestProbeSeesUnknownOpcode(t *testing.T) {
	testenv.Ring(t)
	defer hook.SetRingFaults(hook.RingFaults{UnknownOpcode: true})()
	if err := uring.Probe(); !errors.Is(err, uring.ErrNoFutexWake) {
		t.Fatalf("got %v", err)
	}
}

func TestSizes(t *testing.T) {
	for _, n := range []int{-1, 0, uring.MaxEntries + 1, 1<<32 + 1} {
		if _, err := uring.New(n); err == nil {
			t.Errorf("New(%d) succeeded", n)
		}
	}
	testenv.Ring(t)
	if got := newRing(t, 33).Entries(); got != 64 {
		t.Errorf("a ring for 33 has %d entries", got)
	}
}

func TestCloseTwiceAndUseAfterClose(t *testing.T) {
	testenv.Ring(t)
	r := newRing(t, 4)
	if fds, maps := waketest.Rings(t); fds != 1 || maps == 0 {
		t.Fatalf("open: %d descriptors, %d mappings", fds, maps)
	}
	if err := errors.Join(r.Close(), r.Close()); err != nil {
		t.Fatal(err)
	}
	if fds, maps := waketest.Rings(t); fds != 0 || maps != 0 {
		t.Errorf("closed: %d descriptors, %d mappings", fds, maps)
	}
	if res, err := r.Submit([]uring.Wake{{Word: new(atomic.Uint32), N: 1}}); res.Taken != 0 || !errors.Is(err, uring.ErrClosed) {
		t.Errorf("Submit: %+v, %v", res, err)
	}
}

func TestWordsLeaveTheStack(t *testing.T) {
	testenv.Ring(t)
	r := newRing(t, 1)
	if n := testing.AllocsPerRun(100, func() {
		var word atomic.Uint32
		_, _ = r.Submit([]uring.Wake{{Word: &word, N: 1}})
	}); n != 1 {
		t.Errorf("%v allocations, want the word alone", n)
	}
}

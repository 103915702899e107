package wake

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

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

func wantFallback(t *testing.T, b *Backend, reason Reason, cause error) {
	t.Helper()
	if s := b.Status(); s.Kind != Futex || s.Reason != reason || !errors.Is(s.Err, cause) {
		t.Errorf("status %+v, want a fallback for %v: %v", s, reason, cause)
	}
	wantStats(t, deliver(t, b, large), byFutex(large))
}

// wantNoRing checks both kinds' answers to a ring that is unusable from the
// start.
func wantNoRing(t *testing.T, reason Reason, cause error) {
	t.Helper()
	if _, err := New(Config{Kind: Ring}); !errors.Is(err, cause) {
		t.Errorf("forced ring: got %v, want %v", err, cause)
	}
	wantFallback(t, open(t, Auto), reason, cause)
}

func eachRingKind(t *testing.T, test func(*testing.T, *Backend)) {
	testenv.Ring(t)
	for _, kind := range []Kind{Auto, Ring} {
		t.Run(kind.String(), func(t *testing.T) { test(t, open(t, kind)) })
	}
}

// takeFiveThen makes the ring take five entries, fail with each of errs, and
// then behave.
func takeFiveThen(errs ...error) hook.RingFaults {
	calls := 0
	return hook.RingFaults{Enter: func(queued int) (int, error) {
		calls++
		switch {
		case calls == 1:
			return 5, nil
		case calls-2 < len(errs):
			return 0, errs[calls-2]
		}
		return queued, nil
	}}
}

func TestTransientErrorsKeepTheRing(t *testing.T) {
	eachRingKind(t, func(t *testing.T, b *Backend) {
		defer hook.SetRingFaults(takeFiveThen(unix.EINTR, unix.EAGAIN, unix.EBUSY))()
		wantStats(t, deliver(t, b, large), Stats{Flushes: 1, RingWakes: large, RingCalls: 2, ShortSubmits: 4})
		if s := b.Status(); s != (Status{Kind: Ring}) {
			t.Errorf("status %+v", s)
		}
	})
}

func TestHardErrorMidBatchLosesNoWake(t *testing.T) {
	eachRingKind(t, func(t *testing.T, b *Backend) {
		defer hook.SetRingFaults(takeFiveThen(unix.EINTR, unix.EAGAIN, unix.EBADF))()
		wantStats(t, deliver(t, b, large),
			Stats{Flushes: 1, RingWakes: 5, RingCalls: 1, FutexWakes: large - 5, FutexCalls: large - 5, ShortSubmits: 4})
		wantFallback(t, b, ReasonRingFailed, unix.EBADF)
		wantRings(t, 0)
	})
}

func TestOpcodeRefusedMidRunLosesNoWake(t *testing.T) {
	eachRingKind(t, func(t *testing.T, b *Backend) {
		deliver(t, b, large)
		defer hook.SetRingFaults(hook.RingFaults{UnknownOpcode: true})()
		wantStats(t, deliver(t, b, large), Stats{Flushes: 1, RingCalls: 1, FutexWakes: large, FutexCalls: large})
		wantFallback(t, b, ReasonRingFailed, unix.EINVAL)
	})
}

func TestRingBreaksUnderManyLeaders(t *testing.T) {
	eachRingKind(t, func(t *testing.T, b *Backend) {
		var restore func()
		lead(t, b, func() {
			restore = hook.SetRingFaults(hook.RingFaults{Enter: func(int) (int, error) { return 0, unix.EIO }})
		}, nil)
		defer restore()
		deliver(t, b, large) // under Auto, the others may have held the ring to the end
		wantFallback(t, b, ReasonRingFailed, unix.EIO)
		wantRings(t, 0)
	})
}

func TestUnknownOpcodeAtStart(t *testing.T) {
	testenv.Ring(t)
	defer hook.SetRingFaults(hook.RingFaults{UnknownOpcode: true})()
	wantNoRing(t, ReasonNoFutexWake, uring.ErrNoFutexWake)
	wantRings(t, 0)
}

func TestFailedGrowthKeepsASmallRing(t *testing.T) {
	eachRingKind(t, func(t *testing.T, b *Backend) {
		refusals := 0
		defer hook.SetRingFaults(hook.RingFaults{Setup: func(entries int) error {
			if entries <= minRingEntries {
				return nil
			}
			refusals++
			return unix.ENOMEM
		}})()
		for range 2 {
			wantStats(t, deliver(t, b, 32*minRingEntries), byRing(32*minRingEntries, 32))
		}
		if refusals != 1 {
			t.Errorf("growth was tried %d times", refusals)
		}
	})
}

func TestSeccompRefusesSetup(t *testing.T) {
	for errno, reason := range map[unix.Errno]Reason{
		unix.EPERM: ReasonDenied, unix.ENOSYS: ReasonNoRing, unix.ENOMEM: ReasonMemoryLimit,
		unix.EMFILE: ReasonDescriptorLimit, unix.EINVAL: ReasonNoFutexWake,
	} {
		t.Run(unix.ErrnoName(errno), func(t *testing.T) {
			child.Isolate(t, func() {
				waketest.Refuse(t, unix.SYS_IO_URING_SETUP, errno)
				wantNoRing(t, reason, errno)
			})
		})
	}
}

func TestSeccompRefusesOnlyEnter(t *testing.T) {
	testenv.Ring(t)
	child.Isolate(t, func() {
		waketest.Refuse(t, unix.SYS_IO_URING_ENTER, unix.EPERM)
		wantNoRing(t, ReasonDenied, unix.EPERM)
		wantRings(t, 0)
	})
}

func TestSeccompArrivesMidRun(t *testing.T) {
	testenv.Ring(t)
	child.Isolate(t, func() {
		unused, auto, forced := open(t, Auto), open(t, Auto), open(t, Ring)
		wantStats(t, deliver(t, auto, large), byRing(large, 1))
		waketest.Refuse(t, unix.SYS_IO_URING_SETUP, unix.EPERM)
		waketest.Refuse(t, unix.SYS_IO_URING_ENTER, unix.EPERM)
		for _, b := range []*Backend{unused, auto, forced} {
			deliver(t, b, large)
			wantFallback(t, b, ReasonDenied, unix.EPERM)
		}
	})
}

func TestUserOutOfDescriptors(t *testing.T) {
	testenv.Ring(t)
	child.Isolate(t, func() {
		waketest.Limit(t, unix.RLIMIT_NOFILE, 16)
		for {
			fd, err := unix.Dup(unix.Stderr)
			if err != nil {
				break
			}
			defer unix.Close(fd)
		}
		wantNoRing(t, ReasonDescriptorLimit, unix.EMFILE)
	})
}

// Only some kernels charge rings to the limit, so the ring may be full-sized,
// small or missing. Every wake must arrive, and the status must say how.
func TestUserShortOfLockedMemory(t *testing.T) {
	testenv.Ring(t)
	for name, limit := range map[string]uint64{"none": 0, "64KiB": 64 << 10} {
		t.Run(name, func(t *testing.T) {
			child.Isolate(t, func() {
				waketest.Limit(t, unix.RLIMIT_MEMLOCK, limit)
				b := open(t, Auto)
				stats := deliver(t, b, maxRingEntries)
				t.Logf("%+v, %+v", b.Status(), stats)
				if stats.RingWakes != maxRingEntries || b.Status().Kind != Ring {
					wantFallback(t, b, ReasonMemoryLimit, unix.ENOMEM)
				}
			})
		})
	}
}

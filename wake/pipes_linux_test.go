package wake

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/testing/waketest"
)

// pipes returns descriptors that have both ends, opened through /proc as a peer's are.
func pipes(t *testing.T, n int) (fds []int) {
	for range n {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		fd, err := unix.Open(fmt.Sprint("/proc/self/fd/", r.Fd()), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err = errors.Join(err, r.Close(), w.Close()); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { unix.Close(fd) })
		fds = append(fds, fd)
	}
	return fds
}

func drain(fd int) int {
	n, _ := unix.Read(fd, make([]byte, 1<<20))
	return max(n, 0)
}

// flushMixed flushes futex wakes and a write to each pipe, and checks that each arrived, once.
func flushMixed(t *testing.T, b *Backend, wakes int, fds []int) Stats {
	t.Helper()
	var batch Batch
	for _, fd := range fds {
		batch.AddPipe(fd)
	}
	sleepers := owe(t, &batch, wakes)
	stats, err := b.Flush(&batch)
	if err != nil || batch.Len() != 0 || stats.RingWakes+stats.FutexWakes != uint64(wakes+len(fds)) {
		t.Fatalf("%+v, %v, %d left", stats, err, batch.Len())
	}
	for i, fd := range fds {
		if n := drain(fd); n != 1 {
			t.Fatalf("pipe %d has %d bytes", i, n)
		}
	}
	waketest.Woken(t, sleepers...)
	return stats
}

func TestPipesAndFutexesLeaveInOneCall(t *testing.T) {
	testenv.Ring(t)
	if stats := flushMixed(t, open(t, Auto), large, pipes(t, 100)); stats.RingCalls != 1 || stats.FutexCalls != 0 {
		t.Errorf("%+v", stats)
	}
	if stats := flushMixed(t, open(t, Futex), large, pipes(t, 100)); stats.RingCalls != 0 {
		t.Errorf("futex: %+v", stats)
	}
}

// A kernel before 6.7 refuses the opcode by itself.
func TestPipesUseARingThatCannotWakeFutexes(t *testing.T) {
	testenv.RingWrites(t)
	if testenv.HasRing(t) {
		defer hook.SetRingFaults(hook.RingFaults{UnknownOpcode: true})()
	}
	b := open(t, Auto)
	stats := flushMixed(t, b, large, pipes(t, 100))
	if stats.RingWakes != 100 || stats.RingCalls != 1 || stats.FutexCalls != large || b.Status().Reason != ReasonNoFutexWake {
		t.Errorf("%+v, %+v", stats, b.Status())
	}
}

func TestShortSubmitsLoseNoWrite(t *testing.T) {
	testenv.RingWrites(t)
	defer hook.SetRingFaults(hook.ShortCounts(1, 0.9))()
	b, fds := open(t, Auto), pipes(t, 40)
	for wakes := range 20 {
		flushMixed(t, b, wakes, fds)
	}
	if stats := b.Stats(); stats.ShortSubmits == 0 || stats.RingWakes < 20*40 {
		t.Errorf("%+v", stats)
	}
}

func TestRingThatBreaksAnywhereInABatchLosesNoWrite(t *testing.T) {
	testenv.RingWrites(t)
	fds := pipes(t, 6)
	for taken := 1; taken < 6; taken++ {
		for _, wakes := range []int{0, 3, 6} {
			b, enters := open(t, Auto), 0
			restore := hook.SetRingFaults(hook.RingFaults{Enter: func(int) (int, error) {
				if enters++; enters > 1 {
					return 0, syscall.EPERM
				}
				return taken, nil
			}})
			stats := flushMixed(t, b, wakes, fds)
			restore()
			if later := flushMixed(t, b, wakes, fds); stats.RingWakes != uint64(taken) || later.RingCalls != 0 {
				t.Errorf("%d taken, beside %d wakes: %+v, and then %+v", taken, wakes, stats, later)
			}
		}
	}
}

// The kernel puts off a ring's write to a full pipe, which would then wake nobody.
func TestFullOrBadPipeIsReportedAndStopsNoOther(t *testing.T) {
	testenv.RingWrites(t)
	b, fds := open(t, Auto), pipes(t, large)
	full := fds[3]
	for range 3 {
		for _, err := unix.Write(full, make([]byte, 4096)); err == nil; {
			_, err = unix.Write(full, make([]byte, 4096))
		}
		var batch Batch
		for _, fd := range append(fds, 1<<32+fds[0]) {
			batch.AddPipe(fd)
		}
		stats, err := b.Flush(&batch)
		if !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EBADF) || stats.RingWakes != large-1 || stats.FutexCalls != 2 {
			t.Fatalf("%+v, %v", stats, err)
		}
		for i, fd := range fds {
			if fd != full && drain(fd) != 1 {
				t.Fatalf("pipe %d was not written", i)
			}
		}
		drain(full) // which would complete the write, and so pass for the next one's completion
	}
}

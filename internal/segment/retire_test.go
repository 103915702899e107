//go:build linux

package segment_test

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

const retiredSize = 16 * mib

// withoutCollector isolates body, so that only the library's collections happen.
// open attaches anew to one segment of size bytes.
func withoutCollector(t *testing.T, size int, body func(open func() *shm.Segment)) {
	isolateWithSteadyRuntime(t, func() {
		debug.SetGCPercent(-1)
		first := must(shm.CreateAnonymous(size))
		defer first.Close()
		file := must(first.File())
		defer file.Close()
		body(func() *shm.Segment {
			seg, err := shm.Inherit(file)
			check(t, err)
			return seg
		})
	})
}

func collections() uint32 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.NumGC
}

// borrowSlot leaves one of seg's slots in a sync.Pool.
func borrowSlot(t *testing.T, seg *shm.Segment) {
	set := must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: 4}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	checks := 0
	wantErr(t, must(cond.Open(set, "registry")).Wait(ctx, func() bool {
		if checks++; checks == 2 { // registered by now
			cancel()
		}
		return false
	}), context.Canceled)
}

func TestClosedSegmentsDoNotStarveAnOpen(t *testing.T) {
	for name, use := range map[string]func(*testing.T, *shm.Segment){
		"bare": func(*testing.T, *shm.Segment) {}, "borrowed slot": borrowSlot,
	} {
		t.Run(name, func(t *testing.T) {
			withoutCollector(t, retiredSize, func(open func() *shm.Segment) {
				defer leaveAddressSpace(t, 2*retiredSize-mib)() // room for one
				for range 6 {
					seg := open()
					use(t, seg)
					check(t, seg.Close())
				}
			})
		})
	}
}

func TestClosedSegmentStaysMappedWhileReachable(t *testing.T) {
	withoutCollector(t, retiredSize, func(open func() *shm.Segment) {
		defer leaveAddressSpace(t, 2*retiredSize-mib)()
		held := open()
		borrowSlot(t, held)
		check(t, held.Close())
		_, err := shm.CreateAnonymous(retiredSize)
		wantErr(t, err, unix.ENOMEM)
		_, err = held.Region("late", 1)
		wantErr(t, err, shm.ErrClosed)
		check(t, open().Close()) // nothing reaches held now
	})
}

func TestClosedSegmentsDoNotStarveTheHeap(t *testing.T) {
	withoutCollector(t, retiredSize, func(open func() *shm.Segment) {
		const spare = 16 * retiredSize
		defer leaveAddressSpace(t, spare)()
		before := ownBytes("VmSize")
		wantRoom := func() {
			t.Helper()
			if taken := ownBytes("VmSize") - before; taken > spare/2 {
				t.Fatalf("closed segments take %d of %d MiB", taken/mib, spare/mib)
			}
		}
		for range 16 {
			check(t, open().Close())
			wantRoom()
		}
		together := make([]*shm.Segment, 12)
		for i := range together {
			together[i] = open()
		}
		for i, seg := range together {
			together[i] = nil
			check(t, seg.Close())
		}
		wantRoom()
	})
}

func TestClosedSegmentsDoNotUseUpTheMappings(t *testing.T) {
	testenv.Slow(t)
	if testing.Short() {
		t.Skip("closes 10,000 segments")
	}
	withoutCollector(t, 1, func(open func() *shm.Segment) {
		for range 10_000 {
			check(t, open().Close())
		}
		if n := strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "\n"); n > 5000 {
			t.Errorf("%d mappings", n)
		}
	})
}

func TestCloseForcesNoCollectionWithoutALimit(t *testing.T) {
	var limit unix.Rlimit
	if check(t, unix.Getrlimit(unix.RLIMIT_AS, &limit)); limit.Cur != unix.RLIM_INFINITY {
		t.Skip("the address space is limited")
	}
	withoutCollector(t, retiredSize, func(open func() *shm.Segment) {
		before := collections()
		for range 32 {
			check(t, open().Close())
		}
		if n := collections() - before; n != 0 {
			t.Errorf("%d collections", n)
		}
	})
}

func TestClosedSegmentThatIsKeptForcesFewCollections(t *testing.T) {
	withoutCollector(t, retiredSize, func(open func() *shm.Segment) {
		defer leaveAddressSpace(t, 4*retiredSize)()
		kept, before := open(), collections()
		check(t, kept.Close())
		for range 8 {
			check(t, must(shm.CreateAnonymous(1)).Close())
		}
		if n := collections() - before; n > 3 {
			t.Errorf("%d collections", n)
		}
		runtime.KeepAlive(kept)
	})
}

//go:build linux

package segment_test

import (
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

type transfer struct {
	From, To uint32
	Amount   atomic.Int64
}

func tryValue[T any](seg *shm.Segment) error {
	_, err := shm.Value[T](seg, "r")
	return err
}

func TestTypedViewRefusesAnyOtherShapeOfTheSameSize(t *testing.T) {
	seg := peertest.Segment(t, shm.SizeOf[transfer](1))
	must(shm.Value[transfer](seg, "r")).Amount.Store(5)
	peer := peertest.Attach(t, seg)
	for name, err := range map[string]error{
		"order": tryValue[struct {
			Amount   atomic.Int64
			From, To uint32
		}](peer),
		"names": tryValue[struct {
			To, From uint32
			Amount   atomic.Int64
		}](peer),
		"sign": tryValue[struct {
			From, To int32
			Amount   atomic.Int64
		}](peer),
		"array": tryValue[[2]uint64](peer),
		"size":  tryValue[uint64](peer),
	} {
		t.Run(name, func(t *testing.T) { wantErr(t, err, shm.ErrMismatch) })
	}
	type account uint32
	type renamed struct {
		From, To account
		Amount   atomic.Int64
	}
	if got := must(shm.Value[renamed](peer, "r")).Amount.Load(); got != 5 {
		t.Errorf("read %d, want 5", got)
	}
}

func TestTypedViewAdoptsARegionAndItsBytes(t *testing.T) {
	seg := peertest.Segment(t, shm.SizeOf[byte](5)+sema.SemaphoreSize)
	copy(must(seg.Region("r", 5)), "hello")
	if got := must(shm.Slice[byte](seg, "r", 5)); string(got) != "hello" || cap(got) != 5 {
		t.Errorf("read %q, of capacity %d", got, cap(got))
	}
	must(seg.Region("r", 5))
	must(sema.OpenSemaphore(seg, "tokens"))
	_, err := shm.Slice[byte](seg, "tokens", sema.SemaphoreSize)
	wantErr(t, err, shm.ErrMismatch)
}

func TestTypedViewRefusesWhatCannotBeShared(t *testing.T) {
	seg := peertest.Segment(t, 64)
	slice := func(n int) error {
		_, err := shm.Slice[uint64](seg, "r", n)
		return err
	}
	for _, c := range []struct {
		err   error
		cause string
	}{
		{tryValue[string](seg), "pointers"},
		{tryValue[struct{ next atomic.Pointer[int] }](seg), "pointers"},
		{tryValue[struct{}](seg), "outside"},
		{tryValue[int](nil), "nil segment"},
		{slice(0), "outside"},
		{slice(-1), "outside"},
		{slice(math.MaxInt/4 + 2), "outside"}, // times 8, it wraps to 8
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.cause) {
			t.Errorf("got %v, want %q", c.err, c.cause)
		}
	}
	check(t, slice(8)) // none of them took the name or the room
	if size := shm.SizeOf[uint64](math.MaxInt); size <= shm.MaxSize {
		t.Errorf("an impossible size is %d", size)
	}
}

func TestLargeValueIsNotBuiltOnTheHeap(t *testing.T) {
	type large struct{ Pages [32 << 20]byte }
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(shm.Value[large](peertest.Segment(t, shm.SizeOf[large](1)), "large"))
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 1<<20 {
		t.Errorf("it allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

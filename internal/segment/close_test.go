//go:build linux

package segment_test

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/shm"
)

func TestUseAfterCloseIsAnError(t *testing.T) {
	seg := create(t, freshPath(t), small)
	check(t, seg.Close())
	check(t, seg.Close())
	_, err := seg.Region("r", 1)
	wantErr(t, err, shm.ErrClosed)
	_, err = seg.File()
	wantErr(t, err, shm.ErrClosed)
	wantErr(t, seg.Remove(), shm.ErrClosed)
	seg.Recover()
	if seg.Alive(seg.Self()) || len(seg.Peers()) != 0 {
		t.Error("a closed segment reports attachments")
	}
}

func TestEveryCloseHookRunsOnceHoweverLate(t *testing.T) {
	seg := peertest.Segment(t, 1)
	var ran []string
	add := func(name string) func() { return seg.OnClose(func() { ran = append(ran, name) }) }
	add("first")
	seg.OnClose(func() { add("during") })
	add("stopped")()
	add("last")
	check(t, seg.Close())
	add("after")
	if want := []string{"last", "during", "first", "after"}; !slices.Equal(ran, want) {
		t.Errorf("ran %q, want %q", ran, want)
	}
}

func TestOpenAndCloseManyTimesLeaksNothing(t *testing.T) {
	testenv.Slow(t)
	cycles := 10_000
	if testing.Short() {
		cycles = 1000
	}
	const size = 8 << 20
	path := freshPath(t)
	create(t, path, shm.Config{Size: size})
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	mapped := func() int {
		pages, _, _ := strings.Cut(string(must(os.ReadFile("/proc/self/statm"))), " ")
		return must(strconv.Atoi(pages)) * os.Getpagesize()
	}
	descriptorsBefore, mappedBefore := peertest.Descriptors(t), mapped()
	for range cycles {
		check(t, must(shm.Open(path)).Close())
	}
	if after := peertest.Descriptors(t); after > descriptorsBefore {
		t.Errorf("%d descriptors became %d", descriptorsBefore, after)
	}
	if n := strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "/dev/shm/"); n != 1 {
		t.Errorf("%d mappings of the file, want 1", n)
	}
	until(t, "the address space is returned", func() bool {
		runtime.GC()
		return mapped()-mappedBefore < cycles*size/8 // the rest allows for the runtime's own growth
	})
}

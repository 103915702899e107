//go:build linux

package segment_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/shm"
)

// sizeless opens n regions at once in its set-up. None is a whole number of pages.
func sizeless(t *testing.T, path string, n int) (*shm.Segment, [][]byte) {
	regions := make([][]byte, n)
	seg, err := shm.Start(t.Context(), path, shm.Config{}, func(seg *shm.Segment) error {
		settest.Together(t, n, func(i int) (err error) {
			regions[i], err = seg.Region(fmt.Sprint(i), 1+i*1000)
			return err
		})
		return nil
	})
	check(t, err)
	t.Cleanup(func() { seg.Close() })
	return seg, regions
}

func TestSegmentWithNoSizeGrowsToHoldItsSetUpAndKeepsItsRegions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "live")
	for _, n := range []int{20, 40} { // the second run is of a build that needs more
		first, written := sizeless(t, path, n)
		for i, region := range written {
			if last := len(region) - 1; n == 40 && i < 20 != (region[0] == byte(i+1) && region[last] == byte(i+1)) {
				t.Errorf("after a restart, region %d begins with %d", i, region[0])
			}
			if again := must(first.Region(fmt.Sprint(i), len(region))); &again[0] != &region[0] {
				t.Errorf("region %d has moved", i)
			}
			for at := range region {
				region[at] = byte(i + 1)
			}
		}
		second, read := sizeless(t, path, n)
		for i, region := range read {
			if strings.Trim(string(region), string(rune(i+1))) != "" {
				t.Errorf("another attachment finds region %d changed", i)
			}
		}
		_, err := first.Region("late", 1<<20)
		wantErr(t, err, shm.ErrFull)
		_, err = shm.Start(t.Context(), path, shm.Config{}, func(seg *shm.Segment) error { _, err := seg.Region("late", 1<<20); return err })
		wantErr(t, err, shm.ErrFull)

		check(t, first.Close())
		written[n-1][0] = 0 // a closed attachment shares nothing, and does not fault
		if read[n-1][0] == 0 {
			t.Error("a region is still shared after Close")
		}
		check(t, second.Close())
	}
	if size := must(os.Stat(path)).Size(); size > 2<<20 {
		t.Error("the file has", size, "bytes")
	}
}

func TestOnlyStartCanDoWithoutASize(t *testing.T) {
	if _, err := shm.OpenOrCreate(filepath.Join(t.TempDir(), "live"), shm.Config{}); err == nil || !strings.Contains(err.Error(), "Start") {
		t.Error(err)
	}
}

func TestGrowthThatFailsLeavesTheSegmentWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "live")
	leaveMarked(t, path)
	seg, err := shm.Start(t.Context(), path, shm.Config{}, func(seg *shm.Segment) error {
		if _, err := seg.Region("huge", shm.MaxSize); err == nil {
			t.Error("it was given a tebibyte")
		}
		_, err := seg.Region("modest", 1<<20)
		return err
	})
	check(t, err)
	defer seg.Close()
	wantState(t, seg, false, 7)
}

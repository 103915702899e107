//go:build linux

package shm_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/shm"
)

// oldSegment returns a segment that says it has layout 1, whose header is the same.
// TestRebuiltProgramStartsWhereItsReleaseLeftASegment uses the release's real code.
func oldSegment(t *testing.T) (path string, file *os.File) {
	return oldSegmentOf(t, small, func(seg *shm.Segment) { copy(must(seg.Region("own", 5)), "hello") })
}

func oldSegmentOf(t *testing.T, cfg shm.Config, fill func(*shm.Segment)) (path string, file *os.File) {
	path = freshPath(t)
	seg := create(t, path, cfg)
	fill(seg)
	check(t, seg.Close())
	file = must(os.OpenFile(path, os.O_RDWR, 0))
	t.Cleanup(func() { file.Close() })
	size := must(file.Stat()).Size() - shm.AnnexSize
	check(t, file.Truncate(size))
	check(t, binary.Write(io.NewOffsetWriter(file, 8), binary.NativeEndian, [...]int64{1, size}))
	return path, file
}

func TestRacingUpgradersShareOneSegment(t *testing.T) {
	for range 30 {
		path, _ := oldSegment(t)
		for _, seg := range meet(t, path, 4, func(int) error { return nil }) {
			if got := string(must(seg.Region("own", 5))); got != "hello" {
				t.Fatalf("the region holds %q", got)
			}
		}
	}
}

func TestOldProcessThatReadTheVersionTooEarlyCannotAttach(t *testing.T) {
	path, straggler := oldSegment(t)
	enrol := func() error {
		return unix.FcntlFlock(straggler.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: 7, Len: 1})
	}
	upgrader, later := must(shm.Open(path)), must(shm.Open(path))
	check(t, upgrader.Close())
	wantErr(t, enrol(), unix.EAGAIN)
	check(t, later.Close())
	check(t, enrol())
	_, err := shm.Open(path)
	wantErr(t, err, shm.ErrVersion)
}

func TestUpgradeGivesTheRoomThatIsAskedFor(t *testing.T) {
	path, _ := oldSegment(t)
	seg := must(shm.OpenOrCreate(path, shm.Config{Size: 64 + 1<<20}))
	defer seg.Close()
	_, err := seg.Region("more", 1<<20)
	check(t, err)
}

func TestUpgradeAddsRoomForPrimitivesAlone(t *testing.T) {
	const size = 1 << 20
	for name, c := range map[string]struct {
		firstWord       uint64
		made            bool
		atLeast, atMost int64
	}{
		"a primitive":                {0x9e3779b97f4a7c15, true, size + size/64, size + size/16},
		"one whose opener died":      {0, true, size + size/64, size + size/16},
		"one not yet opened":         {0, false, size * 2 / 15, size / 4},
		"a region with an odd count": {7, true, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			path, file := oldSegmentOf(t, shm.Config{Size: size}, func(seg *shm.Segment) {
				if c.made {
					binary.NativeEndian.PutUint64(must(seg.Region("r", size)), c.firstWord)
				}
			})
			before := must(file.Stat()).Size()
			check(t, must(shm.Open(path)).Close())
			if grown := must(file.Stat()).Size() - before - shm.AnnexSize; grown < c.atLeast || grown > c.atMost {
				t.Errorf("it grew by %d bytes, want %d to %d", grown, c.atLeast, c.atMost)
			}
		})
	}
}

func TestFreshBesideAnOldProcessIsRefusedAndThenKeepsItOut(t *testing.T) {
	path, old := oldSegment(t)
	lock := func(kind int16) error {
		return unix.FcntlFlock(old.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: 7, Len: 1})
	}
	check(t, lock(unix.F_WRLCK))
	_, err := shm.OpenOrCreate(path, freshly)
	wantErr(t, err, shm.ErrVersion)
	check(t, lock(unix.F_UNLCK))
	first := create(t, path, freshly)
	later := must(shm.Open(path))
	defer later.Close()
	check(t, first.Close())
	wantErr(t, lock(unix.F_WRLCK), unix.EAGAIN)
}

func TestUpgradeLeavesADirectoryEntryForEachOldPrimitive(t *testing.T) {
	const regions = 1024
	path, _ := oldSegmentOf(t, shm.Config{Size: 3 * regions * 64}, func(seg *shm.Segment) {
		for i := range regions {
			must(seg.Region(fmt.Sprint("old ", i), 1))
		}
	})
	seg := must(shm.Open(path))
	defer seg.Close()
	for i := range regions {
		must(shm.Value[byte](seg, fmt.Sprint("new ", i)))
	}
	_, err := seg.Region("one more", 1)
	wantErr(t, err, shm.ErrFull)
}

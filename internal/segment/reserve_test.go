//go:build linux

package segment_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/shm"
)

// underSignals runs f on a thread that gets a signal every millisecond. It fails
// the test if f ends only because the signals did.
func underSignals(t *testing.T, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread, deadline := unix.Gettid(), time.Now().Add(child.Patience)
	var done atomic.Bool
	var sender sync.WaitGroup
	defer sender.Wait()
	defer done.Store(true)
	sender.Go(func() {
		for ; !done.Load(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Error("no end while the signals last")
				return
			}
			_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG) // the thread outlives this loop
		}
	})
	f()
}

func statOf(t *testing.T, file *os.File) (stat unix.Stat_t) {
	check(t, unix.Fstat(int(file.Fd()), &stat))
	return stat
}

func TestSignalsDoNotUndoAReservation(t *testing.T) {
	testenv.Guest(t)
	underSignals(t, func() {
		seg := must(shm.CreateAnonymous(64*mib + 64))
		defer seg.Close()
		file := must(seg.File())
		defer file.Close()
		if stat := statOf(t, file); stat.Size < 64*mib || stat.Blocks*512 < stat.Size {
			t.Errorf("%d of %d bytes are reserved", stat.Blocks*512, stat.Size)
		}
	})
}

func TestFailedGrowthGivesItsSpaceBack(t *testing.T) {
	for name, create := range map[string]func(*testing.T) *os.File{
		"named": func(t *testing.T) *os.File { return must(os.Create(freshPath(t))) },
		"sealed": func(t *testing.T) *os.File {
			file := os.NewFile(uintptr(must(unix.MemfdCreate("test", unix.MFD_ALLOW_SEALING))), "memfd")
			must(unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK))
			return file
		},
	} {
		t.Run(name, func(t *testing.T) {
			isolateInGuest(t, func() {
				file := create(t)
				defer file.Close()
				check(t, segment.Reserve(file, 0, mib))
				leaveCommit(t, 64*mib) // a limit that shows only once it is reached
				underSignals(t, func() {
					if segment.Reserve(file, 0, 256*mib) == nil {
						t.Error("reserved more than the kernel may promise")
					}
				})
				if held := statOf(t, file).Blocks * 512; held != mib {
					t.Errorf("the file holds %d bytes, want %d", held, mib)
				}
			})
		})
	}
}

func wantRefusal(t *testing.T, err, cause error, naming string) {
	t.Helper()
	if wantErr(t, err, cause); !strings.Contains(err.Error(), naming) {
		t.Errorf("%q does not name %q", err, naming)
	}
}

func TestFileSystemIsNotFilledToLearnThatItIsTooSmall(t *testing.T) {
	dir := mountInGuest(t, "tmpfs", "size=8m")
	file := must(os.Create(filepath.Join(dir, "growing")))
	defer file.Close()
	check(t, segment.Reserve(file, 0, 6*mib))
	_, err := shm.Create(filepath.Join(dir, "segment"), shm.Config{Size: 4 * mib})
	wantRefusal(t, err, unix.ENOSPC, fmt.Sprint(2*mib-os.Getpagesize())) // its header has taken a page
	check(t, segment.Reserve(file, 0, 8*mib))                            // what it has already is not needed again
}

func TestSegmentLargerThanMemoryIsRefused(t *testing.T) {
	isolateInGuest(t, func() {
		for _, size := range []int{shm.MaxSize, machineBytes("MemTotal") - mib} {
			_, err := shm.CreateAnonymous(size)
			wantRefusal(t, err, unix.ENOMEM, "machine")
			for _, options := range []string{"size=2048g", "size=0"} {
				_, err = shm.Create(filepath.Join(mountInGuest(t, "tmpfs", options), "segment"), shm.Config{Size: size})
				wantRefusal(t, err, unix.ENOMEM, "machine")
			}
		}
	})
}

func TestSegmentThatFitsInMemoryIsNotRefused(t *testing.T) {
	isolateInGuest(t, func() {
		leaveCommit(t, 64*mib) // so that the kernel ends the attempt early
		_, err := shm.CreateAnonymous(machineBytes("MemAvailable"))
		if err == nil || strings.Contains(err.Error(), "machine") {
			t.Errorf("got error %v, want the kernel's", err)
		}
	})
}

func TestSegmentLargerThanItsCgroupIsRefused(t *testing.T) {
	testenv.Guest(t)
	const root, limit = "/sys/fs/cgroup", 128 * mib
	write := func(path, text string) { check(t, os.WriteFile(root+path, []byte(text), 0)) }
	if !child.Isolated(t) {
		check(t, unix.Mount("cgroup2", root, "cgroup2", 0, ""))
		t.Cleanup(func() { check(t, unix.Unmount(root, 0)) })
		write("/cgroup.subtree_control", "+memory")
		for _, group := range []string{"/limited", "/limited/inner"} {
			check(t, os.Mkdir(root+group, 0o755))
			t.Cleanup(func() { check(t, os.Remove(root+group)) })
		}
		write("/limited/memory.max", fmt.Sprint(limit))
	}
	child.Isolate(t, func() {
		write("/limited/inner/cgroup.procs", "0")
		_, err := shm.CreateAnonymous(2 * limit)
		wantRefusal(t, err, unix.ENOMEM, fmt.Sprint(limit))
		check(t, must(shm.CreateAnonymous(limit/8)).Close())
	})
}

//go:build linux

package segment_test

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe" // Sound: a region is aligned, and lies outside the Go heap.

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/waketest"
	"github.com/wakeup/wakeup/shm"
)

// A wideSegment has one region, whose last word is marked.
type wideSegment struct {
	*shm.Segment
	last *atomic.Uint32
}

func createWide(size int) wideSegment {
	seg := must(shm.CreateAnonymous(size))
	last := (*atomic.Uint32)(unsafe.Pointer(&must(seg.Region("all", size))[size-4]))
	last.Store(1)
	return wideSegment{seg, last}
}

// closeUnderUse closes s while a goroutine writes to it, as a lock-free call might.
func (s wideSegment) closeUnderUse() error {
	var closed atomic.Bool
	var user sync.WaitGroup
	started := make(chan struct{})
	user.Go(func() {
		for close(started); !closed.Load(); {
			s.last.Add(0)
		}
	})
	<-started
	err := s.Close()
	closed.Store(true)
	user.Wait()
	s.last.Add(0)
	runtime.KeepAlive(s.Segment)
	return err
}

func (s wideSegment) wantCleanClose(t *testing.T) {
	t.Helper()
	check(t, s.closeUnderUse())
	if s.last.Load() != 0 {
		t.Error("the memory is still shared")
	}
	runtime.KeepAlive(s.Segment)
}

func denyMemfd(t *testing.T) { waketest.Refuse(t, unix.SYS_MEMFD_CREATE, unix.EPERM) }

func TestCloseSucceedsAtEveryLimit(t *testing.T) {
	tight := func(t *testing.T) { t.Cleanup(leaveAddressSpace(t, 8*mib)) }
	for name, impose := range map[string]func(*testing.T){
		"address space":              tight,
		"descriptors":                func(t *testing.T) { t.Cleanup(lowerLimit(t, unix.RLIMIT_NOFILE, 0)) },
		"file size":                  func(t *testing.T) { t.Cleanup(lowerLimit(t, unix.RLIMIT_FSIZE, mib)) },
		"no memfd":                   denyMemfd,
		"no memfd nor address space": func(t *testing.T) { denyMemfd(t); tight(t) },
	} {
		t.Run(name, func(t *testing.T) {
			isolateWithSteadyRuntime(t, func() {
				seg := createWide(16 * mib)
				impose(t)
				seg.wantCleanClose(t)
			})
		})
	}
}

func TestCloseUnderMlockallTakesNoMemory(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to lock all new memory")
	}
	const size = 24 * mib
	for name, c := range map[string]struct{ noMemfd, tight bool }{
		"plain": {}, "no memfd": {noMemfd: true}, "address space": {tight: true}, "both": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			isolateWithSteadyRuntime(t, func() {
				seg := createWide(size) // untouched, so not yet counted as resident
				check(t, unix.Mlockall(unix.MCL_FUTURE))
				if c.noMemfd {
					denyMemfd(t)
				}
				figure := "VmHWM"
				if c.tight {
					defer leaveAddressSpace(t, size/2)()
					figure = "VmRSS" // it may be filled for a moment
				}
				before := ownBytes(figure)
				seg.wantCleanClose(t)
				if grown := ownBytes(figure) - before; grown > size/2 {
					t.Errorf("%s grew by %d MiB", figure, grown/mib)
				}
				runtime.KeepAlive(seg)
			})
		})
	}
}

func TestCloseUnderStrictOvercommitNeedsNoCommit(t *testing.T) {
	isolateInGuest(t, func() {
		seg := createWide(96 * mib)
		leaveCommit(t, 64*mib)
		seg.wantCleanClose(t)
	})
}

func TestCloseThatCannotBlankLeavesNoHole(t *testing.T) {
	isolateInGuest(t, func() {
		seg := createWide(96 * mib)
		leaveCommit(t, 64*mib)
		denyMemfd(t)
		wantErr(t, seg.closeUnderUse(), unix.ENOMEM)
	})
}

func TestCloseWithoutMemfdUsesWhatCommitThereIs(t *testing.T) {
	isolateInGuest(t, func() {
		seg := createWide(16 * mib)
		leaveCommit(t, 128*mib)
		denyMemfd(t)
		seg.wantCleanClose(t)
	})
}

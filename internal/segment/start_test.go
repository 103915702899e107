//go:build linux

package segment_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/shm"
)

var freshly = shm.Config{Size: 4096, Fresh: true}

func mark(seg *shm.Segment) *atomic.Uint32 { return must(shm.Value[atomic.Uint32](seg, "mark")) }

// leaveMarked leaves a segment that nobody is attached to.
func leaveMarked(t *testing.T, path string) {
	seg := create(t, path, small)
	mark(seg).Store(7)
	check(t, seg.Close())
}

func wantState(t *testing.T, seg *shm.Segment, created bool, marked uint32) {
	t.Helper()
	if seg.Created() != created || mark(seg).Load() != marked {
		t.Fatalf("created is %t and the mark %d, want %t and %d", seg.Created(), mark(seg).Load(), created, marked)
	}
}

func TestFreshDiscardsOnlyWhatNobodyIsAttachedTo(t *testing.T) {
	path := freshPath(t)
	leaveMarked(t, path)
	kept := must(shm.OpenOrCreate(path, small))
	wantState(t, kept, false, 7)
	larger := shm.Config{Size: 1 << 20, Mode: 0o640, Fresh: true}
	beside := must(shm.OpenOrCreate(path, larger))
	wantState(t, beside, false, 7)
	_, err := shm.Create(path, larger)
	wantErr(t, err, fs.ErrExist)
	held := must(kept.File()) // a descriptor is no attachment
	defer held.Close()
	check(t, errors.Join(kept.Close(), beside.Close()))

	seg := create(t, path, larger)
	wantState(t, seg, true, 0)
	must(seg.Region("large", 1<<20-64))
	if all, _ := seg.Departures(); all != 0 || must(os.Stat(path)).Mode() != 0o640 {
		t.Errorf("%d departures, and mode %v", all, must(os.Stat(path)).Mode())
	}
	check(t, seg.Close())
	seg = create(t, path, freshly)
	if _, err = seg.Region("large", 1<<19); !errors.Is(err, shm.ErrFull) || must(os.Stat(path)).Size() > 1<<19 {
		t.Errorf("it has not shrunk: %v", err)
	}
}

func TestFreshKeepsAStoppedProcessesSegmentButNotADeadOnes(t *testing.T) {
	path := freshPath(t)
	first := create(t, path, small)
	mark(first).Store(7)
	child, _ := startIdler(t, first)
	check(t, first.Close())
	child.Stop()
	seg := must(shm.OpenOrCreate(path, freshly))
	wantState(t, seg, false, 7)
	check(t, seg.Close())
	child.Kill()
	wantState(t, create(t, path, freshly), true, 0)
}

func TestFreshTakesAnyRemainsOfASegmentButNoForeignFile(t *testing.T) {
	model := freshPath(t)
	leaveMarked(t, model)
	whole := must(os.ReadFile(model))
	version := func(v uint64) []byte {
		return slices.Concat(whole[:8], binary.NativeEndian.AppendUint64(nil, v), whole[16:])
	}
	for _, contents := range [][]byte{nil, whole[:4], whole[:len(whole)/2], version(0), version(1), version(999)} {
		path := freshPath(t)
		check(t, os.WriteFile(path, contents, 0o600))
		wantState(t, create(t, path, freshly), true, 0)
	}
	path := freshPath(t)
	check(t, os.WriteFile(path, []byte("precious"), 0o600))
	_, err := shm.OpenOrCreate(path, freshly)
	if wantErr(t, err, shm.ErrNotSegment); string(must(os.ReadFile(path))) != "precious" {
		t.Error("the file was changed")
	}
}

func TestRacingStartersSetUpOnceAndSeeItWhole(t *testing.T) {
	const racers = 6
	path := freshPath(t)
	for round := range uint32(40) { // the first creates, and the rest discard
		var setUps atomic.Int32
		var all sync.WaitGroup
		segs := make([]*shm.Segment, racers)
		for i := range segs {
			all.Go(func() {
				segs[i] = must(shm.Start(t.Context(), path, freshly, func(seg *shm.Segment) error {
					if seg.Created() {
						setUps.Add(1)
						runtime.Gosched()
						mark(seg).Add(round + 1)
					}
					if got := mark(seg).Load(); got != round+1 {
						t.Errorf("round %d: a starter saw %d", round, got)
					}
					return nil
				}))
			})
		}
		all.Wait()
		if peers := len(segs[0].Peers()); setUps.Load() != 1 || peers != racers {
			t.Fatalf("round %d: %d set-ups, and %d attachments to one segment", round, setUps.Load(), peers)
		}
		for _, seg := range segs {
			check(t, seg.Close())
		}
	}
}

// halfWay creates a segment, and finishes setting it up when it reads a line.
var halfWay = child.Register("halfWay", func() {
	must(shm.Start(context.Background(), os.Args[1], freshly, func(seg *shm.Segment) error {
		mark(seg).Store(1)
		fmt.Println("half way")
		must(fmt.Scanln())
		mark(seg).Store(2)
		return nil
	}))
	select {}
})

// whileHalfWay calls attach during another process's set-up, and then ends that.
func whileHalfWay(t *testing.T, path string, attach func(path string) (*shm.Segment, error), end func(*child.Child)) (seg *shm.Segment, err error) {
	creator := peertest.StartAt(t, path, halfWay)
	creator.Expect("half way")
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		seg, err = attach(path)
	}()
	select {
	case <-returned:
		t.Fatalf("it did not wait: %v", err)
	case <-time.After(20 * time.Millisecond):
	}
	end(creator)
	if <-returned; err == nil {
		t.Cleanup(func() { seg.Close() })
	}
	return seg, err
}

func openOrCreate(path string) (*shm.Segment, error) { return shm.OpenOrCreate(path, small) }

func inheritByName(path string) (*shm.Segment, error) {
	file := must(os.Open(path))
	defer file.Close()
	return shm.Inherit(file)
}

func TestNoWayInShowsASetUpHalfDone(t *testing.T) {
	for name, c := range map[string]struct {
		attach  func(string) (*shm.Segment, error)
		creates bool
	}{
		"Open":         {shm.Open, false},
		"Inherit":      {inheritByName, false},
		"OpenOrCreate": {openOrCreate, true},
	} {
		t.Run(name, func(t *testing.T) {
			wantState(t, must(whileHalfWay(t, freshPath(t), c.attach, func(creator *child.Child) { creator.Send("") })), false, 2)
			seg, err := whileHalfWay(t, freshPath(t), c.attach, (*child.Child).Kill)
			if c.creates {
				wantState(t, must(seg, err), true, 0)
			} else {
				wantErr(t, err, fs.ErrNotExist)
			}
		})
	}
}

func TestCreateTakesTheNameOfASegmentThatWasNeverFinished(t *testing.T) {
	create := func(path string) (*shm.Segment, error) { return shm.Create(path, small) }
	wantState(t, must(whileHalfWay(t, freshPath(t), create, (*child.Child).Kill)), true, 0)
}

func TestStarterThatWaitedOnARemovedNameGoesToItsSuccessor(t *testing.T) {
	path := freshPath(t)
	seg := must(whileHalfWay(t, path, openOrCreate, func(creator *child.Child) {
		check(t, shm.Remove(path))
		creator.Send("")
	}))
	wantState(t, seg, true, 0)
	check(t, seg.CheckName())
}

func TestContextEndsAWaitForAnothersSetUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var creator *child.Child
	path := freshPath(t)
	_, err := whileHalfWay(t, path, func(path string) (*shm.Segment, error) {
		return shm.Start(ctx, path, freshly, func(*shm.Segment) error { return errors.New("it ran") })
	}, func(c *child.Child) { creator = c; cancel() })
	wantErr(t, err, context.Canceled)
	creator.Kill()
	wantState(t, create(t, path, freshly), true, 0)
}

func TestSetUpThatFailsCountsAsNeverMade(t *testing.T) {
	failure := errors.New("the log is corrupt")
	for name, c := range map[string]struct {
		end  func(*shm.Segment) error
		want error
	}{
		"error":  {func(*shm.Segment) error { return failure }, failure},
		"close":  {(*shm.Segment).Close, shm.ErrClosed},
		"panic":  {func(*shm.Segment) error { panic(failure) }, nil},
		"Goexit": {func(*shm.Segment) error { runtime.Goexit(); return nil }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			path := freshPath(t)
			var err error
			var starter sync.WaitGroup
			starter.Go(func() {
				defer func() { _ = recover() }()
				_, err = shm.Start(t.Context(), path, small, func(seg *shm.Segment) error {
					mark(seg).Store(1)
					return c.end(seg)
				})
			})
			starter.Wait()
			wantErr(t, err, c.want)
			_, err = shm.Open(path)
			wantErr(t, err, fs.ErrNotExist)
			wantState(t, create(t, path, small), true, 0)
		})
	}
}

func TestLaterStarterThatFailsLeavesTheSegmentAlone(t *testing.T) {
	path := freshPath(t)
	seg := create(t, path, freshly)
	_, err := shm.Start(t.Context(), path, freshly, func(*shm.Segment) error { return os.ErrInvalid })
	wantErr(t, err, os.ErrInvalid)
	if check(t, seg.CheckName()); len(seg.Peers()) != 1 {
		t.Errorf("attached are %v", seg.Peers())
	}
}

func TestAnotherProgramsLockFileIsRefusedAtOnce(t *testing.T) {
	path := freshPath(t)
	file := must(os.Create(path))
	defer file.Close()
	check(t, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	settest.Expect(t, settest.Go(func() error { _, err := shm.Open(path); return err }), shm.ErrNotSegment)
	settest.Expect(t, settest.Go(func() error { _, err := shm.OpenOrCreate(path, freshly); return err }), shm.ErrNotSegment)
	settest.Expect(t, settest.Go(func() error { _, err := shm.Create(path, small); return err }), fs.ErrExist)
}

func TestDamagedHeaderDoesNotGetALiveSegmentDiscarded(t *testing.T) {
	const unfinishedAt = 40
	path := freshPath(t)
	live := create(t, path, small)
	mark(live).Store(7)
	file := must(live.File())
	defer file.Close()
	must(file.WriteAt([]byte{1}, unfinishedAt))
	_, err := shm.OpenOrCreate(path, freshly)
	wantErr(t, err, shm.ErrBroken)
	wantState(t, live, true, 7)
}

func TestCancelledStartsLeaveNothingBehind(t *testing.T) {
	path := freshPath(t)
	seg := must(shm.Start(t.Context(), path, freshly, func(*shm.Segment) error {
		before := peertest.Descriptors(t)
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			_, err := shm.Start(ctx, path, freshly, func(*shm.Segment) error { return nil })
			cancel()
			wantErr(t, err, context.DeadlineExceeded)
		}
		if after := peertest.Descriptors(t); after > before {
			t.Errorf("%d descriptors became %d", before, after)
		}
		return nil
	}))
	check(t, seg.Close())
}

// A reader of a process's /proc files keeps its mappings for a moment after it has been reaped.
func TestStartRightAfterAKillIsFirstThoughProcIsBeingRead(t *testing.T) {
	for range 50 {
		path, victim := startNamed(t)
		var reaped atomic.Bool
		var reader sync.WaitGroup
		reader.Go(func() {
			for !reaped.Load() {
				_, _ = os.ReadFile(fmt.Sprintf("/proc/%d/smaps", victim.PID())) // it goes
			}
		})
		time.Sleep(time.Millisecond) // for the reader to begin
		victim.Kill()
		seg := must(shm.OpenOrCreate(path, freshly))
		reaped.Store(true)
		reader.Wait()
		wantState(t, seg, true, 0)
		check(t, seg.Close())
	}
}

func TestOnlyAStartThatFindsNobodyAttachedIsFirstAndOthersWaitForIt(t *testing.T) {
	path := freshPath(t)
	leaveMarked(t, path)
	seg := must(shm.Start(t.Context(), path, small, func(seg *shm.Segment) error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := shm.Start(ctx, path, small, func(*shm.Segment) error { return errors.New("it ran") })
		wantErr(t, err, context.DeadlineExceeded)
		return nil
	}))
	defer seg.Close()
	wantState(t, seg, false, 7)
	if later := peertest.Attach(t, seg); !seg.First() || later.First() {
		t.Errorf("First is %t and then %t", seg.First(), later.First())
	}
}

//go:build linux && pausepoints

package park

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/wakepipe"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

func TestMain(m *testing.M) {
	peertest.Main()
	os.Exit(m.Run())
}

// quietly runs a test in a process of its own, which has few goroutines.
func quietly(t *testing.T, test func(s *Slot, peer *Set)) {
	child.Isolate(t, func() {
		set, peer := twoSets(t, 2)
		s := must(set.Acquire(Auto))
		settleIn(t, s, peer)
		test(s, peer)
	})
}

// settleIn has s sleep until its next sleep will be on the pipe, however slow this machine is.
func settleIn(t *testing.T, s *Slot, peer *Set) {
	s.set.ownPipe.gauge.CPUTime = func() time.Duration { return 0 }
	for range wakepipe.FirstSpan {
		wakeFrom(t, s, asThread, peer)
	}
}

func sleepingAs(t *testing.T, s *Slot, how word, wait func(context.Context) error) (endsWith func(error)) {
	t.Helper()
	endsWith = sleeping(t, s, wait)
	var got word // a sleep may end for no reason, and the slot is then unarmed for a moment
	until(t, "the owner sleeps", func() bool { got = s.cell.load() & armed; return got != 0 })
	if got != how {
		t.Fatalf("the slot sleeps as %b, want %b", got, how)
	}
	if how != asGoroutine {
		until(t, "the owner has made its last check", s.inKernel.Load)
	}
	if how == onPipe { // where one more check follows
		until(t, "the poller has the owner", func() bool {
			stacks := make([]byte, 1<<16)
			return pollerHasSleeper.Match(stacks[:runtime.Stack(stacks, true)])
		})
	}
	return endsWith
}

var pollerHasSleeper = regexp.MustCompile(`\[IO wait.*\n(.+\n)*.*sleepOnPipe`)

func wakeFrom(t *testing.T, s *Slot, how word, waker *Set) {
	t.Helper()
	endsWith := sleepingAs(t, s, how, s.Wait)
	post(t, waker, s, nil)
	endsWith(nil)
}

func TestLoneWaiterMovesToItsPipeAndIsWokenFromAnywhere(t *testing.T) {
	quietly(t, func(s *Slot, peer *Set) {
		defer hook.OnPoint(func(point string) {
			if point == "doorbell.post.marked" {
				t.Error("a wake went by the doorbell")
			}
		})()
		for range 100 {
			wakeFrom(t, s, onPipe, peer)
			wakeFrom(t, s, onPipe, s.set)
		}
		ctx, cancel := context.WithCancel(t.Context())
		endsWith := sleepingAs(t, s, onPipe, func(context.Context) error { return s.Wait(ctx) })
		cancel()
		endsWith(context.Canceled)

		endsWith = sleepingAs(t, s, onPipe, s.Wait)
		s.set.Close()
		endsWith(errs.ErrClosed)
	})
}

func TestFullPipeIsPassedByAndThenEmptied(t *testing.T) {
	t.Run("futex", func(t *testing.T) { fillPipe(t, wake.Futex) })
	t.Run("ring", func(t *testing.T) {
		testenv.Ring(t)
		fillPipe(t, wake.Ring)
	})
}

func fillPipe(t *testing.T, kind wake.Kind) {
	quietly(t, func(s *Slot, peer *Set) {
		peer.backend = must(wake.New(wake.Config{Kind: kind}))
		wakeFrom(t, s, onPipe, peer)
		writer := peer.reachPipe(s.set.self)
		defer writer.Release()
		for wakepipe.Write(writer.Descriptor) == nil {
		}
		var rang atomic.Bool // a kernel may wake the poller even for a write that fails
		defer hook.OnPoint(func(point string) { rang.CompareAndSwap(false, point == "doorbell.post.marked") })()
		for range 200 {
			wakeFrom(t, s, onPipe, peer)
		}
		if !rang.Load() {
			t.Error("no wake went by the doorbell")
		}
		if wakepipe.Write(writer.Descriptor) != nil {
			t.Error("the pipe is still full")
		}
	})
}

// To a waker in another container, the address names nothing, or somebody else's file.
func TestWakerThatCannotReachThePipeUsesTheDoorbell(t *testing.T) {
	for _, there := range []string{"nothing", "a pipe", "a file"} {
		t.Run(there, func(t *testing.T) {
			quietly(t, func(s *Slot, peer *Set) {
				r, w, err := os.Pipe()
				file := must(os.Create(t.TempDir() + "/file"))
				endsWith := sleepingAs(t, s, onPipe, s.Wait)
				fd := map[string]uintptr{"nothing": 1 << 20, "a pipe": must(w, err).Fd(), "a file": file.Fd()}[there]
				s.set.doorbells.of(s.set.self).pipe.fd.Store(uint32(fd))
				post(t, peer, s, nil)
				endsWith(nil)
				wakeFrom(t, s, asThread, peer)

				w.Close()
				if n, _ := r.Read(make([]byte, 1)); n != 0 || must(file.Stat()).Size() != 0 {
					t.Error("a write went to a stranger")
				}
			})
		})
	}
}

func TestBusyProcessLeavesItsPipe(t *testing.T) {
	quietly(t, func(s *Slot, peer *Set) {
		wakeFrom(t, s, onPipe, peer)
		for range wakepipe.MaxGoroutines {
			go func() { <-t.Context().Done() }()
		}
		wakeFrom(t, s, asThread, peer)
	})
}

func TestPipesGoWithTheirSetsAndASuccessorsIsFound(t *testing.T) {
	quietly(t, func(s *Slot, peer *Set) {
		before := peertest.Descriptors(t)
		wakeFrom(t, s, onPipe, peer)
		s.set.Close()
		set := must(OpenShared(s.set.backing.(*shared).seg, "set", 2, nil))
		s = must(set.Acquire(Auto))
		settleIn(t, s, peer)
		wakeFrom(t, s, onPipe, peer)
		wakeFrom(t, s, onPipe, peer)
		set.Close()
		peer.Close()
		if after := peertest.Descriptors(t); after != before {
			t.Errorf("%d descriptors became %d", before, after)
		}
	})
}

func TestCloseEndsASleepOnThePipeWhateverTheCellSays(t *testing.T) {
	quietly(t, func(s *Slot, _ *Set) {
		endsWith := sleepingAs(t, s, onPipe, s.Wait)
		s.cell.word.Add(2 << generationShift)
		s.set.Interrupt()
		endsWith(errs.ErrClosed)
	})
}

func TestWakeJustBeforeTheSleepOnThePipeIsHeard(t *testing.T) {
	quietly(t, func(s *Slot, peer *Set) {
		for _, waker := range []*Set{peer, s.set, peer} {
			var posted atomic.Bool
			remove := hook.OnPoint(func(point string) {
				if point == "futex.wait.entered" && s.inKernel.Load() && !posted.Swap(true) {
					post(t, waker, s, nil)
				}
			})
			done := make(chan error, 1)
			go func() { done <- s.Wait(context.Background()) }()
			until(t, "the wait ends", func() bool { return len(done) != 0 })
			remove()
		}
	})
}

// writer posts to a slot, and hangs before it pays the wake.
var writer = peertest.Register("writer", func(seg *shm.Segment, args []string) error {
	set, err := OpenShared((*segment.Segment)(seg), "set", 2, nil)
	id, parseErr := strconv.ParseUint(args[0], 10, 64)
	if err = errors.Join(err, parseErr); err != nil {
		return err
	}
	hook.OnPoint(func(point string) {
		if point == "batch.flush.entered" {
			fmt.Println("hangs")
			select {}
		}
	})
	return set.Post(ID(id), nil)
})

func TestPipeWriteThatADeadWakerOwedIsPaid(t *testing.T) {
	quietly(t, func(s *Slot, _ *Set) {
		endsWith := sleepingAs(t, s, onPipe, s.Wait)
		waker := peertest.Start(t, (*shm.Segment)(s.set.backing.(*shared).seg), writer, fmt.Sprint(uint64(s.ID())))
		waker.Expect("hangs")
		waker.Kill()
		endsWith(nil)
	})
}

//go:build linux

package sema_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestPostPastTheMaximumChangesNothing(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		s, poster, _ := p.semaphores(t)
		wantErr(t, poster.PostN(sema.MaxTokens+1), sema.ErrOverflow)
		if poster.PostN(-1) == nil || s.TryWait() {
			t.Fatal("a bad count was posted")
		}
		check(t, poster.PostN(sema.MaxTokens-1))
		wantErr(t, poster.PostN(2), sema.ErrOverflow)
		check(t, poster.Post())
		wantErr(t, poster.Post(), sema.ErrOverflow)
		check(t, s.Wait(t.Context()))
		check(t, poster.Post())
	})
}

func TestRunningOutOfSlotsChangesNothing(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		set, peer, _ := p.sets(t, 2)
		a, b := must(set.Acquire(sema.Auto)), must(peer.Acquire(sema.Auto))
		_, err := set.Acquire(sema.Thread)
		wantErr(t, err, sema.ErrNoSlots)
		check(t, peer.Post(a.ID()))
		check(t, a.Wait(t.Context()))
		check(t, peer.Post(b.ID()))
		check(t, b.Release())
		if must(set.Acquire(sema.Auto)).TryWait() {
			t.Fatal("a new owner inherited a token")
		}
	})
}

func TestBadOpensAreRefused(t *testing.T) {
	for _, slots := range []int{-1, 0, sema.MaxSlots + 1} {
		if _, err := sema.NewSet(sema.SetConfig{Slots: slots}); err == nil {
			t.Errorf("made a set of %d slots", slots)
		}
	}
	seg := segmentFor(t, 4)
	openSet(seg, 4)
	_, err := sema.OpenSet(seg, "set", sema.SetConfig{Slots: 4})
	wantErr(t, err, sema.ErrBusy)
	for _, slots := range []int{3, 400} { // the same size in bytes, and another
		_, err = sema.OpenSet(peertest.Attach(t, seg), "set", sema.SetConfig{Slots: slots})
		wantErr(t, err, shm.ErrMismatch)
	}
	_, err = sema.OpenSet(seg, "second", sema.SetConfig{Slots: 4})
	wantErr(t, err, shm.ErrFull)
	mem := must(seg.Region("mine", 64))
	for _, bad := range [][]byte{nil, mem[:7], mem[4:]} {
		if _, err := sema.SemaphoreAt(bad); err == nil {
			t.Errorf("made a semaphore of %d bytes at %p", len(bad), bad)
		}
	}
}

func TestAMillionSlots(t *testing.T) {
	slots := scaled(1_000_000)
	set, poster, _ := otherProcess.sets(t, slots)
	var last *sema.Slot
	taken := make([]bool, slots)
	for range slots {
		last = must(set.Acquire(sema.Goroutine))
		if taken[last.ID().Index()] {
			t.Fatalf("slot %d has two owners", last.ID().Index())
		}
		taken[last.ID().Index()] = true
	}
	_, err := poster.Acquire(sema.Goroutine)
	wantErr(t, err, sema.ErrNoSlots)
	done := start(func() error { return last.Wait(t.Context()) })
	awaitSleepers(t, set, 1)
	check(t, poster.Post(last.ID()))
	check(t, receive(t, done))
}

func TestThreadCapGivesATypedError(t *testing.T) {
	shared, _, _ := sameProcess.semaphores(t)
	set, _, _ := ordinary.sets(t, sema.MaxThreads+1)
	var last *sema.Slot
	for range sema.MaxThreads { // so no other test has leaked a thread either
		last = must(set.Acquire(sema.Thread))
	}
	_, err := set.Acquire(sema.Thread)
	wantErr(t, err, sema.ErrTooManyThreads)
	wantErr(t, shared.Wait(t.Context()), sema.ErrTooManyThreads)
	_, err = sema.OpenSet(segmentFor(t, 1), "set", sema.SetConfig{Slots: 1})
	wantErr(t, err, sema.ErrTooManyThreads)
	check(t, last.Release())
	_, err = set.Acquire(sema.Thread)
	check(t, err)
}

// crowd parks many goroutines and wakes them. The runtime aborts it if that
// takes more than 64 threads.
var crowd = peertest.Register("crowd", func(seg *shm.Segment, args []string) error {
	runtime.GOMAXPROCS(4)
	debug.SetMaxThreads(64)
	n, kind, shared := must(strconv.Atoi(args[0])), args[1], args[2] == "shared"
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	set, s := must(sema.NewSet(sema.SetConfig{Slots: n})), new(sema.Semaphore)
	setPoster, poster := set, s
	if shared {
		other := must(shm.Inherit(must(seg.File())))
		set, setPoster, s, poster = openSet(seg, n), openSet(other, n), openSemaphore(seg), openSemaphore(other)
	}
	results := make(chan error, n)
	var ids []sema.ID
	for i := range n {
		if kind == "semaphore" {
			go func() { results <- s.Wait(ctx) }()
			continue
		}
		slot, wait := must(set.Acquire(sema.Auto)), (*sema.Slot).Wait
		if i%2 == 1 {
			wait = waitInSelect
		}
		ids = append(ids, slot.ID())
		go func() { results <- wait(slot, ctx) }()
	}
	for asleep(set)+sema.Queued(s) < n {
		time.Sleep(5 * time.Millisecond)
	}
	var batch sema.Batch
	err := batch.PostN(poster, n-len(ids))
	for _, id := range ids {
		err = errors.Join(err, batch.PostSlot(setPoster, id))
	}
	batch.Flush()
	for range n {
		err = errors.Join(err, <-results)
	}
	return err
})

func TestFiftyThousandWaitersNeedFewThreads(t *testing.T) {
	testenv.Slow(t)
	n := scaled(50_000)
	for _, kind := range []string{"slots", "semaphore"} {
		for _, memory := range []string{"ordinary", "shared"} {
			t.Run(kind+"/"+memory, func(t *testing.T) {
				peertest.Start(t, segmentFor(t, n), crowd, strconv.Itoa(n), kind, memory).Wait()
			})
		}
	}
}

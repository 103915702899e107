//go:build linux

package sema_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// sleeper takes a slot of a set of args[0], prints its ID, and waits in manner args[1].
var sleeper = peertest.Register("sleeper", func(seg *shm.Segment, args []string) error {
	m := manners[must(strconv.Atoi(args[1]))]
	slot := must(openSet(seg, must(strconv.Atoi(args[0]))).Acquire(m.sleep))
	fmt.Println(slot.ID())
	return m.wait(slot, context.Background())
})

func startSleeper(t *testing.T, seg *shm.Segment, slots, manner int) (*peertest.Child, sema.ID) {
	child := peertest.Start(t, seg, sleeper, strconv.Itoa(slots), strconv.Itoa(manner))
	return child, sema.ID(must(strconv.ParseUint(child.Line(), 10, 64)))
}

// debtor posts to the semaphore and to the given slots, and never flushes.
var debtor = peertest.Register("debtor", func(seg *shm.Segment, args []string) error {
	var batch sema.Batch
	set := openSet(seg, len(args))
	err := batch.PostN(openSemaphore(seg), 1)
	for _, id := range args {
		err = errors.Join(err, batch.PostSlot(set, sema.ID(must(strconv.ParseUint(id, 10, 64)))))
	}
	fmt.Println(err)
	select {}
})

var semaphoreSleeper = peertest.Register("semaphoreSleeper", func(seg *shm.Segment, _ []string) error {
	s := openSemaphore(seg)
	done := start(func() error { return s.Wait(context.Background()) })
	for sema.Queued(s) == 0 {
		runtime.Gosched()
	}
	fmt.Println("asleep")
	return <-done
})

func TestSlotsOfThoseKilledAsleepAreFreedUnprompted(t *testing.T) {
	slots := len(manners)
	seg := segmentFor(t, slots)
	set := openSet(seg, slots)
	children := map[sema.ID]*peertest.Child{}
	for m := range manners {
		child, id := startSleeper(t, seg, slots, m)
		children[id] = child
	}
	awaitSleepers(t, set, slots)
	for _, child := range children {
		child.Kill()
	}
	awaitSleepers(t, set, 0)
	for id := range children {
		wantErr(t, set.Post(id), sema.ErrStale)
	}
	for range slots {
		_, err := set.Acquire(sema.Auto)
		check(t, err)
	}
}

func TestWakesOfOneKilledAfterPublishingArePaidUnprompted(t *testing.T) {
	slots := len(manners)
	seg := segmentFor(t, slots)
	set, s := openSet(seg, slots), openSemaphore(seg)
	var children []*peertest.Child
	var ids []string
	for m := range manners {
		child, id := startSleeper(t, seg, slots, m)
		children, ids = append(children, child), append(ids, fmt.Sprint(id))
	}
	done := start(func() error { return s.Wait(t.Context()) })
	awaitSleepers(t, set, slots)
	until(t, "the waiter queues", func() bool { return sema.Queued(s) == 1 })

	poster := peertest.Start(t, seg, debtor, ids...)
	poster.Expect("<nil>")
	poster.Kill()
	check(t, receive(t, done))
	for _, child := range children {
		child.Wait()
	}
}

func TestKilledOrStoppedWaiterDoesNotStrandAToken(t *testing.T) {
	for name, halt := range map[string]func(*peertest.Child){"killed": (*peertest.Child).Kill, "stopped": (*peertest.Child).Stop} {
		t.Run(name, func(t *testing.T) {
			seg := segmentFor(t, 1)
			first := peertest.Start(t, seg, semaphoreSleeper)
			first.Expect("asleep")
			second := peertest.Start(t, seg, semaphoreSleeper)
			second.Expect("asleep")
			halt(first)
			check(t, openSemaphore(seg).Post())
			second.Wait()
		})
	}
}

func TestStoppedProcessKeepsItsSlot(t *testing.T) {
	for i, m := range manners {
		t.Run(m.name, func(t *testing.T) {
			seg := segmentFor(t, 1)
			set := openSet(seg, 1)
			child, id := startSleeper(t, seg, 1, i)
			awaitSleepers(t, set, 1)
			child.Stop()
			peer := peertest.Attach(t, seg)
			check(t, new(sema.Batch).PostSlot(openSet(peer, 1), id)) // never flushed, so that a repair is due
			check(t, peer.Close())
			seg.Recover()
			_, err := set.Acquire(sema.Auto)
			wantErr(t, err, sema.ErrNoSlots)
			check(t, set.Post(id))
			child.Continue()
			child.Wait()
		})
	}
}

func TestRestartedProcessGetsItsSlotAtOnce(t *testing.T) {
	seg := segmentFor(t, 1)
	for range 5 {
		child, _ := startSleeper(t, seg, 1, 0)
		child.Kill()
	}
}

func TestContextEndsAWaitWhoseWakeIsWithheld(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		ctx, cancel := context.WithCancel(t.Context())
		done := w.sleeping(ctx, t)
		check(t, w.postInto(new(sema.Batch)))
		cancel()
		if err := receive(t, done); w.tryWait() != (err != nil) {
			t.Fatalf("the wait returned %v, which the count contradicts", err)
		}
	})
}

func TestKillAndRestartLeaksNoSlotOrProcess(t *testing.T) {
	testenv.Slow(t)
	seg := segmentFor(t, 1)
	set := openSet(seg, 1)
	cycles := scaled(1000)
	if testing.Short() {
		cycles = 20
	}
	for cycle := range cycles {
		child, _ := startSleeper(t, seg, 1, cycle%len(manners))
		if peers := seg.Peers(); len(peers) != 2 || peers[1].Process.Index() != 1 {
			t.Fatalf("cycle %d: attached are %v", cycle, peers)
		}
		child.Kill()
		seg.Recover()
	}
	if ended, _ := seg.Departures(); ended != uint64(cycles) {
		t.Errorf("%d departures in %d cycles", ended, cycles)
	}
	_, err := set.Acquire(sema.Auto)
	check(t, err)
}

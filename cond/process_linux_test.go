package cond_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/shm"
)

var sleeperRole = peertest.Register("sleeper", func(seg *shm.Segment, _ []string) error {
	ticket := must(open(seg).Prepare())
	fmt.Println("registered")
	fmt.Println(ticket.Wait(background))
	select {} // dying would wake the others
})

func startSleeper(t *testing.T, seg *shm.Segment) *peertest.Child {
	child := peertest.Start(t, seg, sleeperRole)
	child.Expect("registered")
	return child
}

func TestWakesReachOtherProcesses(t *testing.T) {
	seg := newSegment(t)
	r, alone := open(seg), startSleeper(t, seg)
	r.Signal()
	alone.Expect("<nil>")
	children := []*peertest.Child{startSleeper(t, seg), startSleeper(t, seg)}
	r.Broadcast()
	for _, child := range children {
		child.Expect("<nil>")
	}
}

func TestSignalIsNotLostWithAKilledWaiter(t *testing.T) {
	seg := newSegment(t)
	r, child := open(seg), startSleeper(t, seg)
	child.Stop()
	r.Signal()
	successor := register(r)
	seg.Recover()
	successor.wantWaiting(t) // stopped is not dead
	wantError(t, r.Wait(shortly(t), never), context.DeadlineExceeded)
	child.Kill()
	seg.Recover()
	successor.wantWoken(t)
}

func TestKilledWaiterTakesNoLaterSignal(t *testing.T) {
	seg := newSegment(t)
	r := open(seg)
	startSleeper(t, seg).Kill()
	seg.Recover()
	for range 2 { // wherever the rotation stands
		w := register(r)
		r.Signal()
		w.wantWoken(t)
	}
}

var changerRole = peertest.Register("changer", func(seg *shm.Segment, _ []string) error {
	must(shm.Value[atomic.Bool](seg, "condition")).Store(true)
	fmt.Println("changed")
	select {}
})

func TestWaiterWakesIfAPeerDiesBeforeItsBroadcast(t *testing.T) {
	seg, set := settest.Segment(t)
	r, condition := must(cond.Open(set, regionName)), must(shm.Value[atomic.Bool](seg, "condition"))
	waiting := settest.Go(func() error { return r.Wait(background, condition.Load) })
	settest.AwaitAsleep(t, set, 1)
	child := peertest.Start(t, seg, changerRole)
	child.Expect("changed")
	child.Kill()
	settest.Expect(t, waiting)
}

func TestPanicInAConditionPassesItsSignalOn(t *testing.T) {
	_, set := settest.Segment(t)
	r := must(cond.Open(set, regionName))
	var ready atomic.Bool
	first := settest.Go(func() (err error) {
		defer func() { _ = recover() }()
		return r.Wait(background, func() bool {
			if ready.Load() {
				panic("in the condition")
			}
			return false
		})
	})
	settest.AwaitAsleep(t, set, 1)
	second := settest.Go(func() error { return r.Wait(background, ready.Load) })
	settest.AwaitAsleep(t, set, 2)
	ready.Store(true)
	r.Signal()
	settest.Expect(t, first)
	settest.Expect(t, second)
}

func TestDamagedRegistryNeitherFaultsNorLoops(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			seg, rng := newSegment(t), rand.New(rand.NewPCG(seed, 0))
			r := open(seg)
			var all []waiter
			for range 70 {
				all = append(all, register(r))
			}
			region, oneIn := must(seg.Region(regionName, cond.Size(testSlots))), 1+rng.IntN(8)
			for offset := 0; offset < len(region); offset += 8 {
				if values := [...]uint64{0, rng.Uint64N(4), rng.Uint64(), ^uint64(0)}; rng.IntN(oneIn) == 0 {
					binary.NativeEndian.PutUint64(region[offset:], values[rng.IntN(len(values))])
				}
			}
			wantError(t, settest.Receive(t, settest.Go(func() error {
				ctx := shortly(t)
				r.Signal()
				all[0].Cancel()
				r.Broadcast()
				for _, w := range all[1:] {
					if err := w.Wait(ctx); err != nil && !errors.Is(err, context.DeadlineExceeded) {
						return err
					}
				}
				return errors.Join(r.Wait(ctx, never), seg.Close())
			})), context.DeadlineExceeded)
		})
	}
}

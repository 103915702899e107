package syncrep

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
)

// scribble overwrites words that are in use, or near one that is, with values
// that are mostly plausible. One time in eight it overwrites everything.
func scribble(rng *rand.Rand, region []byte) {
	var targets []int
	everything := rng.IntN(8) == 0
	for offset := 0; offset < len(region); offset += 4 {
		if everything {
			binary.NativeEndian.PutUint32(region[offset:], rng.Uint32())
		} else if binary.NativeEndian.Uint32(region[offset:]) != 0 {
			targets = append(targets, offset, min(offset+4*rng.IntN(16), len(region)-4))
		}
	}
	for range min(len(targets), 1+rng.IntN(24)) {
		values := [...]uint32{0, rng.Uint32N(4), rng.Uint32N(2 * testSlots), rng.Uint32(), ^uint32(0)}
		binary.NativeEndian.PutUint32(region[targets[rng.IntN(len(targets))]:], values[rng.IntN(len(values))])
	}
}

// eachDamage runs a function whose calls must all come back, and checks that
// each error is one that callers are told to expect.
func eachDamage(t *testing.T, prepare func(t *testing.T, rng *rand.Rand) (use func() []error)) {
	seeds, noticed := uint64(200), false
	if testing.Short() || hook.Race {
		seeds = 40
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			use, results := prepare(t, rand.New(rand.NewPCG(seed, 0))), make(chan []error)
			go func() { results <- use() }()
			for _, err := range receive(t, results) {
				switch {
				case errors.Is(err, ErrBroken):
					noticed = true
				case err == nil, errors.Is(err, ErrClosed), errors.Is(err, ErrFailed), errors.Is(err, ErrBelowMark),
					errors.Is(err, ErrTooManyStandbys), errors.Is(err, context.DeadlineExceeded):
				default:
					t.Errorf("unexpected error: %v", err)
				}
			}
		})
	}
	if !noticed {
		t.Error("no damage was ever reported")
	}
}

func TestDamagedQueueNeitherFaultsNorLoops(t *testing.T) {
	eachDamage(t, func(t *testing.T, rng *rand.Rand) func() []error {
		seg := newSegment(t)
		q := openQueue(seg)
		var queued []waiter
		for range 24 {
			queued = append(queued, watch(q.Enqueue(background, Position(1+rng.IntN(100)))))
		}
		scribble(rng, must(seg.Region(regionName, QueueSize(testSlots))))
		return func() []error {
			ctx := shortly(t)
			queued[0].Cancel()
			errs := []error{q.Advance(30), q.Wait(ctx, 50), q.Advance(70)}
			observe.Read(q)
			q.view.Core.lock.Repair()
			errs = append(errs, q.Reset(ctx, 20, nil), q.Advance(40))
			for _, w := range queued[1:] {
				errs = append(errs, w.Wait(ctx))
			}
			q.CloseWithError(errors.New("done"))
			return append(errs, seg.Close())
		}
	})
}

func TestDamagedPrimaryNeitherFaultsNorLoops(t *testing.T) {
	eachDamage(t, func(t *testing.T, rng *rand.Rand) func() []error {
		seg := newSegment(t)
		p := openPrimary(seg, "FIRST 2 (s1, s2, *)")
		s1, s2 := join(p, "s1"), join(p, "s2")
		report(t, s1, 1)
		var queued []waiter
		for range 24 {
			queued = append(queued, watch(p.Enqueue(background, Level(rng.IntN(levelCount)), Position(2+rng.IntN(100)))))
		}
		scribble(rng, must(seg.Region(regionName, PrimarySize(testSlots))))
		return func() []error {
			ctx := shortly(t)
			_, drainErr := s1.Drain(ctx, replies(20, 60))
			_, connectErr := p.Connect(ctx, "s3")
			errs := []error{drainErr, connectErr, s2.Report(ctx, at(30)), p.Wait(ctx, Flush, 50)}
			observe.Read(p)
			s2.Close()
			p.view.Core.lock.Repair()
			errs = append(errs, p.Configure(ctx, config("ANY 1 (*)")))
			for _, w := range queued {
				errs = append(errs, w.Wait(ctx))
			}
			return append(errs, seg.Close())
		}
	})
}

func TestDamagedWatermarkNeitherFaultsNorLoops(t *testing.T) {
	eachDamage(t, func(t *testing.T, rng *rand.Rand) func() []error {
		seg := newSegment(t)
		cfg := WatermarkConfig{DoneIfAbandoned: rng.IntN(2) == 0}
		w, peer := openWatermark(seg, cfg), openWatermark(peertest.Attach(t, seg), cfg)
		begin(t, w, 30, 70)
		var queued []waiter
		for range 24 {
			queued = append(queued, watch(w.Enqueue(background, Position(1+rng.IntN(100)))))
		}
		scribble(rng, must(seg.Region(regionName, WatermarkSize(testSlots))))
		return func() []error {
			ctx := shortly(t)
			errs := []error{w.Done(30), w.Begin(ctx, 30), peer.Begin(ctx, 90), w.Wait(ctx, 50), w.Done(70)}
			observe.Read(w)
			w.view.Core.lock.Repair()
			for _, ticket := range queued {
				errs = append(errs, ticket.Wait(ctx))
			}
			return append(errs, seg.Close())
		}
	})
}

func TestDamagedLinkFailsPresentAndLaterWaits(t *testing.T) {
	waiters, advancer := inSegment.queue(t)
	w := watch(waiters.Enqueue(background, 9))
	waiters.view.Core.levels[0].head = testSlots + 1
	wantError(t, advancer.Advance(1), ErrBroken)
	w.wantReleased(t, ErrBroken)
	wantError(t, waiters.Wait(background, 9), ErrBroken)
}

func TestDamagedEpochConfirmsNoCommit(t *testing.T) {
	commits, _ := inSegment.primary(t, "s1")
	commits.view.Core.state.settled.Store(7)
	wantError(t, commits.Wait(background, Flush, 5), ErrBroken)

	mark := openWatermark(newSegment(t), WatermarkConfig{})
	waiting := waits(t, mark, func() error { return mark.Wait(background, 5) })
	mark.view.Core.state.epoch.Store(7)
	mark.view.Core.state.settled.Store(7)
	wantError(t, mark.Wait(shortly(t), 4), context.DeadlineExceeded)
	wantError(t, receive(t, waiting), ErrBroken)
}

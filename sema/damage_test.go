//go:build linux

package sema_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestDamagedSetGivesErrorsNotFaultsOrHangs(t *testing.T) {
	for seed := range uint64(scaled(100)) {
		err := receive(t, start(func() error { return useDamagedSet(t, rand.New(rand.NewPCG(seed, 0))) }))
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

// useDamagedSet returns the errors that are of no documented kind.
func useDamagedSet(t *testing.T, random *rand.Rand) (strange error) {
	note := func(err error) {
		for _, known := range []error{context.Canceled, shm.ErrBroken, shm.ErrMismatch, sema.ErrBusy,
			sema.ErrClosed, sema.ErrNoSlots, sema.ErrStale, sema.ErrOverflow} {
			if errors.Is(err, known) {
				return
			}
		}
		strange = errors.Join(strange, err)
	}
	const slots = 12
	seg := segmentFor(t, slots)
	peer, late := peertest.Attach(t, seg), peertest.Attach(t, seg)
	set, poster := openSet(seg, slots), openSet(peer, slots)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var ids []sema.ID
	var cancellable, endless []<-chan error
	for _, m := range manners {
		a, b := must(set.Acquire(m.sleep)), must(set.Acquire(m.sleep))
		ids = append(ids, a.ID(), b.ID())
		cancellable = append(cancellable, start(func() error { return m.wait(a, ctx) }))
		if m.name != "ticket" { // a select has only its context to fall back on
			endless = append(endless, start(func() error { return m.wait(b, context.Background()) }))
		}
	}
	awaitSleepers(t, set, len(cancellable)+len(endless))

	damage(must(seg.Region("set", sema.SetSize(slots))), random)

	for _, id := range ids {
		if random.IntN(2) == 0 {
			note(poster.Post(id))
		}
	}
	_, err := poster.Acquire(sema.Auto)
	note(err)
	_, err = sema.OpenSet(late, "set", sema.SetConfig{Slots: slots})
	note(err)
	note(late.Close())
	peer.Recover()
	observe.Read(poster)
	cancel()
	for _, done := range cancellable {
		note(<-done)
	}
	note(seg.Close())
	for _, done := range endless {
		note(<-done)
	}
	note(peer.Close())
	return strange
}

// damage favours a set's first bytes, where its header and slots are.
func damage(mem []byte, random *rand.Rand) {
	const front = 384
	switch random.IntN(4) {
	case 0:
		clear(mem)
	case 1:
		_, _ = rand.NewChaCha8([32]byte{byte(random.Uint32())}).Read(mem)
	default:
		for range 1 + random.IntN(300) {
			mem[random.IntN(front)] ^= 1 << random.IntN(8)
		}
	}
}

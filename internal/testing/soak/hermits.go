//go:build linux

package soak

// A hermit is a process with one waiter and little else, which is woken in a way of its own.

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

const (
	hermitRole = "soak hermit"
	hermits    = 2
)

// A rally passes one token from the supervisor through each hermit, and back.
type rally struct {
	seg     *shm.Segment
	set     *sema.Set
	slot    *sema.Slot
	ids     []atomic.Uint64 // the hermits' slots, and then the supervisor's
	players [hermits]*child.Process
}

func openRally(seg *shm.Segment, place int) *rally {
	r := &rally{seg: seg, set: must(sema.OpenSet(seg, "rally", sema.SetConfig{Slots: hermits + 1}))}
	r.ids, r.slot = must(shm.Slice[atomic.Uint64](seg, "ids", hermits+1)), must(r.set.Acquire(sema.Auto))
	r.ids[place].Store(uint64(r.slot.ID()))
	return r
}

func (r *rally) pass(to int) error { return r.set.Post(sema.ID(r.ids[to].Load())) }

func liveAsHermit() {
	var place int
	must(fmt.Sscan(os.Args[1], &place))
	r := openRally(must(shm.Inherit(child.File(0))), place)
	ok(r.pass(hermits))
	for {
		// A timeout would hide a lost wake, so after one it waits with none.
		ctx, cancel := context.WithTimeout(context.Background(), rand.N(100*time.Microsecond))
		if rand.N(4) != 0 || !ok(r.slot.Wait(ctx), timeout) {
			ok(r.slot.Wait(context.Background()))
		}
		cancel()
		ok(r.pass(place + 1))
	}
}

func newRally() *rally { return openRally(must(shm.CreateAnonymous(4<<20)), hermits) }

// play replaces one hermit, and then sends the token round often enough for that one to settle in.
func (r *rally) play(victim int) error {
	ctx, cancel := context.WithTimeout(context.Background(), hang)
	defer cancel()
	for place, p := range r.players {
		if p == nil || place == victim {
			if err := errors.Join(r.replace(place), r.slot.Wait(ctx)); err != nil {
				return fmt.Errorf("start a hermit: %w", err)
			}
		}
	}
	for range 500 {
		if err := errors.Join(r.pass(0), r.slot.Wait(ctx)); err != nil {
			return fmt.Errorf("the hermits' token: %w", err)
		}
	}
	if r.slot.TryWait() {
		return errors.New("the hermits' token was doubled")
	}
	return nil
}

func (r *rally) replace(place int) (err error) {
	if last := r.players[place]; last != nil {
		last.Kill()
	}
	r.players[place], err = launch(hermitRole, r.seg, child.Options{Args: []string{fmt.Sprint(place)}})
	return err
}

func (r *rally) end() error {
	for _, p := range r.players {
		if p != nil {
			p.Kill()
		}
	}
	return r.seg.Close()
}

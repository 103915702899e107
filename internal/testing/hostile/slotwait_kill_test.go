//go:build linux && pausepoints

package hostile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// Under load another wake can cover for a lost one. Here none can.

func openLot(seg *shm.Segment, slots int) *sema.Set {
	return must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: slots}))
}

// waitInVain starts a wait for a slot, and returns once that has looked losses+1 times.
// lose runs after each look but the last.
func waitInVain(t *testing.T, set *sema.Set, losses int, lose func()) <-chan error {
	looked := make(chan struct{})
	t.Cleanup(hook.OnPoint(func(point string) {
		if point != "slotwait.wait.looked" {
			return
		}
		if losses--; losses >= 0 {
			lose()
		} else if losses == -1 {
			close(looked)
		}
	}))
	done := settest.Go(func() error { return visit(t.Context(), set) })
	settest.Receive(t, looked)
	return done
}

var slotFreer = peertest.Register("slot freer", func(seg *shm.Segment, args []string) error {
	held := slot(openLot(seg, 2))
	fmt.Println("holding")
	bufio.NewScanner(os.Stdin).Scan()
	dieAt(args[0])
	return errors.Join(held.Release(), fmt.Errorf("never reached %s", args[0]))
})

var freerDeaths = []struct {
	point  string
	losses int // of the waiter
}{
	{"slot.free.stale", 0},
	{"slot.free.vacated", 0},
	{"marks.add.leaf", 0},
	{"slotwait.offer.entered", 0},
	{"slotwait.wake.owed", 0},
	{"eventcount.notify.sent", 0},
	{"slotwait.handoff.aside", patience},
	{"slotwait.handoff.answered", patience},
	{"slotwait.wake.owed", patience},
}

func TestKillTheOnlyFreerOfASlot(t *testing.T) {
	for _, c := range freerDeaths {
		t.Run(c.point, func(t *testing.T) {
			seg := peertest.Segment(t, sema.SetSize(2))
			set, freer := openLot(seg, 2), peertest.Start(t, seg, slotFreer, c.point)
			freer.Expect("holding")
			held := slot(set)
			done := waitInVain(t, set, c.losses, func() { held = overtake(set, held) })
			wantKilled(t, freer.Send("go"))
			settest.Expect(t, done)
		})
	}
}

// slotWaiter reports each look for a slot, and takes an order.
var slotWaiter = peertest.Register("slot waiter", func(seg *shm.Segment, args []string) error {
	set, orders, left := openLot(seg, 1), bufio.NewScanner(os.Stdin), must(strconv.Atoi(args[1]))
	ctx, cancel := context.WithCancel(forever)
	defer cancel()
	hook.OnPoint(func(point string) {
		if point == args[0] {
			if left--; left == 0 {
				die()
			}
		}
		if point == "slotwait.wait.looked" {
			if fmt.Println("looked"); orders.Scan() && orders.Text() == "cancel" {
				cancel()
			}
		}
	})
	return errors.Join(visit(ctx, set), fmt.Errorf("never reached %s", args[0]))
})

var waiterDeaths = []struct {
	point  string
	nth    int
	losses int
	orders string // for its later looks; the slot is freed during the first
}{
	{"slotwait.wait.queued", 1, 0, ""},
	{"slotwait.wait.looked", 1, 0, ""},
	{"slotwait.wait.armed", 2, 0, "go"},
	{"slotwait.handoff.made", 1, patience, ""},
	{"slotwait.wait.armed", patience + 2, patience, "go"},
	{"slot.claim.seized", 1, patience, "go"},
	{"slotwait.handoff.withdrawn", 1, patience, "go go"},
	{"slotwait.wait.ended", 1, patience, "go go"},
	{"slotwait.handoff.withdrawn", 1, patience, "cancel"},
	{"slotwait.handoff.returned", 1, patience, "cancel"},
}

func TestKillAWaiterForASlot(t *testing.T) {
	for _, c := range waiterDeaths {
		t.Run(c.point, func(t *testing.T) {
			seg := peertest.Segment(t, sema.SetSize(1))
			set := openLot(seg, 1)
			held, victim := slot(set), peertest.Start(t, seg, slotWaiter, c.point, fmt.Sprint(c.nth))
			for range c.losses {
				victim.Expect("looked")
				held = overtake(set, held)
				victim.Send("go")
			}
			if c.orders == "" {
				wantKilled(t, victim)
			} else {
				victim.Expect("looked")
			}
			done := waitInVain(t, set, 0, nil)
			check(t, held.Release())
			if c.orders != "" {
				wantKilled(t, victim.Send(strings.Fields(c.orders)...))
			}
			settest.Expect(t, done)
			seg.Recover()
			wantNoStarvation(t, set, set)
		})
	}
}

// A poll would take the slot back too, but a caller that does not wait would be refused until then.
func TestNoSlotIsSetAsideForAWaiterThatDied(t *testing.T) {
	seg := peertest.Segment(t, sema.SetSize(1))
	set := openLot(seg, 1)
	held, victim := slot(set), peertest.Start(t, seg, slotWaiter, "slotwait.handoff.made", "1")
	for range patience {
		victim.Expect("looked")
		held = overtake(set, held)
		victim.Send("go")
	}
	wantKilled(t, victim)
	seg.Recover()
	// A freer looks for a handoff only if somebody has waited since the last.
	ctx, cancel := context.WithCancel(t.Context())
	defer hook.OnPoint(func(point string) {
		if point == "slotwait.wait.looked" {
			cancel()
		}
	})()
	if err := visit(ctx, set); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if overtake(set, held) == nil {
		t.Error("the only slot was refused")
	}
}

// The newcomer wins every race that it can, since it runs just before each look.
func wantNoStarvation(t *testing.T, waiter, newcomer *sema.Set) {
	held, losses := slot(newcomer), 0
	defer hook.OnPoint(func(point string) {
		if point == "slotwait.wait.armed" && held != nil {
			if losses++; losses > patience+1 {
				t.Errorf("the waiter was overtaken %d times", losses-1)
				_, held = held.Release(), nil
			} else {
				held = overtake(newcomer, held)
			}
		}
	})()
	settest.Expect(t, settest.Go(func() error { return visit(t.Context(), waiter) }))
}

func TestNewcomersCannotStarveAWaiterForASlot(t *testing.T) {
	local, seg := must(sema.NewSet(sema.SetConfig{Slots: 1})), peertest.Segment(t, sema.SetSize(1))
	defer local.Close()
	here, there := openLot(seg, 1), openLot(peertest.Attach(t, seg), 1)
	for range 2 { // the first handoff must not be left standing
		wantNoStarvation(t, local, local)
		wantNoStarvation(t, here, there)
		wantNoStarvation(t, there, there)
	}
}

// A repair frees a slot that is set aside, since it cannot tell a dead freer's from the rest.
func TestWaiterWhoseSlotARepairFreedIsGivenAnother(t *testing.T) {
	seg, set := settest.Segment(t)
	for range settest.Slots - 1 {
		slot(set)
	}
	held, looks := slot(set), 0
	defer hook.OnPoint(func(point string) {
		if point != "slotwait.wait.looked" {
			return
		}
		switch looks++; {
		case looks <= patience:
			held = overtake(set, held)
		case looks == patience+1:
			overtake(set, held)
			settest.MakeRepairsDue(t, seg)
			seg.Recover()
			held = slot(set)
		case looks == patience+2:
			if held = overtake(set, held); held != nil {
				t.Error("nothing was set aside")
				_ = held.Release()
			}
		}
	})()
	check(t, visit(t.Context(), set))
}

func TestStoppedWaiterForASlotKeepsItFromNobody(t *testing.T) {
	seg := peertest.Segment(t, sema.SetSize(1))
	set := openLot(seg, 1)
	held, victim := slot(set), peertest.Start(t, seg, slotWaiter, "slot.claim.seized", "1")
	for range patience {
		victim.Expect("looked")
		held = overtake(set, held)
		victim.Send("go")
	}
	victim.Expect("looked")
	victim.Stop()
	check(t, held.Release())
	settest.Expect(t, settest.Go(func() error { return visit(t.Context(), set) }))
	wantNoStarvation(t, set, set)
	victim.Continue()
	wantKilled(t, victim.Send("go")) // once it has a slot
}

func wantKilled(t *testing.T, victim *peertest.Child) {
	t.Helper()
	if state := victim.Reap(); state.Exited() {
		t.Fatalf("the victim did not end at its point: %v", state)
	}
}

// isRareInASlotWait leaves a point to these tests only if they do have it.
func isRareInASlotWait(point string) bool {
	var direct []string
	for _, d := range freerDeaths {
		direct = append(direct, d.point)
	}
	for _, d := range waiterDeaths {
		direct = append(direct, d.point)
	}
	return strings.HasPrefix(point, "slotwait.handoff.") && slices.Contains(direct, point)
}

package procarray_test

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/shm"
)

// A script is a member's steps, a letter each.
const (
	assign   = 'i'
	snapshot = 's'
	commits  = 'c'
	aborts   = 'a'
	asks     = 'p' // whether a recent ID is in progress
	horizon  = 'o'
	holds    = 'h' // the shared lock, so that groups form
)

func scripts(members, minSteps int) *rapid.Generator[[]string] {
	steps := rapid.RuneFrom([]rune{assign, assign, snapshot, snapshot, commits, commits, aborts, asks, horizon, holds})
	return rapid.SliceOfN(rapid.StringOfN(steps, minSteps, 2*minSteps, -1), members, members)
}

// An event is one finished step. Call and Return are ticks of a shared clock.
type event struct {
	Step         rune
	Member       int
	Call, Return int64
	ID           procarray.ID // the member's, or the one asked about
	Running      bool
	Xmin, Xmax   procarray.ID
	List         []procarray.ID // sorted
	Visible      []bool         // by ID, up to Xmax
}

// play follows a script, and then commits.
func play(ctx context.Context, a *procarray.Array, clock *atomic.Int64, member int, script string) (events []event, err error) {
	p, err := a.Join(ctx)
	if err != nil {
		return nil, err
	}
	defer p.Leave()
	var snap procarray.Snapshot
	var own procarray.ID
	for i, step := range script + string(commits) {
		e := event{Step: step, Member: member, ID: own, Call: clock.Add(1)}
		switch step {
		case assign:
			own, err = p.ID(ctx)
			e.ID = own
		case snapshot:
			err = p.Snapshot(ctx, &snap)
			e.Xmin, e.Xmax, e.List = snap.Xmin(), snap.Xmax(), slices.Sorted(snap.Running())
			for id := range snap.Xmax() + 1 {
				e.Visible = append(e.Visible, snap.Visible(id))
			}
		case commits:
			own, err = 0, p.Commit(ctx)
		case aborts:
			own, err = 0, p.Abort(ctx)
		case asks:
			e.ID = snap.Xmin() + procarray.ID(i%3)
			e.Running, err = a.InProgress(ctx, e.ID)
		case horizon:
			e.Xmin, err = a.OldestXmin(ctx)
		case holds:
			err = primitive.HoldShared(ctx, a, nil, runtime.Gosched)
		}
		if err != nil {
			return nil, err
		}
		e.Return = clock.Add(1)
		events = append(events, e)
		runtime.Gosched()
	}
	return events, nil
}

func TestSnapshotsAgreeWithTheModel(t *testing.T) {
	const members = 5
	settest.Each(t, open, func(t *testing.T, w world) {
		next := procarray.ID(1)
		rapid.Check(t, func(rt *rapid.T) {
			script := scripts(members, 8).Draw(rt, "scripts")
			var clock atomic.Int64
			played := make([][]event, members)
			settest.Together(t, members, func(member int) (err error) {
				played[member], err = play(t.Context(), w.At(member), &clock, member, script[member])
				return err
			})
			history, first := slices.Concat(played...), next
			for _, e := range history {
				if e.Step == assign {
					next = max(next, e.ID+1)
				}
			}
			if err := checkHistory(first, history); err != nil {
				rt.Fatal(err)
			}
		})
	})
}

// player prints the events of one script.
var player = peertest.Register("player", func(seg *shm.Segment, args []string) error {
	a, err := openIn(seg)
	if err != nil {
		return err
	}
	clock, err := seg.Region("clock", 8)
	if err != nil {
		return err
	}
	events, err := play(context.Background(), a, table.Overlay[atomic.Int64](clock), seg.Self().Index(), args[0])
	if err != nil {
		return err
	}
	line, err := json.Marshal(events)
	fmt.Printf("%s\n", line)
	return err
})

func TestSnapshotsAgreeWithTheModelAcrossProcesses(t *testing.T) {
	const members = 4
	seeds := 8
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			seg, set, a := newShared(t)
			release := holdShared(t, a) // all wait in their first commit, and start from there together
			var children []*peertest.Child
			for _, script := range scripts(members, 60).Example(seed) {
				children = append(children, peertest.Start(t, seg, player, string([]rune{assign, commits})+script))
			}
			settest.AwaitAsleep(t, set, members)
			release()
			var history []event
			for _, child := range children {
				var events []event
				settest.Check(t, json.Unmarshal([]byte(child.Line()), &events))
				history = append(history, events...)
				child.Wait()
			}
			settest.Check(t, checkHistory(1, history))
			if observe.Read(a).GroupSizes.Sum == 0 {
				t.Error("no commit went through a group")
			}
		})
	}
}

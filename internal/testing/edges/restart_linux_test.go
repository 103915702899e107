package edges

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

func segmentPath(t *testing.T) string {
	dir := must(os.MkdirTemp("/dev/shm", "wakeup-test-"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "segment")
}

func attach(t *testing.T, path string, fresh bool) *shm.Segment {
	seg := must(shm.OpenOrCreate(path, shm.Config{Size: 4 << 20, Fresh: fresh}))
	t.Cleanup(func() { seg.Close() })
	return seg
}

func setOf(seg *shm.Segment, slots int) *sema.Set {
	return must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: slots}))
}

func arrayOf(set *sema.Set, first procarray.ID) *procarray.Array {
	return must(procarray.Open(set, "array", procarray.Config{FirstID: first, Resolve: func(context.Context, procarray.ID) error { return nil }}))
}

// commitOne returns the ID that it was given.
func commitOne(t *testing.T, array *procarray.Array) procarray.ID {
	proc := must(array.Join(background))
	defer proc.Leave()
	id := must(proc.ID(background))
	wantError(t, proc.Commit(background), nil)
	return id
}

func shortly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestFreshRestartInheritsNothingFromTheLastRun(t *testing.T) {
	path := segmentPath(t)
	seg := attach(t, path, true)
	set := setOf(seg, 64)
	commitOne(t, arrayOf(set, 6000))
	wantError(t, must(syncrep.OpenQueue(set, "queue")).Advance(1000), nil)
	must(syncrep.OpenQueue(set, "closed")).CloseWithError(errors.New("the disk is full"))
	must(syncrep.OpenPrimary(background, set, "primary", syncrep.Config{}))
	wantError(t, seg.Close(), nil)

	set = setOf(attach(t, path, true), 128)
	if id := commitOne(t, arrayOf(set, 5001)); id != 5001 {
		t.Errorf("ID %d was issued", id)
	}
	wantError(t, must(syncrep.OpenQueue(set, "queue")).Wait(shortly(t), 900), context.DeadlineExceeded)
	wantError(t, must(syncrep.OpenQueue(set, "closed")).Advance(1), nil)
	primary := must(syncrep.OpenPrimary(background, set, "primary", must(syncrep.ParseStandbyNames("ANY 2 (a, b)"))))
	wantError(t, primary.Wait(shortly(t), syncrep.Flush, 501), syncrep.ErrNotConfirmed)
}

func TestRestartWithoutFreshConfirmsNothingThatTheLastRunDid(t *testing.T) {
	path := segmentPath(t)
	seg := attach(t, path, false)
	set := setOf(seg, 64)
	wantError(t, must(syncrep.OpenQueue(set, "queue")).Advance(1000), nil)
	must(syncrep.OpenQueue(set, "closed")).CloseWithError(errors.New("the disk is full"))
	mark := must(syncrep.OpenWatermark(set, "mark", syncrep.WatermarkConfig{}))
	wantError(t, errors.Join(mark.Begin(background, 900), mark.Done(900), mark.Begin(background, 901)), nil)
	standby := must(must(syncrep.OpenPrimary(background, set, "primary", must(syncrep.ParseStandbyNames("a")))).Connect(background, "a"))
	standby.CaughtUp()
	wantError(t, standby.Report(background, syncrep.Reply{Flush: 1000}), nil)
	wantError(t, seg.Close(), nil)

	set = setOf(attach(t, path, false), 64)
	wantError(t, must(syncrep.OpenQueue(set, "queue")).Wait(shortly(t), 501), context.DeadlineExceeded)
	wantError(t, must(syncrep.OpenQueue(set, "closed")).Advance(1), nil)
	wantError(t, must(syncrep.OpenWatermark(set, "mark", syncrep.WatermarkConfig{})).Wait(shortly(t), 501), context.DeadlineExceeded)
	primary := must(syncrep.OpenPrimary(background, set, "primary", must(syncrep.ParseStandbyNames("b"))))
	wantError(t, primary.Wait(shortly(t), syncrep.Flush, 501), syncrep.ErrNotConfirmed)
	if rule := inspect.Of(primary).Rule; rule != "FIRST 1 (b)" {
		t.Errorf("the rule is %q", rule)
	}
}

var tinyPipeline = pipeline.Config{MaxClients: 1, MaxInFlight: 4, MaxRequest: 8, MaxReply: 8}

// busy stays in a batch and in a lock, with an item and a request that nobody has taken.
var busy = child.Register("busy", func() {
	seg := must(shm.OpenOrCreate(os.Args[1], shm.Config{Size: 4 << 20}))
	set, running := setOf(seg, 8), make(chan struct{})
	*must(shm.Value[uint64](seg, "own")) = 7
	hung := groupOf(set, func([]int) error { close(running); select {} }, nil)
	go func() { panic(hung.Submit(background, 1)) }()
	<-running
	go func() { panic(hung.Submit(background, 2)) }()
	for inspect.Of(hung).Waiters == 0 {
		time.Sleep(time.Millisecond)
	}
	proc := must(arrayOf(set, 10).Join(background))
	must(proc.ID(background))
	client := must(must(pipeline.Open(set, "requests", tinyPipeline)).Connect(pipeline.ClientConfig{}))
	fmt.Println(errors.Join(proc.Commit(background), must(sema.OpenSemaphore(seg, "tokens")).PostN(3),
		must(lock.Open(set, "lock", lock.Config{})).Lock(background), client.Submit(background, 0, []byte("old"))))
	select {}
})

func TestRestartWithoutFreshKeepsWhatIsOwedAndDropsWhatNobodyAwaits(t *testing.T) {
	path := segmentPath(t)
	last := peertest.StartAt(t, path, busy)
	last.Expect("<nil>")
	last.Kill()

	seg := attach(t, path, false)
	set, repairs := setOf(seg, 8), 0
	repair := func() error { repairs++; return nil }
	var ran []int
	wantError(t, groupOf(set, func(items []int) error { ran = append(ran, items...); return nil }, repair).Submit(background, 3), nil)
	wantError(t, must(lock.Open(set, "lock", lock.Config{Repair: repair})).Lock(background), nil)
	got := fmt.Sprint(*must(shm.Value[uint64](seg, "own")), inspect.Of(must(sema.OpenSemaphore(seg, "tokens"))).Tokens, commitOne(t, arrayOf(set, 0)), repairs, ran)
	if want := "7 3 11 2 [3]"; got != want {
		t.Errorf("the region, tokens, next ID, repairs and items are %s, want %s", got, want)
	}
	wantError(t, must(pipeline.Open(set, "requests", tinyPipeline)).Serve(shortly(t), func(b pipeline.Batch) error {
		t.Errorf("request %q has outlived its run", b.Request(0))
		return nil
	}), context.DeadlineExceeded)
}

func TestFirstIDAboveTheArraysIsNotIgnoredUnlessItIsInUse(t *testing.T) {
	for name, c := range map[string]struct {
		beside      func(*sema.Set) // another process, which has come first
		first, want procarray.ID
	}{
		"alone":                {func(*sema.Set) {}, 5001, 5001},
		"below the array's":    {func(*sema.Set) {}, 5, 11},
		"beside an exporter":   {func(set *sema.Set) { arrayOf(set, 0) }, 5001, 5001},
		"beside a member":      {func(set *sema.Set) { must(arrayOf(set, 0).Join(background)) }, 5001, 11},
		"beside who gave 2000": {func(set *sema.Set) { arrayOf(set, 2000) }, 5001, 2000},
	} {
		t.Run(name, func(t *testing.T) {
			path := segmentPath(t)
			last := attach(t, path, false)
			must(must(arrayOf(setOf(last, 8), 10).Join(background)).ID(background))
			wantError(t, last.Close(), nil)

			c.beside(setOf(attach(t, path, false), 8))
			seg := attach(t, path, false)
			array := arrayOf(setOf(seg, 8), c.first)
			for seg.Recover(); inspect.Of(array).InDoubt != 0; { // the other may be the resolver
				time.Sleep(time.Millisecond)
			}
			var snap procarray.Snapshot
			wantError(t, must(array.Join(background)).Snapshot(background, &snap), nil)
			if id := commitOne(t, array); id != c.want || !snap.Visible(c.want-1) || snap.Visible(c.want) {
				t.Errorf("ID %d was issued, after a snapshot with Xmax %d; want %d", id, snap.Xmax(), c.want)
			}
		})
	}
}

func TestOtherSlotCountBesideALiveProcessIsRefusedWithBothCounts(t *testing.T) {
	path := segmentPath(t)
	setOf(attach(t, path, true), 64)
	for _, slots := range []int{128, 63, 10_000_000} { // 63 take as many bytes, and ten million do not fit
		_, err := sema.OpenSet(attach(t, path, true), "set", sema.SetConfig{Slots: slots})
		wantError(t, err, shm.ErrMismatch)
		if want := fmt.Sprintf("64 slots, not %d; process %d is attached", slots, os.Getpid()); !strings.Contains(err.Error(), want) {
			t.Errorf("%q does not say %q", err, want)
		}
	}
}

// server takes most of the slots and every standby's place, or exits.
var server = child.Register("server", func() {
	seg := must(shm.OpenOrCreate(os.Args[1], shm.Config{Size: 4 << 20}))
	_, deaths := seg.Departures()
	peers := len(seg.Peers())
	set := setOf(seg, 200)
	array, primary := arrayOf(set, 0), must(syncrep.OpenPrimary(background, set, "primary", syncrep.Config{}))
	for range syncrep.MaxStandbys {
		must(array.Join(background))
		must(primary.Connect(background, "standby"))
	}
	fmt.Println(deaths, "deaths,", peers, "attached")
	select {}
})

func TestRestartAfterAKillNeedsNoPoll(t *testing.T) {
	path := segmentPath(t)
	for deaths := range 5 {
		c := peertest.StartAt(t, path, server)
		c.Expect(fmt.Sprint(deaths, " deaths, 1 attached"))
		c.Kill()
	}
}

func TestSuccessorAtTheSameIndexRepairsForItsPredecessor(t *testing.T) {
	path := segmentPath(t)
	supervisor := attach(t, path, false) // has no set open, and so only frees the index
	for range 3 {
		c := peertest.StartAt(t, path, server)
		c.Line() // it has had every standby's place
		c.Kill()
		supervisor.Recover()
	}
}

func groupOf(set *sema.Set, run func([]int) error, repair func() error) *group.Group[int] {
	return must(group.Open(set, "group", group.Config[int]{Run: run, Repair: repair}))
}

func accept([]int) error { return nil }

var hungLeader = peertest.Register("hungLeader", func(seg *shm.Segment, _ []string) error {
	return groupOf(must(settest.Open(seg)), func([]int) error {
		fmt.Println("running")
		select {}
	}, func() error { return nil }).Submit(background, 0)
})

func TestRepairWaitsForAProcessThatHasOne(t *testing.T) {
	for _, next := range []string{"another process", "another handle"} {
		t.Run(next, func(t *testing.T) {
			seg, set := settest.Segment(t)
			exporter := groupOf(set, accept, nil)
			leader := peertest.Start(t, seg, hungLeader)
			leader.Expect("running")
			leader.Kill()
			seg.Recover()
			wantError(t, exporter.Submit(shortly(t), 1), context.DeadlineExceeded)
			waiting := settest.Go(func() error { return exporter.Submit(background, 2) })

			if next == "another process" {
				set = settest.Attach(t, seg)
			}
			var repairs atomic.Int32
			service := groupOf(set, accept, func() error { repairs.Add(1); return nil })
			if repairs.Load() != 1 {
				t.Fatalf("%d repairs on opening, want 1", repairs.Load())
			}
			settest.Expect(t, waiting)
			wantError(t, service.Submit(background, 3), nil)
		})
	}
}

func TestGroupRefusesItemsOfAnotherLayoutOrMeaning(t *testing.T) {
	type first struct {
		From, To uint32
		Amount   int64
	}
	type same first
	_, set := settest.Segment(t)
	wantError(t, openGroupOf[first](set), nil)
	wantError(t, openGroupOf[same](set), nil)
	wantError(t, openGroupOf[struct {
		Amount   int64
		From, To uint32
	}](set), shm.ErrMismatch)
	wantError(t, openGroupOf[struct {
		To, From uint32
		Amount   int64
	}](set), shm.ErrMismatch)
	wantError(t, openGroupOf[struct {
		From, To uint32
		Amount   float64
	}](set), shm.ErrMismatch)
}

func openGroupOf[T any](set *sema.Set) error {
	_, err := group.Open(set, "group", group.Config[T]{Run: func([]T) error { return nil }})
	return err
}

package procarray_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
)

func TestOldestXminWaitsForEveryOpenSnapshot(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		ctx := t.Context()
		writer, id := begin(t, w.At(0))
		first, second := join(t, w.At(1)), join(t, w.At(2))
		var snap, reused procarray.Snapshot
		settest.Check(t, first.Snapshot(ctx, &snap))
		settest.Check(t, second.Snapshot(ctx, &reused))
		settest.Check(t, second.Commit(ctx))
		settest.Check(t, second.Snapshot(ctx, &reused)) // must publish its xmin again

		settest.Check(t, writer.Commit(ctx))
		settest.Check(t, first.Snapshot(ctx, &snap)) // must not let go of the earlier one
		expectOldest(t, w.At(0), id)
		settest.Check(t, first.Commit(ctx))
		expectOldest(t, w.At(0), id)
		second.Leave()
		expectOldest(t, w.At(0), id+1)
	})
}

func TestEachTakerSeesEveryOpenTransactionButItsOwn(t *testing.T) {
	_, _, array := newShared(t)
	open := map[procarray.ID]*procarray.Proc{}
	const last = 140
	for range last {
		p, id := begin(t, array)
		open[id] = p
	}
	for _, ending := range []procarray.ID{last, 1, 17} {
		settest.Check(t, open[ending].Commit(t.Context()))
		delete(open, ending)
		for own, p := range open {
			var snap procarray.Snapshot
			settest.Check(t, p.Snapshot(t.Context(), &snap))
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(open)), func(id procarray.ID) bool { return id == own })
			if got := slices.Sorted(snap.Running()); !slices.Equal(got, want) || snap.Xmin() != min(own, want[0]) || snap.Visible(own) {
				t.Fatalf("after %d ended, %d sees xmin %d and %v running; want %v", ending, own, snap.Xmin(), got, want)
			}
		}
	}
}

func TestFirstIDEndsAllLowerOnes(t *testing.T) {
	const first = 1 << 63
	array, err := procarray.New(procarray.Config{FirstID: first})
	settest.Check(t, err)
	p, id := begin(t, array)
	var snap procarray.Snapshot
	settest.Check(t, p.Snapshot(t.Context(), &snap))
	if id != first || !snap.Visible(first-1) || snap.Visible(first) || snap.Visible(0) {
		t.Errorf("got ID %d and a snapshot from %d to %d", id, snap.Xmin(), snap.Xmax())
	}
	_, set := settest.Segment(t)
	if _, err := procarray.Open(set, "array", procarray.Config{FirstID: first + 1}); err == nil {
		t.Error("a FirstID above the limit was accepted")
	}
}

func TestLeaveAbortsWithoutWaiting(t *testing.T) {
	settest.EachFixed(t, open, func(t *testing.T, w world) {
		slot, err := w.Set(0).Acquire(sema.Auto)
		settest.Check(t, err)
		a := w.At(0).With(slot)
		p, id := begin(t, a)
		if _, err := a.Join(t.Context()); !errors.Is(err, sema.ErrBusy) || !errors.Is(slot.Release(), sema.ErrBusy) {
			t.Fatalf("a member's slot joined again or was released: %v", err)
		}
		release := holdShared(t, w.At(1))
		p.Leave()
		p.Leave()
		release()
		_, next := begin(t, a)
		expectRunning(t, w.At(2), id, false)
		expectRunning(t, w.At(2), next, true)
		settest.Expect(t, commit(t.Context(), p), procarray.ErrClosed)
	})
}

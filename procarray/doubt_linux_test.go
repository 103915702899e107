package procarray_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// A resolver is a Config.Resolve whose every call the test answers.
type resolver struct {
	asked   chan procarray.ID
	answers chan error
}

func newResolver() resolver { return resolver{make(chan procarray.ID), make(chan error)} }

func (r resolver) resolve(ctx context.Context, id procarray.ID) error {
	select {
	case r.asked <- id:
	case <-ctx.Done():
	}
	select {
	case err := <-r.answers:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r resolver) expect(t *testing.T, want procarray.ID) {
	t.Helper()
	if got := settest.Receive(t, r.asked); got != want {
		t.Fatalf("Resolve got %d, want %d", got, want)
	}
}

func openWith(t *testing.T, set *sema.Set, resolve func(context.Context, procarray.ID) error) *procarray.Array {
	t.Helper()
	a, err := procarray.Open(set, "array", procarray.Config{Resolve: resolve})
	settest.Check(t, err)
	return a
}

// abandon has an attachment close with n transactions open.
func abandon(t *testing.T, seg *shm.Segment, n int) (ids []procarray.ID) {
	t.Helper()
	set := settest.Attach(t, seg)
	a := openWith(t, set, nil)
	for range n {
		_, id := begin(t, a)
		ids = append(ids, id)
	}
	settest.Check(t, set.Close())
	return ids
}

var idler = peertest.Register("idler", func(seg *shm.Segment, _ []string) error {
	set, _ := settest.Open(seg) // a failure shows below
	a, err := procarray.Open(set, "array", procarray.Config{})
	if err != nil {
		return err
	}
	p, err := a.Join(context.Background())
	if err != nil {
		return err
	}
	fmt.Println(p.ID(context.Background()))
	select {}
})

func TestDeadMembersTransactionRunsOnUntilItIsResolved(t *testing.T) {
	seg, set := settest.Segment(t)
	r := newResolver()
	a := openWith(t, set, r.resolve)
	child := peertest.Start(t, seg, idler)
	child.Expect("1 <nil>")
	child.Kill()
	r.expect(t, 1)

	// Everybody else goes on, even on the dead member's slot.
	var snap procarray.Snapshot
	for range settest.Slots - 1 {
		p, id := begin(t, a)
		settest.Check(t, errors.Join(p.Commit(t.Context()), p.Snapshot(t.Context(), &snap), p.Commit(t.Context())))
		if snap.Visible(1) || !snap.Visible(id) {
			t.Fatalf("after commit %d a snapshot has %v running", id, slices.Collect(snap.Running()))
		}
	}
	last := join(t, a)
	last.Leave()
	expectRunning(t, a, 1, true)
	expectOldest(t, a, 1)
	if got := inspect.Of(a); got.InDoubt != 1 || got.Oldest.ID != 1 || got.Holders[0].Role != inspect.Repairer {
		t.Errorf("the report is %+v", got)
	}

	r.answers <- nil
	seg.Recover()
	expectRunning(t, a, 1, false)
	expectOldest(t, a, settest.Slots+1)
}

func TestArrayIsBrokenIfNothingResolvesADeadMembersTransaction(t *testing.T) {
	for cause, resolve := range map[string]func(context.Context, procarray.ID) error{
		"the config has none": nil,
		"the log is gone":     func(context.Context, procarray.ID) error { return errors.New("the log is gone") },
		"panic":               func(context.Context, procarray.ID) error { panic(0) },
		"it called":           func(context.Context, procarray.ID) error { runtime.Goexit(); return nil },
	} {
		t.Run(cause, func(t *testing.T) {
			seg, set := settest.Segment(t)
			a, ctx := openWith(t, set, resolve), t.Context()
			p := join(t, a)
			abandon(t, seg, 1)
			seg.Recover()
			_, joinErr := a.Join(ctx)
			_, idErr := p.ID(ctx)
			_, progressErr := a.InProgress(ctx, 1)
			_, oldestErr := a.OldestXmin(ctx)
			for _, err := range []error{joinErr, idErr, progressErr, oldestErr, p.Snapshot(ctx, new(procarray.Snapshot)), p.Commit(ctx)} {
				if !errors.Is(err, procarray.ErrBroken) || !strings.Contains(err.Error(), "transaction 1: "+cause) {
					t.Errorf("got %v", err)
				}
			}
		})
	}
}

func TestMemberThatGoesWithNoIDNeedsNoResolve(t *testing.T) {
	seg, set := settest.Segment(t)
	a, peer := openWith(t, set, nil), settest.Attach(t, seg)
	settest.Check(t, join(t, openWith(t, peer, nil)).Snapshot(t.Context(), new(procarray.Snapshot)))
	leaver, _ := begin(t, openWith(t, peer, nil))
	leaver.Leave()
	settest.Check(t, peer.Close())
	seg.Recover()
	expectOldest(t, a, 2)
}

func TestTransactionInDoubtWaitsForAProcessThatHasAResolve(t *testing.T) {
	seg, set := settest.Segment(t)
	a, first, closing := openWith(t, set, nil), newResolver(), settest.Attach(t, seg)
	openWith(t, closing, first.resolve)
	abandon(t, seg, 1)
	first.expect(t, 1)
	settest.Check(t, closing.Close()) // which cuts it short, and breaks nothing
	seg.Recover()
	expectRunning(t, a, 1, true)
	if want := `"array" has 1 transaction in doubt, and no process is in its Resolve.`; inspect.Of(a).Verdict != want {
		t.Errorf("the verdict is %q", inspect.Of(a).Verdict)
	}

	second := newResolver()
	openWith(t, set, second.resolve) // Open does not wait, as what Resolve needs may start after it
	second.expect(t, 1)
	second.answers <- nil
	seg.Recover()
	expectRunning(t, a, 1, false)
}

func TestMoreTransactionsInDoubtThanSlotsAreAllResolved(t *testing.T) {
	seg, set := settest.Segment(t)
	r := newResolver()
	a := openWith(t, set, r.resolve)
	ids := slices.Concat(abandon(t, seg, settest.Slots), abandon(t, seg, settest.Slots))
	if _, err := a.Join(t.Context()); !errors.Is(err, sema.ErrNoSlots) || !strings.Contains(err.Error(), "in doubt") {
		t.Errorf("got %v", err)
	}
	for len(ids) != 0 {
		id := settest.Receive(t, r.asked)
		if !slices.Contains(ids, id) {
			t.Fatalf("Resolve got %d again", id)
		}
		expectOldest(t, a, slices.Min(ids))
		expectRunning(t, a, id, true)
		ids = slices.DeleteFunc(ids, func(other procarray.ID) bool { return other == id })
		r.answers <- nil
	}
	seg.Recover()
	expectOldest(t, a, 2*settest.Slots+1)
	join(t, a)
}

func TestTransactionIsResolvedThoughAReaderHadTheLockAndNobodyCallsAgain(t *testing.T) {
	seg, set := settest.Segment(t)
	r := newResolver()
	release := holdShared(t, openWith(t, set, r.resolve))
	abandon(t, seg, 1)
	seg.Recover()
	release()
	r.expect(t, 1)
}

func TestCloseEndsTheContextOfAResolveThatIsInACall(t *testing.T) {
	seg, set := settest.Segment(t)
	entered := make(chan struct{})
	log, err := group.Open(set, "log", group.Config[int]{
		Enter: func(ctx context.Context, _ *sema.Slot) error { close(entered); <-ctx.Done(); return ctx.Err() },
		Run:   func([]int) error { return nil },
	})
	settest.Check(t, err)
	openWith(t, set, func(ctx context.Context, _ procarray.ID) error { return log.Submit(ctx, 0) })
	abandon(t, seg, 1)
	settest.Receive(t, entered)
	settest.Expect(t, settest.Go(set.Close))
}

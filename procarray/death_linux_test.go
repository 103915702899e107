package procarray_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func openAndJoin(ctx context.Context, seg *shm.Segment) (*procarray.Array, *procarray.Proc, error) {
	a, err := openIn(seg)
	if err != nil {
		return nil, nil, err
	}
	p, err := a.Join(ctx)
	return a, p, err
}

// victim opens a transaction and prints its ID. Then it idles, holds the shared
// lock or commits, as its argument says, and never exits.
var victim = peertest.Register("victim", func(seg *shm.Segment, args []string) error {
	ctx := context.Background()
	a, p, err := openAndJoin(ctx, seg)
	if err != nil {
		return err
	}
	id, err := p.ID(ctx)
	if err != nil {
		return err
	}
	if err := p.Snapshot(ctx, new(procarray.Snapshot)); err != nil {
		return err
	}
	idle := func() { fmt.Println(id); time.Sleep(time.Hour) }
	switch args[0] {
	case "hold":
		return primitive.HoldShared(ctx, a, nil, idle)
	case "commit":
		fmt.Println(id)
		return p.Commit(ctx)
	}
	idle()
	return nil
})

func TestDeadMembersTransactionEnds(t *testing.T) {
	seg, _, a := newShared(t)
	child := peertest.Start(t, seg, victim, "idle")
	child.Expect("1")
	expectRunning(t, a, 1, true)
	p, live := begin(t, a)
	child.Kill()
	seg.Recover()
	var snap procarray.Snapshot
	settest.Check(t, p.Snapshot(t.Context(), &snap))
	if !snap.Visible(1) {
		t.Error("a snapshot has the dead member's transaction running")
	}
	expectRunning(t, a, live, true)
	expectOldest(t, a, live)
}

func TestMemberOfAClosedSetIsResolved(t *testing.T) {
	settest.EachFixed(t, open, func(t *testing.T, w world) {
		p, id := begin(t, w.At(0))
		settest.Check(t, w.Set(0).Close())
		settest.Expect(t, commit(t.Context(), p), procarray.ErrClosed)
		p.Leave()
		if w.Set(1) != w.Set(0) {
			awaitEnd(t, w.At(1), id)
		}
	})
}

func TestCommitOutlivesAKilledLeader(t *testing.T) {
	seg, set, a := newShared(t)
	release := holdShared(t, a)
	child := peertest.Start(t, seg, victim, "commit")
	child.Expect("1")
	settest.AwaitAsleep(t, set, 1)
	p, id := begin(t, a)
	result := commit(t.Context(), p)
	settest.AwaitAsleep(t, set, 2)
	child.Kill()
	release()
	seg.Recover()
	settest.Expect(t, result)
	awaitEnd(t, a, 1)
	expectOldest(t, a, id+1)
}

func TestContextEndsACommitBehindAStoppedReader(t *testing.T) {
	seg, set, a := newShared(t)
	child := peertest.Start(t, seg, victim, "hold")
	child.Expect("1")
	child.Stop()
	ctx, cancel := context.WithCancel(t.Context())
	leader, _ := begin(t, a)
	follower, last := begin(t, a)
	results := []<-chan error{commit(ctx, leader), commit(ctx, follower)}
	settest.AwaitAsleep(t, set, 2)
	cancel()
	for _, result := range results {
		settest.Expect(t, result, context.Canceled)
	}
	expectRunning(t, a, 1, true)

	results = []<-chan error{commit(t.Context(), leader), commit(t.Context(), follower)}
	settest.AwaitAsleep(t, set, 2)
	child.Kill()
	seg.Recover()
	for _, result := range results {
		settest.Expect(t, result)
	}
	awaitEnd(t, a, 1)
	expectOldest(t, a, last+1)
}

func TestDamagedArrayNeverFaultsOrSpins(t *testing.T) {
	testenv.Slow(t)
	clearSize := group.Size[procarray.Ending](settest.Slots)
	for region, size := range map[string]int{
		"array":       procarray.Size(settest.Slots) - clearSize,
		"array.clear": clearSize,
		"set":         sema.SetSize(settest.Slots),
	} {
		t.Run(region, func(t *testing.T) {
			settest.Damage(t, region, size, func(set *sema.Set) (func(context.Context), error) {
				a, err := open(set)
				return func(ctx context.Context) {
					_, _ = a.InProgress(ctx, 1)
					_, _ = a.OldestXmin(ctx)
					if p, err := a.Join(ctx); err == nil {
						_ = p.Snapshot(ctx, new(procarray.Snapshot))
						id, _ := p.ID(ctx)
						waited := wait(ctx, a, id)
						_ = primitive.HoldShared(ctx, a, nil, runtime.Gosched)
						_ = p.Commit(ctx)
						p.Leave()
						<-waited
					}
				}, err
			})
		})
	}
}

func TestJoinDoesNotSpinOnASlotThatRepairCannotSee(t *testing.T) {
	seg, set, a := newShared(t)
	slot, err := set.Acquire(sema.Auto)
	settest.Check(t, err)
	p, _ := begin(t, a.With(slot))
	mem, err := seg.Region("set", sema.SetSize(settest.Slots))
	settest.Check(t, err)
	header := mem[64:128] // says how far repair looks
	defer copy(header, slices.Clone(header))
	clear(header)
	p.Leave()
	settest.Expect(t, settest.Go(func() error { _, err := a.With(slot).Join(t.Context()); return err }))
}

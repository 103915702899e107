package inspect_test

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

func TestHungBatchFunctionIsBlamedOnItsLeader(t *testing.T) {
	s := newScene(t)
	began := time.Now()
	leader := s.start("batch", "commits=5")
	follower := s.start("commits=10")
	p := s.says("commits", `15 waiters on "commits", whose leader, PID %d, has been in its batch for N s.`, leader.PID())
	equal(t, p.Waiting, []inspect.Waiting{{alive(follower), 10}, {alive(leader), 5}})
	if age := p.Holders[0].Age; age > time.Since(began) || p.Holders[0].Count != 1 {
		t.Errorf("%+v, after %v", p.Holders, time.Since(began))
	}
	leader.Stop()
	p = s.says("commits", `15 waiters on "commits", whose leader, PID %d, has been in its batch for N s and is stopped.`, leader.PID())
	equal(t, s.report().Verdicts[0][:20], p.Verdict[:20])
}

func TestLoneLeadersBatchGetsAnAge(t *testing.T) {
	s := newScene(t)
	s.says("commits", `No waiters on "commits", whose leader, PID %d, has been in its batch for N s.`, s.start("batch").PID())
}

func TestStoppedLockHolderIsBlamed(t *testing.T) {
	for how, role := range map[string]string{"lock": "writer", "rlock": "reader"} {
		t.Run(role, func(t *testing.T) {
			s := newScene(t)
			holder := s.start(how)
			holder.Stop()
			// No process has had time to notice the hold, and none now can.
			s.says("index", `No waiters on "index", whose %s, PID %d, has held it for N s and is stopped.`, role, holder.PID())
			waiter := s.start("index=4")
			p := s.says("index", `4 waiters on "index", whose %s, PID %d, has held it for N s and is stopped.`, role, holder.PID())
			equal(t, p.Waiting, []inspect.Waiting{{alive(waiter), 4}})
			holder.Continue()
			s.says("index", `4 waiters on "index", whose %s, PID %d, has held it for N s.`, role, holder.PID())
		})
	}
}

func TestHoldThatNobodyWaitsForHasAnAgeAndNoVerdict(t *testing.T) {
	s := newScene(t)
	s.start("lock")
	p := s.await("index", func(p inspect.Primitive) bool { return p.Holders[0].Age > time.Second })
	equal(t, p.Verdict, "")
}

func TestEachHoldStartsItsOwnAge(t *testing.T) {
	s := newScene(t)
	own := open(s.seg, slots)
	for name, hold := range map[string]struct {
		take    func() error
		release func()
	}{
		"write": {func() error { return own.index.Lock(ctx) }, own.index.Unlock},
		"read":  {func() error { return own.index.RLock(ctx) }, own.index.RUnlock},
	} {
		check(hold.take())
		s.await("index", func(p inspect.Primitive) bool { return p.Holders[0].Age > 100*time.Millisecond })
		again := time.Now()
		hold.release()
		check(hold.take())
		if age := inspect.Of(own.index).Holders[0].Age; age > time.Since(again)+time.Millisecond {
			t.Errorf("%s: a hold from %v ago has an age of %v", name, time.Since(again), age)
		}
		hold.release()
	}
}

func TestDrainThatNobodyEndsIsNamed(t *testing.T) {
	p := pipeline.New(pipeline.Config{})
	_, err := p.Connect(pipeline.ClientConfig{})
	check(errors.Join(err, p.Drain(t.Context())))
	report := inspect.Of(p)
	equal(t, []any{report.Draining, report.Verdict}, []any{true, "No waiters on the pipeline, which has no leader, and refuses new requests since a drain."})
}

func TestLeaderThatNeverComesIsMissed(t *testing.T) {
	s := newScene(t)
	client := s.start("requests=6")
	p := s.says("requests", `6 waiters on "requests", which has 1 client and no leader.`)
	equal(t, p.Waiting, []inspect.Waiting{{alive(client), 6}})
	leader := s.start("serve")
	p = s.says("requests", `6 waiters on "requests", whose leader, PID %d, has been in its batch for N s.`, leader.PID())
	equal(t, []any{p.Holders[0].Role, p.Holders[1].Role, p.Holders[1].Count}, []any{inspect.Leader, inspect.Batch, uint64(6)})
}

func TestLeaderThatHangsOutsideTakeIsBlamed(t *testing.T) {
	s := newScene(t)
	sleeper := s.start("serve")
	s.await("slots", waitersAre(1))
	sleeper.Kill()
	leader := s.start("lead", "requests=5")
	s.says("requests", `5 waiters on "requests", whose leader, PID %d, has taken nothing for N s.`, leader.PID())
}

func TestIdleLeaderIsBlamedOnlyIfItIsStopped(t *testing.T) {
	s := newScene(t)
	leader := s.start("serve")
	p := s.await("requests", func(p inspect.Primitive) bool { return len(p.Holders) == 1 && p.Holders[0].Age > time.Second })
	equal(t, p.Verdict, "")
	leader.Stop()
	s.says("requests", `No waiters on "requests", whose leader, PID %d, is stopped.`, leader.PID())
	s.start("requests=2")
	s.says("requests", `2 waiters on "requests", whose leader, PID %d, has taken nothing for N s and is stopped.`, leader.PID())
}

func TestBatchThatIsNeverReleasedKeepsItsAgeWhileOthersPass(t *testing.T) {
	s := newScene(t)
	own := open(s.seg, slots)
	client := must(own.requests.Connect(pipeline.ClientConfig{}))
	check(own.requests.Lead(ctx, func(l *pipeline.Leader) error {
		take := func() pipeline.Batch { check(client.Submit(ctx, 0, nil)); return must(l.Take(ctx)) }
		kept := take()
		old := s.await("requests", func(p inspect.Primitive) bool { return p.Holders[1].Age > 100*time.Millisecond }).Holders[1].Age
		second, third := take(), take()
		check(errors.Join(second.Release(nil), take().Release(nil)))
		if age := find(s.report(), "requests").Holders[1].Age; age < old {
			t.Errorf("its age went from %v to %v", old, age)
		}
		check(kept.Release(nil))
		equal(t, len(find(s.report(), "requests").Holders), 2)
		check(third.Release(nil))
		equal(t, len(find(s.report(), "requests").Holders), 1)
		return nil
	}))
}

func TestTooFewStandbysAreCounted(t *testing.T) {
	s := newScene(t)
	first := s.start("standby=a", "standby=z", "primary=3")
	p := s.says("primary", `3 waiters on "primary", which has 1 synchronous standby of the 2 that ANY 2 (a, b, c) needs.`)
	equal(t, p.Standbys, []inspect.Standby{{"a", "quorum", alive(first), 7, 5, 3}, {"z", "async", alive(first), 7, 5, 3}})
	second := s.start("standby=b")
	p = s.says("primary", `3 waiters on "primary", whose flush position has stood at 5 for N s.`)
	equal(t, p.Positions[2], inspect.Position{Level: "apply", Released: 3})
	second.Stop()
	s.says("primary", `3 waiters on "primary", which needs standby "b", whose sender, PID %d, is stopped.`, second.PID())
}

func TestStandbysHavePostgreSQLsSyncStates(t *testing.T) {
	s := openOn(must(sema.NewSet(sema.SetConfig{Slots: slots})))
	defer s.set.Close()
	check(s.primary.Configure(ctx, must(syncrep.ParseStandbyNames("FIRST 1 (a, b, c)"))))
	must(s.primary.Connect(ctx, "a"))
	for _, name := range []string{"c", "b", "z"} {
		s.stick(ctx, "standby="+name)
	}
	var states []string
	for _, standby := range inspect.Of(s.primary).Standbys {
		states = append(states, standby.Name+" "+standby.SyncState)
	}
	equal(t, states, []string{"a catchup", "c potential", "b sync", "z async"})
}

func TestExhaustedPermitsAreTracedToTheirHolders(t *testing.T) {
	s := newScene(t)
	few, most := s.start("permits=1"), s.start("permits=2")
	equal(t, find(s.report(), "memory").Verdict, "")
	s.start("memory=7")
	p := s.says("memory", `7 waiters on "memory", which has 3 of its 3 permits taken; PID %d has held 2 for N s.`, most.PID())
	equal(t, []any{p.Holders[0].Process, p.Holders[0].Count}, []any{alive(few), uint64(1)})
	few.Stop()
	s.says("memory", `7 waiters on "memory", which has 3 of its 3 permits taken; PID %d has held 1 for N s and is stopped.`, few.PID())
}

func TestOldTransactionIsTracedToItsProcess(t *testing.T) {
	s := newScene(t)
	old := s.start("transaction")
	younger := must(open(s.seg, slots).array.Join(ctx))
	must(younger.ID(ctx))
	check(errors.Join(younger.Commit(ctx), younger.Snapshot(ctx, new(procarray.Snapshot))))
	p := s.await("array", func(p inspect.Primitive) bool { return p.Oldest.Age > time.Second })
	equal(t, []any{p.Oldest.Process, p.Oldest.ID}, []any{alive(old), uint64(100)})
	old.Stop()
	s.says("array", `"array" has an old transaction: PID %d has kept transaction 100 open for N s and is stopped.`, old.PID())

	killed := time.Now()
	old.Kill() // and the snapshot that saw it running now holds the horizon back
	p = s.await("array", func(p inspect.Primitive) bool { return p.Oldest.PID == os.Getpid() })
	equal(t, []uint64{p.Oldest.ID, p.Oldest.Xmin}, []uint64{0, 100})
	if p.Oldest.Age > time.Since(killed)+time.Millisecond {
		t.Errorf("the snapshot has inherited an age of %v", p.Oldest.Age)
	}
	check(younger.Commit(ctx))
	equal(t, find(s.report(), "array").Oldest, nil)
}

func TestPositionsThatStandStillAreExplained(t *testing.T) {
	s := newScene(t)
	opener := s.start("begin")
	s.start("visible=2", "applied=1")
	s.says("visible", `2 waiters on "visible", whose mark stands at 4; PID %d has kept the next position open for N s.`, opener.PID())
	s.says("applied", `1 waiter on "applied", whose position has stood at 0 for N s.`)
}

func TestLatecomerDoesNotInheritTheAgeOfAWait(t *testing.T) {
	s := newScene(t)
	own := open(s.seg, slots)
	waiter := s.start("permits=1", "visible=1")
	own.stick(t.Context(), "permits=2")
	stopped := s.start("memory=1")
	s.await("memory", waitersAre(1))
	stopped.Stop()
	s.says("visible", `1 waiter on "visible", whose position has stood at 0 for N s.`)
	s.await("memory", func(p inspect.Primitive) bool { return p.Holders[0].Age > 1500*time.Millisecond })
	began := time.Now()
	check(own.visible.Begin(ctx, 1))
	own.memory.Release(2) // one of which goes to the stopped process
	for _, h := range slices.Concat(inspect.Of(own.visible).Holders, inspect.Of(own.memory).Holders) {
		if h.PID != waiter.PID() && h.Age > time.Since(began)+time.Millisecond {
			t.Errorf("%+v, %v after it began", h, time.Since(began))
		}
	}
}

func TestEveryPrimitiveHasItsWaitersByProcessUntilThatDies(t *testing.T) {
	s := newScene(t)
	s.start("batch", "lock", "permits=3")
	var two, three []string
	for name := range new(service).waits() {
		two, three = append(two, name+"=2"), append(three, name+"=3")
	}
	a, b := s.start(two...), s.start(three...)
	for name := range new(service).waits() {
		equal(t, s.await(name, waitersAre(5)).Waiting, []inspect.Waiting{{alive(b), 3}, {alive(a), 2}})
	}
	b.Kill()
	for name := range new(service).waits() {
		equal(t, find(s.report(), name).Waiting, []inspect.Waiting{{alive(a), 2}})
	}
}

func TestBrokenPrimitivesSayWhy(t *testing.T) {
	s := newScene(t)
	own := open(s.seg, slots)
	s.start("batch", "lock", "begin").Kill()
	s.seg.Recover()
	s.says("commits", `"commits" is broken: a leader died in the group's batch function; Repair: the config has none.`)
	s.says("index", `"index" is broken: a writer died or closed its set with the lock held; Repair: the config has none.`)
	s.says("visible", `"visible" is broken: a process died or closed its set with positions open in a watermark.`)
	own.applied.CloseWithError(errors.New("shutting down"))
	equal(t, find(s.report(), "applied").Closed, "shutting down")
}

func TestDeadHolderThatNobodyHasRepairedIsBlamedAndThenTheRepair(t *testing.T) {
	s := newScene(t)
	holder := s.start("lock")
	holder.Kill()
	s.await("index", func(p inspect.Primitive) bool {
		return p.Holders[0].Process == process(holder.PID(), inspect.Dead) && p.Verdict != ""
	})
	set, over := must(sema.OpenSet(s.seg, "slots", sema.SetConfig{Slots: slots})), make(chan struct{})
	defer close(over)
	go func() { _, _ = lock.Open(set, "index", lock.Config{Repair: func() error { <-over; return nil }}) }()
	s.says("index", `No waiters on "index", whose Repair, in PID %d, has been running for N s.`, os.Getpid())
}

func TestFullSetIsBlamedOnlyOnceACallerWaitsForASlot(t *testing.T) {
	s := newScene(t)
	set := must(sema.OpenSet(s.seg, "slots", sema.SetConfig{Slots: 1}))
	must(set.Acquire(sema.Auto))
	equal(t, find(s.report(), "slots"), inspect.Primitive{Name: "slots", Kind: "set", Capacity: 1, Taken: 1})
	go func() { _, _ = set.AcquireContext(t.Context(), sema.Auto) }()
	s.says("slots", `"slots" has no free slot: all 1 are taken, and a caller has had to wait for one.`)
}

func TestProcessOfAnotherNamespaceIsMarkedAndJudgedByItsSilence(t *testing.T) {
	s := newScene(t)
	attr := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	p, err := child.Launch(child.Role(sticker), child.Options{Args: []string{"lock"}, Files: []*os.File{s.file}, Attr: attr})
	if err != nil {
		t.Skip("needs the right to make a PID namespace:", err)
	}
	defer p.Kill()
	equal(t, <-p.Lines(), "stuck")
	s.await("index", func(p inspect.Primitive) bool { return p.Holders[0].State == inspect.Alive })
	check(p.Signal(syscall.SIGSTOP))
	s.says("index", `No waiters on "index", whose writer, PID 1 of another namespace, has held it for N s and is stopped.`)
}

// untimed clears each Silence, which depends on how soon the test got to look.
func untimed(processes []inspect.Attachment) []inspect.Attachment {
	for i := range processes {
		processes[i].Silence = 0
	}
	return processes
}

func TestProcessesHaveTheirStatesAndBackends(t *testing.T) {
	s := newScene(t)
	chosen := child.Start(t, child.Role(sticker), child.Options{Files: []*os.File{s.file}, Env: []string{"WAKEUP_BACKEND=futex"}})
	chosen.Expect("stuck")
	chosen.Stop()
	want := []inspect.Attachment{{Process: process(os.Getpid(), inspect.Alive)}, {Process: process(chosen.PID(), inspect.Stopped), Backend: "futex"}}
	equal(t, untimed(s.report().Processes), want)

	check(s.seg.Close()) // so that nobody is left to notice
	chosen.Kill()
	r := s.report()
	equal(t, untimed(r.Processes), []inspect.Attachment{{Process: process(chosen.PID(), inspect.Dead)}})
	if !r.Stale || !slices.Equal(r.Verdicts, []string{"The segment is stale: no process is attached, and this is what the last run left."}) {
		t.Errorf("stale is %t, and the verdicts are %q", r.Stale, r.Verdicts)
	}
}

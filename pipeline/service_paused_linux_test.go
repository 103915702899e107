//go:build pausepoints

package pipeline_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestLateRepairDoesNotPullRequestsFromUnderARetry(t *testing.T) {
	seg, set := settest.Segment(t)
	p := open(t, set, oneLane)
	old := connect(t, p, 0)
	submit(t, old, 0, "old")
	child := peertest.Start(t, seg, hungLeader)
	child.Expect("[old]")
	reached, resume := settest.StopAt(t, "pipeline.finish.read", 1)
	child.Kill()
	settest.Receive(t, reached) // the repairer has read that the client does not retry
	old.Close()
	c := retrying(t, p)
	l := lead(t, p)
	want := []string{"1", "2", "3", "4", "5", "6", "7", "new"}
	for _, r := range want[:7] {
		submit(t, c, 0, r)
	}
	retaking, retake := settest.StopAt(t, "pipeline.retry.voided", 1)
	var batch pipeline.Batch
	taken := settest.Go(func() (err error) { batch, err = l.Take(t.Context()); return err })
	settest.Receive(t, retaking) // the successor has read finished, which is still 0
	resume()
	until(t, "the stale finish", func() bool { return pipeline.Counters(c)["finished"].Load() == 1 })
	submit(t, c, 0, "new") // number 8, in the place of number 0
	retake()
	settest.Expect(t, taken)
	if batch.Len() != len(want) {
		t.Errorf("the batch is %q; first ID %v, last %v", requests(batch), batch.ID(0), batch.ID(batch.Len()-1))
	}
	settest.Check(t, batch.Release(echo(batch)))
	done, err := c.Reap(t.Context())
	if err != nil || done[0].Err != nil {
		t.Error(err, done[0].Err)
	}
}

func TestNothingRunsAfterADrainWhileALaneIsAdopted(t *testing.T) {
	seg, set := settest.Segment(t)
	p := open(t, set, oneLane)
	child := peertest.Start(t, seg, idleClient, "dead")
	child.Expect("submitted")
	child.Kill()
	vacant, seize := settest.StopAt(t, "pipeline.lead.vacant", 1)
	standby := standBy(t, p)
	settest.Receive(t, vacant)
	settest.Check(t, p.Drain(t.Context()))
	claimed, adopt := settest.StopAt(t, "pipeline.connect.claimed", 1)
	connected := settest.Go(func() error { _, err := p.Connect(pipeline.ClientConfig{}); return err })
	settest.Receive(t, claimed)
	seize()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if batch, err := settest.Receive(t, standby).Take(ctx); err == nil {
		t.Errorf("%q runs after Drain; draining: %v", requests(batch), figures(p).Draining)
	}
	adopt()
	settest.Expect(t, connected)
}

func TestSecondDrainRefusesRequestsThoughTheFirstWasEnded(t *testing.T) {
	_, set := settest.Segment(t)
	p := open(t, set, small)
	c := connect(t, p, 0)
	submit(t, c, 0, "a")
	ctx, cancel := context.WithCancel(t.Context())
	first := drain(ctx, t, p)
	settest.AwaitAsleep(t, set, 1)
	reached, resume := settest.StopAt(t, "pipeline.drain.begun", 1)
	second := settest.Go(func() error { return p.Drain(t.Context()) })
	settest.Receive(t, reached)
	cancel()
	settest.Expect(t, first, context.Canceled)
	l := lead(t, p)
	l.echo("a")
	resume()
	settest.Expect(t, second)
	if err := c.TrySubmit(0, []byte("b")); !errors.Is(err, pipeline.ErrDraining) {
		t.Error("after Drain returned nil, with no later Lead, a request got", err)
	}
}

func TestStandbyThatSawAVacancyLateStillGivesWayAtTheNext(t *testing.T) {
	_, set := settest.Segment(t)
	cfg := small
	low := open(t, set, cfg)
	cfg.Priority = 1
	high := open(t, set, cfg)
	reached, resume := settest.StopAt(t, "pipeline.lead.vacant", 1)
	lowLeads := standBy(t, low)
	settest.Receive(t, reached)
	first := lead(t, high)
	highLeads := standBy(t, high)
	until(t, "standbys", func() bool { return figures(low).Standbys == 2 })
	resume()
	time.Sleep(300 * time.Millisecond) // it gives way in vain, though there is a leader
	vacated := time.Now()
	first.quit()
	select {
	case <-highLeads:
	case <-lowLeads:
		if time.Since(vacated) < 200*time.Millisecond {
			t.Error("it led ahead of a preferred standby that was waiting")
		}
	}
}

package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/shm"
)

var oneLane = pipeline.Config{MaxClients: 1, MaxInFlight: 8, MaxRequest: 200, MaxReply: 200, Buffer: 256}

func inChild(seg *shm.Segment, act func(*pipeline.Pipeline) error) error {
	set, err := settest.Open(seg)
	if err != nil {
		return err
	}
	p, err := opener(oneLane)(set)
	if err != nil {
		return err
	}
	return act(p)
}

// hungLeader prints its first batch, and never releases it.
var hungLeader = peertest.Register("hung leader", func(seg *shm.Segment, _ []string) error {
	return inChild(seg, func(p *pipeline.Pipeline) error {
		return p.Serve(context.Background(), func(batch pipeline.Batch) error {
			fmt.Println(requests(batch))
			time.Sleep(time.Hour)
			return nil
		})
	})
})

// idleClient submits its arguments, and never reaps.
var idleClient = peertest.Register("idle client", func(seg *shm.Segment, args []string) error {
	return inChild(seg, func(p *pipeline.Pipeline) error {
		client, err := p.Connect(pipeline.ClientConfig{})
		for i := 0; err == nil && i < len(args); i++ {
			err = client.TrySubmit(0, []byte(args[i]))
		}
		if err == nil {
			fmt.Println("submitted")
			time.Sleep(time.Hour)
		}
		return err
	})
})

func TestKilledLeaderLosesOnlyWhatItHadTaken(t *testing.T) {
	for _, withStandby := range []bool{true, false} {
		seg, set := settest.Segment(t)
		p := open(t, set, oneLane)
		client := connect(t, p, 0)
		taken := call(t.Context(), client, "taken", "")
		child := peertest.Start(t, seg, hungLeader)
		child.Expect("[taken]")
		waiting := enter(t.Context(), t, p, client, "waiting")
		var standby <-chan *leader
		if withStandby {
			standby = standBy(t, p)
			settest.AwaitAsleep(t, set, 2)
		}
		child.Kill() // the segment finds out by itself
		settest.Expect(t, taken, pipeline.ErrOutcomeUnknown, pipeline.ErrLeaderGone)
		if !withStandby {
			if figures(p).HasLeader {
				t.Error("the dead still leads")
			}
			standby = standBy(t, p)
		}
		settest.Receive(t, standby).echo("waiting")
		settest.Expect(t, waiting)
	}
}

func TestContextAndTimeoutEndWaitsBehindAStoppedLeader(t *testing.T) {
	seg, set := settest.Segment(t)
	p := open(t, set, oneLane)
	client := connect(t, p, 0)
	ctx, cancel := context.WithCancel(t.Context())
	taken := call(ctx, client, "taken", "")
	child := peertest.Start(t, seg, hungLeader)
	child.Expect("[taken]")
	child.Stop()
	standby := settest.Go(func() error { return p.Serve(ctx, echo) })
	settest.AwaitAsleep(t, set, 2)
	cancel()
	settest.Expect(t, taken, pipeline.ErrOutcomeUnknown, context.Canceled)
	settest.Expect(t, standby, context.Canceled)
	settest.Check(t, client.Close())
	settest.Expect(t, call(t.Context(), connect(t, p, time.Millisecond), "later", ""), pipeline.ErrTimeout)
}

func TestKilledClientsSuccessorGetsItsLaneButNotItsReplies(t *testing.T) {
	seg, set := settest.Segment(t)
	p := open(t, set, oneLane)
	l, dead, next := lead(t, p), strings.Repeat("d", 100), strings.Repeat("n", 200)
	child := peertest.Start(t, seg, idleClient, dead, dead)
	child.Expect("submitted")
	held := l.take(dead, dead)
	child.Kill()
	result := enter(t.Context(), t, p, connect(t, p, 0), next)
	if got := requests(held); got[0] != dead || got[1] != dead {
		t.Errorf("the leader now reads %q", got)
	}
	settest.Check(t, held.Release(echo(held)))
	l.echo(next)
	settest.Expect(t, result)
}

func TestKilledClientsWaitingRequestsNeverRun(t *testing.T) {
	seg, set := settest.Segment(t)
	p := open(t, set, oneLane)
	child := peertest.Start(t, seg, idleClient, "dead")
	child.Expect("submitted")
	child.Kill()
	l := lead(t, p)
	taken := settest.Go(func() error { _, err := l.Take(t.Context()); return err })
	settest.AwaitAsleep(t, set, 1)
	l.leave <- nil
	settest.Expect(t, taken, pipeline.ErrClosed)
}

func TestKilledClientDoesNotKeepALeaderFromLeaving(t *testing.T) {
	seg, set := settest.Segment(t)
	l := lead(t, open(t, set, oneLane))
	child := peertest.Start(t, seg, idleClient, "a", "b")
	child.Expect("submitted")
	batch := l.take("a", "b")
	for i := range batch.Len() {
		settest.Check(t, batch.Reply(i, make([]byte, oneLane.MaxReply)))
	}
	settest.Check(t, batch.Release(nil))
	l.leave <- nil
	settest.AwaitAsleep(t, set, 1)
	child.Kill()
	settest.Expect(t, l.result)
}

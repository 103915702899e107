//go:build pausepoints

package pipeline_test

// A process that is stopped must hold up nobody who was not waiting for it.

import (
	"context"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/shm"
)

// stopWaker stops the first goroutine that is about to wake a slot from within a function, until the test ends.
func stopWaker(t *testing.T, within string) (reached <-chan struct{}) {
	var taken atomic.Bool
	stopped, resume := make(chan struct{}), make(chan struct{})
	t.Cleanup(hook.OnPoint(func(at string) {
		if at == "slot.wake.entered" && strings.Contains(string(debug.Stack()), within) && !taken.Swap(true) {
			close(stopped)
			<-resume
		}
	}))
	t.Cleanup(func() { close(resume) })
	return stopped
}

func TestStandbyLeadsThoughAPreferredOneIsStoppedAsItLeaves(t *testing.T) {
	seg, set := settest.Segment(t)
	cfg := oneLane
	low := open(t, set, cfg)
	cfg.Priority = 1
	high := open(t, settest.Attach(t, seg), cfg)
	leader, leads := lead(t, low), standBy(t, low)
	ctx, cancel := context.WithCancel(t.Context())
	settest.Go(func() error { return high.Serve(ctx, echo) })
	settest.AwaitAsleep(t, set, 2)
	reached := stopWaker(t, "delist")
	cancel()
	settest.Receive(t, reached)
	leader.quit()
	settest.Receive(t, leads)
}

func TestStandbyLeadsThoughTheRepairerIsStoppedShortOfItsWake(t *testing.T) {
	seg, set := settest.Segment(t)
	p := open(t, set, oneLane)
	open(t, settest.Attach(t, seg), oneLane)
	submit(t, connect(t, p, 0), 0, "a")
	child := peertest.Start(t, seg, hungLeader)
	child.Expect("[a]")
	leads := standBy(t, p)
	settest.AwaitAsleep(t, set, 1)
	reached := stopWaker(t, "wakeStandbys")
	child.Kill()
	settest.Receive(t, reached)
	settest.Receive(t, leads)
}

func TestDrainEndsThoughAnIdleClientIsStoppedAsItCloses(t *testing.T) {
	seg, set := settest.Segment(t)
	p := open(t, set, small)
	c, idle, l := connect(t, p, 0), connect(t, open(t, settest.Attach(t, seg), small), 0), lead(t, p)
	submit(t, c, 0, "a")
	drained := drain(t.Context(), t, p)
	settest.AwaitAsleep(t, set, 1)
	reached := stopWaker(t, "wakeDrainers")
	settest.Go(idle.Close)
	settest.Receive(t, reached)
	l.echo("a")
	reap(t, c, 1)
	settest.Expect(t, drained)
}

func TestSecondDrainRefusesTheBlockedThoughTheFirstIsStopped(t *testing.T) {
	seg, set := settest.Segment(t)
	cfg := pipeline.Config{MaxClients: 1, MaxInFlight: 1, MaxRequest: 200, MaxReply: 200}
	p, q := open(t, set, cfg), open(t, settest.Attach(t, seg), cfg)
	c := connect(t, p, 0)
	ctx, cancel := context.WithCancel(t.Context())
	withdrawn := enter(ctx, t, p, c, "withdrawn")
	cancel()
	settest.Expect(t, withdrawn, context.Canceled)
	blocked := enter(t.Context(), t, p, c, "blocked")
	settest.AwaitAsleep(t, set, 1)
	reached, resume := settest.StopAt(t, "pipeline.drain.swapped", 1)
	first := settest.Go(func() error { return q.Drain(t.Context()) })
	settest.Receive(t, reached)
	settest.Check(t, p.Drain(t.Context()))
	settest.Expect(t, blocked, pipeline.ErrDraining)
	resume()
	settest.Expect(t, first)
}

var hungDrainer = peertest.Register("hung drainer", func(seg *shm.Segment, _ []string) error {
	return inChild(seg, func(p *pipeline.Pipeline) error { return p.Drain(context.Background()) })
})

func TestLeadEndsTheDrainOfAProcessWhoseDeathNobodyHasNoticed(t *testing.T) {
	seg, set := settest.Segment(t)
	p := open(t, set, oneLane)
	submit(t, connect(t, p, 0), 0, "a")
	child := peertest.Start(t, seg, hungDrainer)
	until(t, "the drain", func() bool { return figures(p).Draining })
	_, resume := settest.StopAt(t, "watch.recover.looking", 1)
	defer resume()
	child.Kill()
	if lead(t, p); figures(p).Draining {
		t.Error("it is still draining")
	}
}

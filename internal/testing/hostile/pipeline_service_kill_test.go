//go:build linux && pausepoints

package hostile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestKillAPipelinesOnlyService(t *testing.T) { suffer(t, serviceDeaths) }

func (s side) connectRetrying(requests ...string) *pipeline.Client {
	c := must(s.Connect(pipeline.ClientConfig{Retry: true}))
	for _, request := range requests {
		must(0, c.TrySubmit(tagOf(request), []byte(request)))
	}
	return c
}

func (s side) preferred() *pipeline.Pipeline {
	cfg := smallPipeline(1, 2)
	cfg.Priority = 1
	return must(pipeline.Open(s.set, "pipeline", cfg))
}

func init() { maps.Copy(parts, serviceParts) }

var serviceParts = map[string]func(s side, arm func()){
	"answer the second early": leading(func(l *pipeline.Leader, arm func()) error {
		batch := must(l.Take(forever))
		must(0, batch.Reply(1, []byte(replyTo("a2"))))
		arm()
		return batch.ReleaseAnswered()
	}),
	"take nothing": leading(func(*pipeline.Leader, func()) error { die(); return nil }),
	"drain": func(s side, arm func()) {
		cue()
		arm()
		must(0, s.Drain(forever))
	},
	"call pinned": func(s side, arm func()) {
		c := s.connectRetrying()
		cue()
		arm()
		must(c.Pin().Call(forever, []byte("a1"), nil))
	},
	"be preferred": func(s side, arm func()) {
		arm()
		fmt.Println("ready")
		must(0, s.preferred().Lead(forever, func(*pipeline.Leader) error { return nil }))
	},
}

// retried has two requests in the victim's hands, and expects its successor to be given just these.
func retried(want ...string) func(survivor) {
	return func(s survivor) {
		c := s.connectRetrying("a1", "a2")
		s.play()
		s.kill()
		s.succeed(c, want...)
	}
}

// succeed leads once for each request, since one successor's answers must not make a void receipt good for the next.
func (s survivor) succeed(c *pipeline.Client, want ...string) {
	cfg := smallPipeline(1, 2)
	cfg.MaxBatch = 1
	p := must(pipeline.Open(s.set, "pipeline", cfg))
	var got []string
	leadOnce := func() error {
		return p.Lead(s.t.Context(), func(l *pipeline.Leader) error {
			batch := must(l.Take(s.t.Context()))
			got = append(got, string(batch.Request(0)))
			return batch.Release(answer(batch))
		})
	}
	led := settest.Go(func() (err error) {
		for i := 0; err == nil && i <= len(want); i++ {
			err = leadOnce()
		}
		return err
	})
	s.reap(c, nil, nil)
	settest.Expect(s.t, s.call(c, "a3"))
	if settest.Expect(s.t, led); !slices.Equal(got, append(want, "a3")) {
		s.t.Errorf("the successors took %q, want %q and then a3", got, want)
	}
}

// pinned has one pinned call asleep, and no other leader.
func pinned(onSlot bool, want error) func(survivor) {
	return func(s survivor) {
		c := s.connectRetrying()
		if s.play(); onSlot {
			c = s.onSlot(c)
		}
		called := s.call(c.Pin(), "a1")
		s.asleep(1)
		s.kill()
		if err := settest.Receive(s.t, called); !errors.Is(err, pipeline.ErrLeaderGone) || !errors.Is(err, want) {
			s.t.Errorf("the call ended with %v, want %v", err, want)
		}
	}
}

var serviceDeaths = []death{
	{"it has not answered", "release", "take.taken release.claimed release.written", retried("a1", "a2")},
	{"it has placed a reply", "serve", "reply.placed release.written", retried("a1", "a2")},
	{"it has answered", "release", "release.answered release.finished", retried()},
	{"it resigns", "resign", "finish.next finish.read term.ended resign.finished resign.vacated", retried("a1", "a2")},
	{"it has not answered early", "answer the second early", "release.written", retried("a1", "a2")},
	{"it has answered early", "answer the second early", "release.answered release.finished", retried("a1")},
	{"it leaves a reply overdue", "release", "handover.marked resign.vacated", func(s survivor) {
		c := s.connectRetrying("A1", "A2")
		s.play()
		s.kill()
		s.succeed(c, "A2")
	}},
	{"it is retrying", "lead", "retry.begun term.numbered retry.voided release.written", func(s survivor) {
		c := s.connectRetrying("a1", "a2")
		first := peertest.Start(s.t, s.seg, player, "release", "release.written", "1")
		first.Expect("ready")
		first.Send("").Exits(-1)
		s.play()
		s.kill()
		s.succeed(c, "a1", "a2")
	}},

	{"a watcher's pinned request waits", "take nothing", "its-end", pinned(false, pipeline.ErrNeverRan)},
	{"a slot's pinned request waits", "take nothing", "its-end", pinned(true, pipeline.ErrNeverRan)},
	{"it is taking a pinned request", "release", "take.read pin.marked", pinned(true, pipeline.ErrNeverRan)},
	{"a pinned request is taken", "resign", "term.ended " + everyWake, pinned(true, pipeline.ErrOutcomeUnknown)},
	{"it pins a request", "call pinned", "pin.checked submit.checked submit.published", successor},
	{"it connects", "call", "connect.withdrawn", successor},

	{"it ends the last request of a drain", "release", "release.finished " + everyWake, func(s survivor) {
		s.connect("a1")
		s.play()
		drained := settest.Go(func() error { return s.Drain(s.t.Context()) })
		s.asleep(1)
		s.kill()
		settest.Expect(s.t, drained)
	}},
	{"its requests are the last of a drain", "close", "withdraw.begun withdraw.noted close.withdrawn", func(s survivor) {
		s.play()
		drained := settest.Go(func() error { return s.Drain(s.t.Context()) })
		s.asleep(1)
		s.kill()
		settest.Expect(s.t, drained)
	}},
	{"it drains", "drain", "drain.begun drain.swapped drain.marked drain.fenced", func(s survivor) {
		c := s.connect("a1")
		s.play()
		s.kill()
		s.seg.Recover()
		s.serve()
		s.reap(c, nil)
		settest.Expect(s.t, s.call(c, "a2"))
	}},

	{"it is the preferred standby", "be preferred", "lead.vacant standby.delisted", func(s survivor) {
		settest.Check(s.t, s.Lead(s.t.Context(), func(*pipeline.Leader) error {
			s.play()
			s.awaitStandbys(1)
			s.serve()
			s.awaitStandbys(2)
			return nil
		}))
		s.kill()
		settest.Expect(s.t, s.call(s.connect(), "a1"))
	}},
	{"it defers to a standby that is stopped", "lead", "standby.deferring", func(s survivor) {
		var stopped *peertest.Child
		settest.Check(s.t, s.Lead(s.t.Context(), func(*pipeline.Leader) error {
			stopped = peertest.Start(s.t, s.seg, player, "be preferred", "", "0")
			s.awaitStandbys(1)
			stopped.Stop()
			return nil
		}))
		defer stopped.Kill()
		s.play()
		s.kill()
		s.serve()
		settest.Expect(s.t, s.call(s.connect(), "a1"))
	}},
}

func (s survivor) awaitStandbys(n int) {
	settest.AwaitAsleep(s.t, s.set, n)
	if got := observe.Read(s.Pipeline).Pipeline.Standbys; got != n {
		s.t.Fatalf("%d standbys are counted, want %d", got, n)
	}
}

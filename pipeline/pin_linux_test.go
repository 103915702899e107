package pipeline_test

import (
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestPinnedRequestsEndWithTheirLeaderThoughNoneFollows(t *testing.T) {
	cfg := small
	cfg.MaxInFlight = 3
	eachWay(t, cfg, func(t *testing.T, w world, client view) {
		c, l := retrying(t, w.At(1)), lead(t, w.At(0))
		start := func(c *pipeline.Client, request string) <-chan error {
			return enter(t.Context(), t, w.At(1), client(c), request)
		}
		pinned := c.Pin()
		taken := start(pinned, "taken")
		l.take("taken")
		waiting, plain, blocked := start(pinned, "waiting"), start(c, "plain"), start(pinned, "blocked")
		l.quit()
		if err := settest.Receive(t, taken); !unknown(err, pipeline.ErrLeaderGone) {
			t.Error(err)
		}
		for _, result := range []<-chan error{waiting, blocked} {
			if err := settest.Receive(t, result); !neverRan(err, pipeline.ErrLeaderGone) {
				t.Error(err)
			}
		}
		l = lead(t, w.At(2))
		wantRefused(t, pinned, pipeline.ErrLeaderGone)
		l.echo("plain")
		settest.Expect(t, plain)
		again := start(pinned.Pin(), "again")
		l.echo("again")
		settest.Expect(t, again)
	})
}

// Nobody collects meanwhile, so it is the successor that must pass them over.
func TestSuccessorSeesNoPinnedRequestAndSaysWhichNeverRan(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		c, l := retrying(t, w.At(1)), lead(t, w.At(0))
		submit(t, c.Pin(), 0, "taken")
		l.take("taken")
		submit(t, c.Pin(), 1, "waiting")
		submit(t, c, 2, "plain")
		l.quit()
		lead(t, w.At(0)).echo("plain")
		for _, done := range reap(t, c, 3) {
			if want := []bool{unknown(done.Err, pipeline.ErrLeaderGone), neverRan(done.Err, pipeline.ErrLeaderGone), done.Err == nil}; !want[done.Tag] {
				t.Errorf("request %d ended with %v", done.Tag, done.Err)
			}
		}
	})
}

func TestPinnedRequestGetsTheReplyThatItsLeaderLeavesOverdue(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		c, l := connect(t, w.At(1), 0), lead(t, w.At(0))
		for range 3 {
			submit(t, c.Pin(), 0, "")
		}
		batch := l.take("", "", "")
		for i := range 3 {
			settest.Check(t, batch.Reply(i, make([]byte, 200)))
		}
		settest.Check(t, batch.Release(nil))
		l.leave <- nil
		until(t, "the leader to leave", func() bool { return !c.HasLeader() })
		for _, done := range reap(t, c, 3) {
			settest.Check(t, done.Err)
		}
	})
}

func TestCallerCanFailFastWithNoLeader(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		c := connect(t, w.At(1), 0)
		for range 2 {
			if c.HasLeader() {
				t.Fatal("it has a leader")
			}
			pinned := c.Pin()
			wantRefused(t, pinned, pipeline.ErrLeaderGone)
			l := lead(t, w.At(0))
			if wantRefused(t, pinned, pipeline.ErrLeaderGone); !c.HasLeader() {
				t.Fatal("it has no leader")
			}
			l.quit()
		}
	})
}

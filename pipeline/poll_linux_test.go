package pipeline_test

import (
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestBothSidesPollOnceAndThenSleepUnlessThatIsTurnedOff(t *testing.T) {
	for name, c := range map[string]struct {
		env  string
		off  bool
		want uint64
	}{"by default": {want: 2}, "by the config": {env: "on", off: true}, "by the environment": {env: "off"}} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("WAKEUP_BUSY_POLL", c.env)
			seg := peertest.Segment(t, sema.SetSize(4)+pipeline.Size(4, small))
			set, err := sema.OpenSet(seg, "polled", sema.SetConfig{Slots: 4, NoBusyPoll: c.off})
			settest.Check(t, err)
			p := open(t, set, small)
			called := call(t.Context(), connect(t, p, 0), "a", "a")
			settest.AwaitAsleep(t, set, 1)
			unanswered := observe.Read(set).Waits
			serve(t, p, echo)
			settest.Expect(t, called)
			settest.AwaitAsleep(t, set, 1)
			if idle := observe.Read(set).Waits; unanswered.PollMisses != c.want/2 || idle.PollMisses < c.want || c.want == 0 && idle.PollMisses+idle.PollHits != 0 {
				t.Errorf("the client missed %d times; with the leader, %d, and they hit %d", unanswered.PollMisses, idle.PollMisses, idle.PollHits)
			}
		})
	}
}

func TestUnknownPollSettingIsRefusedByName(t *testing.T) {
	seg, _ := settest.Segment(t)
	t.Setenv("WAKEUP_BUSY_POLL", "never")
	if _, err := sema.OpenSet(seg, "polled", sema.SetConfig{Slots: 4}); err == nil || !strings.Contains(err.Error(), `WAKEUP_BUSY_POLL="never"`) {
		t.Errorf("OpenSet returned %v", err)
	}
}

//go:build linux && pausepoints

package hostile

// Under load, other traffic covers for the wakes of the dead, and some points are seldom
// reached. Here one victim plays a part and dies in it, and the survivors are asleep.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// A side is one process's view of a pipeline that has one lane, with room for two requests.
type side struct {
	*pipeline.Pipeline
	seg *shm.Segment
	set *sema.Set
}

func openSide(seg *shm.Segment, set *sema.Set) side {
	return side{must(pipeline.Open(set, "pipeline", smallPipeline(1, 2))), seg, set}
}

func (s side) connect(requests ...string) *pipeline.Client {
	c := must(s.Connect(pipeline.ClientConfig{}))
	for _, request := range requests {
		must(0, c.TrySubmit(tagOf(request), []byte(request)))
	}
	return c
}

func answer(batch pipeline.Batch) error {
	for i := range batch.Len() {
		must(0, batch.Reply(i, []byte(replyTo(string(batch.Request(i))))))
	}
	return nil
}

func answerOnce(l *pipeline.Leader) error {
	batch := must(l.Take(forever))
	return batch.Release(answer(batch))
}

// cue returns once the survivors are in place.
func cue() {
	fmt.Println("ready")
	must(fmt.Scanln())
}

// leading is the part of a leader that is cued before it takes anything.
func leading(lead func(l *pipeline.Leader, arm func()) error) func(side, func()) {
	return func(s side, arm func()) {
		must(0, s.Lead(forever, func(l *pipeline.Leader) error { cue(); return lead(l, arm) }))
	}
}

// overdue is the part of a client that is cued once it has room for only one of its replies.
func overdue(then func(*pipeline.Client)) func(side, func()) {
	return func(s side, arm func()) {
		c := s.connect("A1", "A2")
		cue()
		arm()
		then(c)
	}
}

// parts are what a victim can do. It dies at its point, once it has called arm.
var parts = map[string]func(s side, arm func()){
	"lead": func(s side, arm func()) {
		cue()
		arm()
		must(0, s.Lead(forever, answerOnce))
	},
	"release": leading(func(l *pipeline.Leader, arm func()) error { arm(); return answerOnce(l) }),
	"resign": leading(func(l *pipeline.Leader, arm func()) error {
		must(l.Take(forever))
		arm()
		return nil
	}),
	"take again": leading(func(l *pipeline.Leader, arm func()) error {
		arm()
		return errors.Join(answerOnce(l), answerOnce(l))
	}),
	"serve": func(s side, arm func()) {
		cue()
		arm()
		must(0, s.Serve(forever, answer))
	},
	"linger": func(s side, _ func()) {
		must(0, s.Lead(forever, answerOnce))
	},
	"linger after two": func(s side, _ func()) {
		must(0, s.Lead(forever, func(l *pipeline.Leader) error { return errors.Join(answerOnce(l), answerOnce(l)) }))
	},
	"hold": func(s side, _ func()) {
		must(0, s.Lead(forever, func(l *pipeline.Leader) error { must(l.Take(forever)); cue(); return nil }))
	},
	"repair": func(s side, arm func()) {
		arm()
		cue()
		s.seg.Recover()
	},
	"call": func(s side, arm func()) {
		cue()
		arm()
		must(s.connect().Call(forever, []byte("a1"), nil))
	},
	"fill": func(s side, arm func()) {
		// The first wake is swallowed, so the leader sleeps on beside a full lane.
		c := s.connect()
		cue()
		holdUp("pipeline.idle.seen", func() { _ = c.TrySubmit(0, []byte("a1")) })
		arm()
		must(0, c.TrySubmit(0, []byte("a2")))
	},
	"fill at once": func(s side, arm func()) {
		c := s.connect()
		cue()
		arm()
		must(c.TrySubmitAll([]pipeline.Request{{Data: []byte("a1")}, {Data: []byte("a2")}}))
	},
	"reap": overdue(func(c *pipeline.Client) { must(c.Reap(forever)) }),
	"borrow": func(s side, arm func()) {
		c := s.connect("a1")
		cue()
		arm()
		must(0, c.ReapFunc(forever, func([]pipeline.Completion) {}))
	},
	"close": overdue(func(c *pipeline.Client) { c.Close() }),

	// These close their client while another goroutine still owes the leader a wake. That
	// leaves them no slot, and so their death no repair.
	"close under a submitter": func(s side, _ func()) {
		c := s.connect()
		cue()
		for _, request := range []string{"a1", "a2"} {
			holdUp("pipeline.idle.seen", func() { _ = c.TrySubmit(0, []byte(request)) })
		}
		c.Close()
		die()
	},
	"close under a reaper": overdue(func(c *pipeline.Client) {
		holdUp("pipeline.room.freed", func() { _, _ = c.Reap(forever) })
		c.Close()
		die()
	}),
}

// holdUp runs f in a goroutine, and returns once that has stopped at point for good.
func holdUp(point string, f func()) {
	reached := make(chan struct{})
	defer hook.OnPoint(func(at string) {
		if at == point {
			close(reached)
			select {}
		}
	})()
	go f()
	<-reached
}

var player = peertest.Register("player", func(seg *shm.Segment, args []string) error {
	var left atomic.Int32
	left.Store(int32(must(strconv.Atoi(args[2]))))
	parts[args[0]](openSide(seg, must(settest.Open(seg))), func() {
		hook.OnPoint(func(at string) {
			if strings.TrimPrefix(at, "pipeline.") == args[1] && left.Add(-1) == 0 {
				die()
			}
		})
	})
	left.Store(-1)
	return nil
})

// A survivor is the test's side of one death.
type survivor struct {
	side
	t      *testing.T
	sleeps <-chan error // a nil for each sleeper that has made its last check
	play   func()       // starts the victim, and returns once it is ready
	kill   func()       // cues it, and returns once it has ended
}

// asleep returns once one more sleeper, which makes n, needs a wake. One that had yet to
// make its last check could see the victim's work, and spare the victim its wake.
func (s survivor) asleep(n int) {
	settest.Expect(s.t, s.sleeps)
	settest.AwaitAsleep(s.t, s.set, n)
}

func (s survivor) call(c *pipeline.Client, request string) <-chan error {
	return settest.Go(func() error {
		reply, err := c.Call(s.t.Context(), []byte(request), nil)
		if err == nil && string(reply) != replyTo(request) {
			return fmt.Errorf("the reply to %s is %q", request, reply)
		}
		return err
	})
}

// reap expects requests to end with these errors.
func (s survivor) reap(c *pipeline.Client, want ...error) {
	ctx, cancel := context.WithTimeout(forever, peertest.Patience)
	defer cancel()
	for len(want) != 0 {
		for _, done := range must(c.Reap(ctx)) {
			if !errors.Is(done.Err, want[0]) {
				s.t.Errorf("%s ended with %v, want %v", requestOf(done.Tag), done.Err, want[0])
			}
			want = want[1:]
		}
	}
}

// serve sleeps as a goroutine, which no signal can wake.
func (s survivor) serve() {
	p := s.With(must(s.set.Acquire(sema.Goroutine)))
	settest.Go(func() error { return p.Serve(s.t.Context(), answer) })
}

func (s survivor) onSlot(c *pipeline.Client) *pipeline.Client {
	return c.With(must(s.set.Acquire(sema.Thread)))
}

// A death is a part, the points at which it is cut short, and what must come of that. At
// everyWake it is cut short at each wake in turn, until it gets to its end.
type death struct {
	name, part, points string
	survive            func(survivor)
}

const (
	everyWake = "slot.wake.entered"
	finishing = "finish.next finish.read finish.raised"
	resigning = finishing + " resign.finished resign.vacated " + everyWake
)

// caller has one call asleep, and no other leader.
func caller(onSlot bool, want ...error) func(survivor) {
	return func(s survivor) {
		c := s.connect()
		if s.play(); onSlot {
			c = s.onSlot(c)
		}
		called := s.call(c, "a1")
		s.asleep(1)
		s.kill()
		settest.Expect(s.t, called, want...)
	}
}

// standby must take over, and is the only one asleep.
func standby(s survivor) {
	s.connect("a1")
	s.play()
	led := settest.Go(func() error { return s.Lead(s.t.Context(), func(*pipeline.Leader) error { return nil }) })
	s.asleep(1)
	s.kill()
	settest.Expect(s.t, led)
}

// successor has a leader asleep, and then takes the victim's lane.
func successor(s survivor) {
	s.play()
	s.serve()
	s.asleep(1)
	s.kill()
	settest.Expect(s.t, s.call(s.connect(), "b1"))
}

// leaver is a leader that cannot leave until the victim's replies are delivered or dropped.
func leaver(s survivor) {
	s.play()
	led := settest.Go(func() error { return s.Lead(s.t.Context(), answerOnce) })
	s.asleep(1)
	s.kill()
	settest.Expect(s.t, led)
	s.serve()
	settest.Expect(s.t, s.call(s.connect(), "B1"))
}

var leaderDeaths = []death{
	{"a request is waiting", "lead", "standby.marked lead.vacant lead.seized list.dropped marks.drain.top take.next take.read " + finishing, func(s survivor) {
		called := s.call(s.connect(), "a1")
		s.asleep(1)
		s.play()
		s.kill()
		s.serve()
		settest.Expect(s.t, called)
	}},
	{"it sleeps", "release", "waitq.poll.begun idle.begun", func(s survivor) {
		s.play()
		s.kill()
		s.serve()
		s.asleep(1)
		settest.Expect(s.t, s.call(s.connect(), "a1"))
	}},
	{"it has placed a reply", "serve", "reply.placed release.claimed release.written", func(s survivor) {
		c := s.connect("A1")
		s.play()
		s.kill()
		s.reap(c, pipeline.ErrLeaderGone)
		s.serve()
		settest.Expect(s.t, s.call(c, "B1"))
	}},
	{"a watcher has no reply", "release", "take.taken release.written", caller(false, pipeline.ErrLeaderGone)},
	{"a slot has no reply", "release", "take.taken release.written", caller(true, pipeline.ErrLeaderGone)},
	{"a watcher has its reply", "release", "release.answered release.finished " + everyWake, caller(false)},
	{"a slot has its reply", "release", "release.answered release.finished " + everyWake, caller(true)},
	// Then the repair finds no trace of the sleeper, and the collector has left its wake to the leader.
	{"a slot's reply is collected in mid-repair", "release", "release.answered", func(s survivor) {
		c := s.connect()
		s.play()
		called := s.call(s.onSlot(c), "a1")
		s.asleep(1)
		ended, cancel := context.WithCancel(forever)
		cancel()
		defer hook.OnPoint(func(at string) {
			if at == "pipeline.finish.raised" {
				_, _ = c.Reap(ended)
			}
		})()
		s.kill()
		settest.Expect(s.t, called)
	}},
	{"it resigns under a watcher", "resign", resigning, caller(false, pipeline.ErrLeaderGone)},
	{"it resigns under a slot", "resign", resigning, caller(true, pipeline.ErrLeaderGone)},
	{"it resigns under a standby", "resign", resigning, standby},
	{"a reply is overdue", "take again", "room.short room.wanted sender.leaving", func(s survivor) {
		c := s.connect("A1", "A2")
		s.play()
		s.kill()
		s.reap(c, nil, pipeline.ErrLeaderGone)
		s.serve()
		settest.Expect(s.t, s.call(c, "A3"))
	}},
	{"it leaves a reply overdue", "release", "handover.marked resign.finished resign.vacated", func(s survivor) {
		c := s.connect("A1", "A2")
		s.play()
		s.serve()
		s.asleep(1)
		s.kill()
		s.reap(c, nil, pipeline.ErrLeaderGone)
		settest.Expect(s.t, s.call(c, "A3"))
	}},
	{"it has delivered the last, and its successor sleeps", "release", "handover.returned", func(s survivor) {
		c := s.connect("A1", "A2")
		s.play()
		s.serve()
		s.asleep(1)
		called := settest.Go(func() error {
			settest.AwaitAsleep(s.t, s.set, 2) // once it has resigned
			s.reap(c, nil, nil)
			return <-s.call(c, "A3")
		})
		s.kill()
		settest.Expect(s.t, called)
	}},
}

var clientDeaths = []death{
	{"it calls", "call", "connect.found connect.claimed submit.written submit.published collect.counted", successor},
	{"it fills its lane", "fill", "submit.published idle.seen " + everyWake + " idle.woken", successor},
	{"it fills its lane in one step", "fill at once", "submit.published submit.unlocked marks.add.leaf", successor},
	{"its lane is adopted first", "call", "submit.published", func(s survivor) {
		s.play()
		s.kill()
		called := s.call(s.connect(), "b1")
		settest.Check(s.t, s.Lead(s.t.Context(), func(l *pipeline.Leader) error {
			batch := must(l.Take(s.t.Context()))
			if request := string(batch.Request(0)); request != "b1" {
				return fmt.Errorf("the leader took %s", request)
			}
			return batch.Release(answer(batch))
		}))
		settest.Expect(s.t, called)
	}},
	{"it makes room", "reap", "collect.finished collect.completed collect.counted room.freed " + everyWake, leaver},
	{"it borrows", "borrow", "loan.begun collect.counted loan.ended", successor},
	{"it closes", "close", "withdraw.begun withdraw.noted close.withdrawn room.freed", leaver},
	{"it has closed under a submitter", "close under a submitter", "its-end", successor},
	{"it has closed under a reaper", "close under a reaper", "its-end", leaver},
}

var repairerDeaths = []death{
	{"a former leader had a reply overdue", "repair", "handover.abandoned finish.raised", func(s survivor) {
		c := s.connect("A1", "A2")
		former := peertest.Start(s.t, s.seg, player, "linger", "", "0")
		settest.AwaitAsleep(s.t, s.set, 1)
		former.Stop()
		s.play()
		killed := make(chan struct{})
		proceed := sync.OnceFunc(func() { close(killed) })
		defer proceed()
		defer hook.OnPoint(func(at string) { // leave the first repair to the victim
			if at == "repair.usage.counted" || at == "pipeline.handover.abandoned" {
				<-killed
			}
		})()
		former.Kill()
		s.kill()
		proceed()
		s.reap(c, nil, pipeline.ErrLeaderGone)
		s.serve()
		settest.Expect(s.t, s.call(c, "A3"))
	}},
	{"a slot and a standby are asleep", "repair", finishing + " " + everyWake, func(s survivor) {
		called := s.call(s.onSlot(s.connect()), "a1")
		s.asleep(1)
		leader := peertest.Start(s.t, s.seg, player, "hold", "", "0")
		leader.Expect("ready")
		led := settest.Go(func() error { return s.Lead(s.t.Context(), func(*pipeline.Leader) error { return nil }) })
		s.asleep(2)
		s.play()
		// Leave the first repair to the victim.
		killed := make(chan struct{})
		proceed := sync.OnceFunc(func() { close(killed) })
		defer proceed()
		defer hook.OnPoint(func(at string) {
			if at == "repair.usage.counted" || at == "pipeline.finish.next" || at == "pipeline.lead.vacant" {
				<-killed
			}
		})()
		leader.Kill()
		s.kill()
		proceed()
		settest.Expect(s.t, called, pipeline.ErrLeaderGone)
		settest.Expect(s.t, led)
	}},
}

func TestKillAPipelinesOnlyLeader(t *testing.T) { suffer(t, leaderDeaths) }
func TestKillAPipelinesOnlyClient(t *testing.T) { suffer(t, clientDeaths) }
func TestKillAPipelinesRepairer(t *testing.T)   { suffer(t, repairerDeaths) }

// The client does nothing after the death, so only the repair can wake the successor.
func TestKillAPipelinesOnlyFormerLeader(t *testing.T) {
	s := survivor{side: openSide(settest.Segment(t)), t: t}
	c := s.connect("A1")
	former := peertest.Start(t, s.seg, player, "linger after two", "", "0")
	settest.AwaitAsleep(t, s.set, 1)
	settest.Check(t, c.TrySubmit(tagOf("A2"), []byte("A2")))
	settest.Check(t, s.Lead(t.Context(), func(*pipeline.Leader) error { return nil })) // once it has resigned
	settest.AwaitAsleep(t, s.set, 1)
	former.Stop()
	s.reap(c, nil)
	settest.Check(t, c.TrySubmit(tagOf("A3"), []byte("A3")))
	successor := s.With(must(s.set.Acquire(sema.Goroutine)))
	led := settest.Go(func() error { return successor.Lead(t.Context(), answerOnce) })
	settest.AwaitAsleep(t, s.set, 2)
	former.Kill()
	settest.Expect(t, led)
	want := map[string]error{"A2": pipeline.ErrLeaderGone, "A3": nil} // in either order
	for len(want) != 0 {
		for _, done := range must(c.Reap(t.Context())) {
			request := requestOf(done.Tag)
			if err, ok := want[request]; !ok || !errors.Is(done.Err, err) {
				t.Fatalf("%s ended with %v, and these were due: %v", request, done.Err, want)
			}
			delete(want, request)
		}
	}
}

func suffer(t *testing.T, deaths []death) {
	for _, d := range deaths {
		points := strings.Fields(d.points)
		if testing.Short() {
			points = points[:1]
		}
		for _, point := range points {
			t.Run(d.name+"/"+point, func(t *testing.T) {
				if !d.occurs(t, point, 1) {
					t.Fatal("the point was never reached")
				}
				for nth := 2; point == everyWake && d.occurs(t, point, nth); {
					nth++
				}
			})
		}
	}
}

// occurs reports whether the victim came to point nth times.
func (d death) occurs(t *testing.T, point string, nth int) (killed bool) {
	seg, set := settest.Segment(t)
	defer seg.Close()
	sleeps := make(chan error, 2) // no case waits for more
	defer hook.OnPoint(func(at string) {
		if at == "slot.sleep.rechecked" {
			select {
			case sleeps <- nil:
			default:
			}
		}
	})()
	var victim *peertest.Child
	d.survive(survivor{openSide(seg, set), t, sleeps, func() {
		victim = peertest.Start(t, seg, player, d.part, point, fmt.Sprint(nth))
		victim.Expect("ready")
	}, func() {
		_, _ = fmt.Fprintln(victim.Stdin) // a repairer may have died already
		defer time.AfterFunc(peertest.Patience, func() { _ = victim.Signal(syscall.SIGQUIT) }).Stop()
		state := victim.Reap()
		if killed = !state.Exited(); state.ExitCode() > 0 {
			t.Fatalf("the victim: %v", state)
		}
	}})
	return killed
}

// killedDirectly reports whether one of these tests has a death at point.
func killedDirectly(point string) bool {
	return slices.ContainsFunc(slices.Concat(leaderDeaths, clientDeaths, repairerDeaths, serviceDeaths), func(d death) bool {
		return slices.Contains(strings.Fields(d.points), strings.TrimPrefix(point, "pipeline."))
	})
}

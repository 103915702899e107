//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

func syncrepSegment(t *testing.T) *shm.Segment {
	return peertest.Segment(t, sema.SetSize(fewSlots)+max(syncrep.QueueSize(fewSlots), syncrep.WatermarkSize(fewSlots)))
}

func fewSlotsOn(seg *shm.Segment) *sema.Set {
	return must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: fewSlots}))
}

// dies runs a role, and returns once its death has been repaired.
func dies(t *testing.T, seg *shm.Segment, role string, args ...string) {
	t.Helper()
	if state := peertest.Start(t, seg, role, args...).Reap(); state.ExitCode() >= 0 {
		t.Fatalf("the child did not end at its point: %v", state)
	}
	seg.Recover()
}

// listen takes a ticket's channel now, so that only a wake can make it ready, and
// returns a function that waits for that and for the verdict.
func listen(t *testing.T, ticket syncrep.Ticket) func() error {
	ready := ticket.Ready()
	return func() error {
		t.Helper()
		select {
		case <-ready:
		case <-time.After(peertest.Patience):
			t.Fatal("a waiter was not woken")
		}
		return ticket.Wait(context.Background())
	}
}

var (
	errCut = &shm.PeerError{Code: 1, Text: "the log was cut"}

	resetter = peertest.Register("resetter", func(seg *shm.Segment, args []string) error {
		q := must(syncrep.OpenQueue(fewSlotsOn(seg), "queue"))
		dieAt(args[0])
		return q.Reset(forever, 3, errCut)
	})
)

func TestKillTheOnlyResetter(t *testing.T) {
	for _, c := range []struct {
		point    string
		want     error
		position syncrep.Position
	}{
		{"queue.fail.written", nil, 5},
		{"queue.fail.begun", errCut, 5},
		{"queue.fail.moved", errCut, 3},
		{"queue.fail.unlinked", errCut, 3},
		{"slot.wake.entered", errCut, 3},
		{"lock.release.entered", errCut, 3},
		{"batch.flush.gathered", errCut, 3},
	} {
		t.Run(c.point, func(t *testing.T) {
			seg := syncrepSegment(t)
			set := fewSlotsOn(seg)
			q := must(syncrep.OpenQueue(set, "queue"))
			check(t, q.Advance(5))
			asleep := nextFutexWait(t)
			first, second := listen(t, must(q.Enqueue(forever, 7))), listen(t, must(q.Enqueue(forever, 6)))
			<-asleep
			wait := func() error { return q.Wait(forever, 7) }
			gathered := []<-chan error{settest.Go(wait), settest.Go(wait)}
			settest.AwaitAsleep(t, set, 4)
			dies(t, seg, resetter, c.point)
			if got := q.Position(); got != c.position {
				t.Fatalf("the position is %d, want %d", got, c.position)
			}
			if c.want == nil {
				check(t, q.Advance(7))
			}
			if a, b := first(), second(); !errors.Is(a, c.want) || !errors.Is(b, c.want) {
				t.Fatalf("the waits returned %v and %v, want %v", a, b, c.want)
			}
			for _, result := range gathered {
				if err := settest.Receive(t, result); !errors.Is(err, c.want) {
					t.Fatalf("a wait without a ticket returned %v, want %v", err, c.want)
				}
			}
			later := listen(t, must(q.Enqueue(forever, 8)))
			check(t, errors.Join(q.Advance(8), later()))
		})
	}
}

func watermarkOn(seg *shm.Segment, doneIfAbandoned bool) *syncrep.Watermark {
	return must(syncrep.OpenWatermark(fewSlotsOn(seg), "watermark", syncrep.WatermarkConfig{DoneIfAbandoned: doneIfAbandoned}))
}

var (
	// It begins 1, and then 2, and does 1 and then 2. It dies in the step that is named.
	marker = peertest.Register("marker", func(seg *shm.Segment, args []string) (err error) {
		m := watermarkOn(seg, args[0] == "true")
		for _, step := range []struct {
			name string
			take func() error
		}{
			{"begin 1", func() error { return m.Begin(forever, 1) }},
			{"begin 2", func() error { return m.Begin(forever, 2) }},
			{"done 1", func() error { return m.Done(1) }},
			{"done 2", func() error { return m.Done(2) }},
		} {
			if step.name == args[1] {
				dieAt(args[2])
			}
			err = errors.Join(err, step.take())
		}
		return err
	})
	watermarkRepairer = peertest.Register("watermark repairer", func(seg *shm.Segment, _ []string) error {
		dieAt("watermark.repair.counted")
		watermarkOn(seg, true)
		return nil
	})
)

func TestKillAWatermarksOnlyWorker(t *testing.T) {
	for _, c := range []struct {
		step, point string
		begun, done syncrep.Position // the highest of each that the death leaves
	}{
		{"begin 1", "watermark.enrol.entered", 0, 0},
		{"begin 1", "watermark.enrol.owned", 0, 0},
		{"begin 2", "watermark.begin.looked", 1, 0},
		{"begin 2", "watermark.begin.bounded", 2, 0},
		{"done 1", "watermark.done.published", 2, 1},
		{"done 2", "watermark.done.entered", 2, 1},
		{"done 2", "watermark.done.counted", 2, 1},
		{"done 2", "watermark.done.published", 2, 2},
		{"done 2", "watermark.move.next", 2, 2},
		{"done 2", "slot.wake.entered", 2, 2},
	} {
		for _, doneIfAbandoned := range []bool{false, true} {
			t.Run(fmt.Sprint(c.point, "/", c.step, "/", doneIfAbandoned), func(t *testing.T) {
				seg := syncrepSegment(t)
				m := watermarkOn(seg, doneIfAbandoned)
				waiter := listen(t, must(m.Enqueue(forever, max(c.begun, 1))))
				dies(t, seg, marker, fmt.Sprint(doneIfAbandoned), c.step, c.point)
				mark, want := c.begun, error(nil)
				if c.done < c.begun && !doneIfAbandoned {
					mark, want = c.done, syncrep.ErrBroken
				}
				if mark == 0 && want == nil {
					mark = 1
					check(t, errors.Join(m.Begin(forever, 1), m.Done(1)))
				}
				if err := waiter(); !errors.Is(err, want) || m.Position() != mark {
					t.Fatalf("the wait returned %v at %d, want %v at %d", err, m.Position(), want, mark)
				}
				if err := m.Begin(forever, 9); !errors.Is(err, want) {
					t.Fatalf("Begin returned %v, want %v", err, want)
				}
			})
		}
	}
}

func TestKillAWatermarksRepairer(t *testing.T) {
	seg := syncrepSegment(t)
	dies(t, seg, marker, "true", "begin 2", "watermark.begin.bounded")
	dies(t, seg, watermarkRepairer)
	m := watermarkOn(seg, true)
	check(t, settest.Receive(t, settest.Go(func() error { return m.Wait(forever, 2) })))
}

var waiver = peertest.Register("waiver", func(seg *shm.Segment, args []string) error {
	p := must(syncrep.OpenPrimary(forever, fewSlotsOn(seg), "primary", syncrep.Config{}))
	dieAt(args[0])
	return p.Configure(forever, syncrep.Config{})
})

func TestKillTheOnlyWaiver(t *testing.T) {
	for _, point := range []string{"primary.apply.begun", "primary.apply.waived", "queue.release.unlinked", "slot.wake.entered"} {
		t.Run(point, func(t *testing.T) {
			seg := peertest.Segment(t, sema.SetSize(fewSlots)+syncrep.PrimarySize(fewSlots))
			set, cfg := fewSlotsOn(seg), must(syncrep.ParseStandbyNames("a"))
			p := must(syncrep.OpenPrimary(forever, set, "primary", cfg))
			commit := func() error { return p.Wait(t.Context(), syncrep.Flush, 5) }
			first, second := settest.Go(commit), settest.Go(commit)
			settest.AwaitAsleep(t, set, 2)
			dies(t, seg, waiver, point)
			check(t, p.Configure(forever, cfg))
			settest.Expect(t, first)
			settest.Expect(t, second)
			settest.Go(commit)
			settest.AwaitAsleep(t, set, 1)
		})
	}
}

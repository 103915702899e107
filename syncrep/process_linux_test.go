package syncrep

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/shm"
)

// role registers a child that opens the primary under its parent's changes.
func role(name string, play func(p *Primary, args []string) error) string {
	return peertest.Register(name, func(seg *shm.Segment, args []string) error {
		changesUnderTest = primitive.Changes(must(strconv.Atoi(args[0])))
		return play(openPrimary(seg, ""), args[1:])
	})
}

func start(t *testing.T, seg *shm.Segment, role string, args ...string) *peertest.Child {
	child := peertest.Start(t, seg, role, append([]string{fmt.Sprint(changesUnderTest)}, args...)...)
	child.Expect("ready")
	return child
}

func readyForEver() error {
	fmt.Println("ready")
	select {}
}

var (
	senderRole = role("sender", func(p *Primary, args []string) error {
		if err := join(p, args[0]).Report(background, at(Position(must(strconv.Atoi(args[1]))))); err != nil {
			return err
		}
		return readyForEver()
	})
	committerRole = role("committer", func(p *Primary, args []string) error {
		ticket := must(p.Enqueue(background, Flush, Position(must(strconv.Atoi(args[0])))))
		fmt.Println("ready")
		fmt.Println(ticket.Wait(background), p.Position(Flush))
		return nil
	})
	// It leaves the list torn, as a holder may between any two instructions.
	holderRole = role("holder", func(p *Primary, _ []string) error {
		return p.view.Call(background, func(call park.Call) error {
			if err := p.view.Core.lock.Lock(background, call, waiterClass); err != nil {
				return err
			}
			p.view.Core.levels[Flush].head = 0
			return readyForEver()
		})
	})
	// It advances each odd position once the even one before it is reached.
	partnerRole = peertest.Register("partner", func(seg *shm.Segment, _ []string) (err error) {
		q := openQueue(seg)
		for pos := Position(0); pos < rallyLength && err == nil; pos += 2 {
			if err = q.Wait(background, pos); err == nil {
				err = q.Advance(pos + 1)
			}
		}
		if err == nil {
			err = q.Wait(background, rallyLength)
		}
		q.CloseWithError(&shm.PeerError{Text: "game over"})
		return err
	})
)

const rallyLength = 1000

func TestQueueRallyBetweenProcesses(t *testing.T) {
	seg := newSegment(t)
	q, partner := openQueue(seg), peertest.Start(t, seg, partnerRole)
	err := receive(t, settest.Go(func() (err error) {
		for pos := Position(1); err == nil; pos += 2 {
			if err = q.Wait(background, pos); err == nil {
				err = q.Advance(pos + 1)
			}
		}
		return err
	}))
	wantError(t, err, ErrClosed)
	if want := ErrClosed.Error() + ": game over"; err.Error() != want || q.Position() != rallyLength {
		t.Fatalf("the rally ended at %d with %q", q.Position(), err)
	}
	partner.Wait()
}

func TestKilledSenderIsDroppedAndTheNextPromoted(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		seg := newSegment(t)
		p := openPrimary(seg, "s1, s2")
		first := start(t, seg, senderRole, "s1", "5")
		report(t, join(p, "s2"), 10)
		committer := start(t, seg, committerRole, "10")

		first.Stop()
		seg.Recover()
		wantFlushed(t, p, 5) // stopped is not dead
		first.Kill()
		seg.Recover()
		committer.Expect("<nil> 10")

		w := commit(p, 20)
		start(t, seg, senderRole, "s1", "20")
		w.wantReleased(t)
	})
}

func TestSenderThatClosesItsSegmentIsDropped(t *testing.T) {
	seg := newSegment(t)
	p, other := openPrimary(seg, "s1, s2"), peertest.Attach(t, seg)
	first, w := join(openPrimary(other, ""), "s1"), commit(p, 10)
	report(t, first, 5)
	report(t, join(p, "s2"), 10)
	w.wantWaiting(t)
	wantError(t, other.Close())
	w.wantReleased(t)
	wantError(t, first.Report(background, at(20)), ErrClosed)
	first.Close()
}

func TestKilledCommitterLeavesTheQueue(t *testing.T) {
	seg := newSegment(t)
	p := openPrimary(seg, "s1")
	committer, w := start(t, seg, committerRole, "1"), commit(p, 2)
	committer.Kill()
	seg.Recover()
	if got := depth(p); got != 1 {
		t.Fatalf("%d commits are queued, want 1", got)
	}
	report(t, join(p, "s1"), 2)
	w.wantReleased(t)
}

func TestContextEndsWaitsThatAStoppedProcessHoldsUp(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		seg := newSegment(t)
		p := openPrimary(seg, "s1")
		standby, impatient, patient := join(p, "s1"), commit(p, 1), commit(p, 2)
		holder := start(t, seg, holderRole)
		holder.Stop()
		seg.Recover()

		wantError(t, standby.Report(shortly(t), at(2)))
		wantError(t, impatient.Wait(shortly(t)), ErrNotConfirmed, context.DeadlineExceeded)
		wantError(t, p.Wait(shortly(t), Flush, 3), ErrNotConfirmed, context.DeadlineExceeded)
		wantError(t, p.Configure(shortly(t), Config{}), context.DeadlineExceeded)
		_, err := p.Connect(shortly(t), "s2")
		wantError(t, err, context.DeadlineExceeded)
		patient.wantWaiting(t)

		holder.Kill()
		seg.Recover()
		patient.wantReleased(t)
	})
}

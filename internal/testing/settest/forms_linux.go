package settest

import (
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// Slots is the size of every fixed set here.
const Slots = 200

// A World is one primitive, as each of several parties sees it.
type World[P any] struct {
	sets    []*sema.Set
	handles []P
}

// At returns a party's handle. In a segment, consecutive parties use different attachments.
func (w World[P]) At(party int) P { return w.handles[party%len(w.handles)] }

// Set returns the set that a party's handle is on.
func (w World[P]) Set(party int) *sema.Set { return w.sets[party%len(w.sets)] }

// Each runs test on a growing set, a fixed one, and three attachments to a segment.
func Each[P any](t *testing.T, open func(*sema.Set) (P, error), test func(*testing.T, World[P])) {
	t.Run("growing", func(t *testing.T) { test(t, Growing(t, open)) })
	EachFixed(t, open, test)
}

// Growing returns the primitive on a growing set, which suits a synctest bubble.
func Growing[P any](t *testing.T, open func(*sema.Set) (P, error)) World[P] {
	return on(t, open, primitive.Private())
}

// EachFixed is Each without the growing set, which has no slots to acquire.
func EachFixed[P any](t *testing.T, open func(*sema.Set) (P, error), test func(*testing.T, World[P])) {
	t.Run("fixed", func(t *testing.T) {
		set, err := sema.NewSet(sema.SetConfig{Slots: Slots})
		Check(t, err)
		t.Cleanup(func() { set.Close() })
		test(t, on(t, open, set))
	})
	t.Run("segment", func(t *testing.T) {
		seg, set := Segment(t)
		test(t, on(t, open, set, Attach(t, seg), Attach(t, seg)))
	})
}

func on[P any](t *testing.T, open func(*sema.Set) (P, error), sets ...*sema.Set) World[P] {
	w := World[P]{sets: sets}
	for _, set := range sets {
		handle, err := open(set)
		Check(t, err)
		w.handles = append(w.handles, handle)
	}
	return w
}

// Room is the segment space that Segment leaves beside its set.
const Room = 1 << 20

// Segment returns a new segment and its set.
func Segment(t testing.TB) (*shm.Segment, *sema.Set) {
	t.Helper()
	seg := peertest.Segment(t, sema.SetSize(Slots)+Room)
	set, err := Open(seg)
	Check(t, err)
	return seg, set
}

// Attach returns seg's set as a new attachment sees it.
func Attach(t testing.TB, seg *shm.Segment) *sema.Set {
	t.Helper()
	set, err := Open(peertest.Attach(t, seg))
	Check(t, err)
	return set
}

// MakeRepairsDue makes every repair on seg's set due, by the departure of an attachment that
// is in the middle of a step.
func MakeRepairsDue(t testing.TB, seg *shm.Segment) {
	t.Helper()
	peer := peertest.Attach(t, seg)
	set, err := Open(peer)
	Check(t, err)
	view, _, err := primitive.Open(set, "repairs due", kind.Kind{Family: kind.Registry}, new(stepper))
	Check(t, err)
	view.Core.host.Step(func() { Check(t, peer.Close()) })
}

type stepper struct{ host park.Host }

func (s *stepper) Place(*table.Layout)               {}
func (s *stepper) Start(host park.Host)              { s.host = host }
func (s *stepper) Repair()                           {}
func (s *stepper) Idle(uint32) bool                  { return true }
func (s *stepper) Figures(park.Host) observe.Figures { return observe.Figures{} }

// Open opens seg's set. A child process starts with it.
func Open(seg *shm.Segment) (*sema.Set, error) {
	return sema.OpenSet(seg, "set", sema.SetConfig{Slots: Slots})
}

// AwaitAsleep returns once exactly n of set's slots sleep, over all processes.
// Outside a synctest bubble, one may yet have to make its last check.
func AwaitAsleep(t testing.TB, set *sema.Set, n int) {
	t.Helper()
	for start := time.Now(); ; {
		time.Sleep(50 * time.Microsecond)
		asleep := observe.Read(set).Waits.Asleep
		if asleep == n {
			return
		}
		if time.Since(start) > peertest.Patience {
			t.Fatalf("%d slots sleep, want %d", asleep, n)
		}
	}
}

// AwaitWaiters returns once a primitive counts n waiters, who need not each have a slot.
func AwaitWaiters(t testing.TB, source observe.Source, n int) {
	t.Helper()
	for start := time.Now(); ; {
		time.Sleep(50 * time.Microsecond)
		waiters := 0
		for _, some := range observe.Read(source).Waiters {
			waiters += some
		}
		if waiters == n {
			return
		}
		if time.Since(start) > peertest.Patience {
			t.Fatalf("%d wait, want %d", waiters, n)
		}
	}
}

func (s *stepper) Policy() park.RepairPolicy {
	return park.RepairPolicy{}
}

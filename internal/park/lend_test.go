package park

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/table"
)

func TestNoSlotIsLentTwiceOrRefusedWhileOneIsFree(t *testing.T) {
	const callers = 8
	fixed := must(NewFixed(callers, nil))
	defer fixed.Close()
	for _, set := range []*Set{fixed, NewGrowing()} {
		var users [table.PageSlots]atomic.Int32
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				for range 2000 {
					err := Handle{set: set}.Call(t.Context(), func(c Call) error {
						if users[c.Index()].Add(1) != 1 {
							t.Errorf("slot %d has two borrowers", c.Index())
						}
						runtime.Gosched()
						users[c.Index()].Add(-1)
						return nil
					})
					if err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		all.Wait()
	}
}

func TestGrowingSetFindsTheSlotsThatItsHintsForgot(t *testing.T) {
	const peak = 100
	set := NewGrowing()
	for range 5 {
		var loans []*Slot
		for range peak {
			loans = append(loans, must(Handle{set: set}.begin(NoWait)))
		}
		for _, s := range loans {
			s.end()
		}
		for set.spare.Get() != nil {
			// as the collector would, but it would trim the set too
		}
	}
	if slots := len(set.localSlots()); slots > peak*5/4 {
		t.Errorf("%d slots for %d callers", slots, peak)
	}
}

// notes is a protocol whose slot is idle while its note is zero.
type notes struct{ table.Table[atomic.Int32] }

func (n *notes) Start(Host)                   {}
func (n *notes) Repair()                      {}
func (n *notes) Idle(index uint32) bool       { return n.At(index).Load() == 0 }
func (n *notes) Figures(Host) observe.Figures { return observe.Figures{} }

func TestTrimKeepsOnlyWhatIsLentOrNotIdle(t *testing.T) {
	set, n := NewGrowing(), new(notes)
	h, _, _ := set.Open("", kind.Kind{Family: kind.Registry}, n)
	var loans []*Slot
	for range 10 * table.PageSlots {
		loans = append(loans, must(h.begin(NoWait)))
	}
	lent, noted := loans[3*table.PageSlots], loans[6*table.PageSlots].index()
	n.At(noted).Store(1)
	for _, s := range loans {
		if s != lent {
			s.end()
		}
	}
	expect := func(pages int) {
		t.Helper()
		if set.backing.(*growing).trim(); len(set.localSlots()) != pages*table.PageSlots {
			t.Fatalf("%d slots are left, want %d pages", len(set.localSlots()), pages)
		}
	}
	expect(3)
	if n.At(noted).Swap(0) != 1 {
		t.Fatal("the note is lost")
	}
	lent.end()
	expect(1)
}

func (n *notes) Policy() RepairPolicy {
	return RepairPolicy{}
}

package park

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestNoSlotIsLentTwiceOrRefusedWhileOneIsFree(t *testing.T) {
	const callers = 8
	fixed := must(Open(nil, "", callers, nil))
	defer fixed.Close()
	for _, set := range []*Set{fixed, NewGrowing()} {
		var users Table[atomic.Int32]
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				for range 2000 {
					s, err := set.Begin(nil)
					if err != nil {
						t.Error(err)
						return
					}
					if users.At(s.Index()).Add(1) != 1 {
						t.Errorf("slot %d has two borrowers", s.Index())
					}
					runtime.Gosched()
					users.At(s.Index()).Add(-1)
					s.End()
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
			loans = append(loans, must(set.Begin(nil)))
		}
		for _, s := range loans {
			s.End()
		}
		runtime.GC()
		runtime.GC() // the second empties a sync.Pool
	}
	if extent := set.Extent(); extent > peak*5/4 {
		t.Errorf("%d slots for %d callers", extent, peak)
	}
}

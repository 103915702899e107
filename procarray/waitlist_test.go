package procarray

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wakeup/wakeup/internal/table"
)

// The IDs are far apart, so they share buckets, and few, so they share rings.
func TestWaitlistLosesNobodyWhoSharesABucket(t *testing.T) {
	const slots = 64
	var waiters table.Table[waiter]
	w := waitlist{state: new(waitlistState)}
	table.OnHeap(slots).Lay(nil, func(l *table.Layout) {
		l = l.WithSlots(slots)
		waiters.Place(l)
		w.place(l, &waiters)
	})
	r := rand.New(rand.NewPCG(1, 0))
	for range 100 {
		ids, model := make([]ID, 1+r.IntN(slots)), map[ID][]uint32{}
		for i := range ids {
			ids[i] = 1 + ID(r.Uint64N(maxFirstID))
		}
		drain := func(id ID) {
			var got []uint32
			w.drain(id, func(index uint32, _ ID) { got = append(got, index) })
			if !slices.Equal(got, model[id]) {
				t.Fatalf("%d had waiters %v, want %v", id, got, model[id])
			}
			delete(model, id)
		}
		for range 500 {
			id, index := ids[r.IntN(len(ids))], r.Uint32N(slots)
			if r.IntN(10) == 0 {
				drain(id)
				continue
			}
			last := waiters.At(index).id
			model[last] = slices.DeleteFunc(model[last], func(i uint32) bool { return i == index })
			w.remove(index)
			w.add(index, id)
			model[id] = append(model[id], index)
		}
		for _, id := range ids {
			drain(id)
		}
		if !w.isEmpty() {
			t.Fatalf("%d IDs are left", w.state.ids)
		}
	}
}

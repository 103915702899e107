package procarray

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wakeup/wakeup/internal/table"
)

// Transactions of very mixed lengths begin and end at random, as many as there are slots.
func TestGapsAgreeWithAList(t *testing.T) {
	for _, slots := range []uint32{1, 2, 3, 9, 70, 700} {
		for name, space := range map[string]*table.Space{"fixed": table.OnHeap(int(slots)), "growing": table.InPages()} {
			t.Run(fmt.Sprint(name, "/", slots), func(t *testing.T) {
				g := gaps{state: new(gapState)}
				space.Lay(nil, g.place)
				playGaps(t, &g, slots, rand.New(rand.NewPCG(uint64(slots), 0)))
			})
		}
	}
}

func playGaps(t *testing.T, g *gaps, slots uint32, r *rand.Rand) {
	var want []ID
	next := ID(1)
	for step := range 20_000 {
		growing := step/1000%2 == 0
		if room := int(slots) - len(want); len(want) == 0 || room > 0 && growing == (r.IntN(4) != 0) {
			next += ID(r.IntN(1 << r.IntN(12))) // these have ended
			from := next
			for range 1 + r.IntN(min(room, 1<<r.IntN(9))) {
				want, next = append(want, next), next+1
			}
			if !g.add(from, next, slots) {
				t.Fatalf("step %d: %d IDs do not fit", step, len(want))
			}
		} else {
			i := max(r.IntN(len(want)), r.IntN(len(want))*r.IntN(2))
			if !g.remove(want[i], slots) {
				t.Fatalf("step %d: %d is missing", step, want[i])
			}
			want = slices.Delete(want, i, i+1)
		}
		set := g.set()
		if got := slices.Collect(set.all()); !slices.Equal(got, want) {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
		for _, id := range []ID{0, next, ID(r.Uint64N(uint64(next))), set.lowest(0), set.lowest(0) + 1, next - 1} {
			if _, has := slices.BinarySearch(want, id); set.has(id) != has {
				t.Fatalf("step %d: has(%d) is %v", step, id, !has)
			}
		}
		if len(set.recent) > 8+len(want)/32 || len(set.old) > 2*len(want) {
			t.Fatalf("step %d: %d IDs take %d recent and %d old words", step, len(want), len(set.recent), len(set.old))
		}
	}
}

func TestOneVeryOldTransactionTakesOneWord(t *testing.T) {
	a, ctx := must(New(Config{})), t.Context()
	oldest := must(must(a.Join(ctx)).ID(ctx))
	pair := [2]*Proc{must(a.Join(ctx)), must(a.Join(ctx))}
	for range 50_000 { // each ends out of order, so there is always a recent word
		must(pair[0].ID(ctx))
		must(pair[1].ID(ctx))
		must(0, pair[1].Commit(ctx))
		must(0, pair[0].Commit(ctx))
	}
	var snap Snapshot
	must(0, pair[0].Snapshot(ctx, &snap))
	if words := len(snap.running.old) + len(snap.running.recent); words != 1 || snap.Xmin() != oldest {
		t.Errorf("the snapshot has %d words and xmin %d", words, snap.Xmin())
	}
	if snap.Visible(oldest) || !snap.Visible(oldest+1) || !must(a.InProgress(ctx, oldest)) || must(a.InProgress(ctx, oldest+1)) {
		t.Error("the old transaction and its neighbour are mixed up")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

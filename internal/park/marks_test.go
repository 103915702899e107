package park

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMarksAgreeWithAMap(t *testing.T) {
	for _, slots := range []uint32{1, 65, slotsPerMid + 1, 64*slotsPerMid + 100} {
		set := must(Open(nil, "", int(slots), nil))
		defer set.Close()
		set.header.extent.Store(slots)
		var marks Marks
		must(set.Carve("marks", "marks", func(l *Layout) { marks.Place(set, l) }))
		model, random := map[uint32]bool{}, rand.New(rand.NewPCG(uint64(slots), 0))
		for range 3000 {
			index := []uint32{random.Uint32N(slots), slots - 1 - random.Uint32N(min(slots, 130))}[random.IntN(2)]
			sorted := slices.Sorted(maps.Keys(model))
			switch op := random.IntN(20); {
			case op < 10:
				marks.Add(index)
				model[index] = true
			case op < 14:
				if marks.Remove(index) != model[index] {
					t.Fatalf("%d slots: Remove(%d) is not %v", slots, index, model[index])
				}
				delete(model, index)
			case op < 19:
				at, _ := slices.BinarySearch(sorted, index)
				got, found := marks.TakeNext(index)
				if found != (len(sorted) != 0) || found && got != sorted[at%len(sorted)] {
					t.Fatalf("TakeNext(%d) of %v gave %d, %v", index, sorted, got, found)
				}
				delete(model, got)
			default:
				var got []uint32
				marks.Drain(func(index uint32) { got = append(got, index) })
				if !slices.Equal(got, sorted) || marks.Any() {
					t.Fatalf("drained %v of %v", got, sorted)
				}
				clear(model)
			}
		}
	}
}

func TestDamagedMarksYieldOnlyRealSlots(t *testing.T) {
	const slots = 70
	set := must(Open(nil, "", slots, nil))
	defer set.Close()
	set.header.extent.Store(1 << 31)
	var marks Marks
	must(set.Carve("marks", "marks", func(l *Layout) { marks.Place(set, l) }))
	const ones = ^uint64(0)
	marks.top.Store(ones)
	marks.mids.At(0).Store(ones)
	marks.leaves.At(1).Store(ones)
	var got []uint32
	marks.Drain(func(index uint32) { got = append(got, index) })
	if want := []uint32{64, 65, 66, 67, 68, 69}; !slices.Equal(got, want) {
		t.Errorf("drained %v, want %v", got, want)
	}
	if set.Owned(MakeID(1<<31, 1)) {
		t.Error("a slot past the end has an owner")
	}
}

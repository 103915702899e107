package table

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func newMarks(slots uint32) *Marks {
	space, marks := OnHeap(int(slots)), new(Marks)
	space.Lay(nil, space.Place)
	space.Lay(nil, marks.Place)
	space.Cover(slots - 1)
	return marks
}

func TestMarksAgreeWithAMap(t *testing.T) {
	for _, slots := range []uint32{1, 65, slotsPerMid + 1, fanout*slotsPerMid + 100} {
		marks := newMarks(slots)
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
				got, found := marks.Next(index)
				marks.Remove(got)
				if found != (len(sorted) != 0) || found && got != sorted[at%len(sorted)] {
					t.Fatalf("Next(%d) of %v gave %d, %v", index, sorted, got, found)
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
	damaged := func() *Marks {
		marks := newMarks(slots)
		marks.leaves.space.extent.Store(1 << 31)
		const ones = ^uint64(0)
		marks.top.word.Store(ones)
		marks.mids.At(0).word.Store(ones)
		marks.leaves.At(1).Store(ones)
		return marks
	}
	var drained, found []uint32
	damaged().Drain(func(index uint32) { drained = append(drained, index) })
	for marks := damaged(); marks.Any(); {
		if index, ok := marks.Next(0); ok && marks.Remove(index) {
			found = append(found, index)
		}
	}
	if want := []uint32{64, 65, 66, 67, 68, 69}; !slices.Equal(drained, want) || !slices.Equal(found, want) {
		t.Errorf("drained %v and found %v, want %v", drained, found, want)
	}
}

package table

import (
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
)

func TestPagedTableAgreesWithAMap(t *testing.T) {
	space, random := InPages(), rand.New(rand.NewPCG(1, 2))
	var values Table[uint32]
	var marks Marks
	space.Lay(nil, func(l *Layout) { values.Place(l); marks.Place(l) })
	model := map[uint32]uint32{}
	for range 40 {
		for range random.IntN(200) {
			index := random.Uint32N(1 << random.IntN(18))
			space.Cover(index)
			*values.At(index), model[index] = index+1, index+1
			marks.Add(index)
		}
		for _, index := range slices.Sorted(maps.Keys(model)) {
			if random.IntN(4) != 0 {
				*values.At(index) = 0
				marks.Remove(index)
				delete(model, index)
			}
		}
		kept := slices.Sorted(maps.Keys(model))
		space.Trim(func(first uint32) bool {
			return !slices.ContainsFunc(kept, func(index uint32) bool { return index/PageSlots == first/PageSlots })
		})

		got, elements := map[uint32]uint32{}, 0
		for index, value := range values.All() {
			if elements++; *value != 0 {
				got[index] = *value
			}
		}
		if !maps.Equal(got, model) || elements > (len(model)+1)*PageSlots {
			t.Fatalf("%d elements hold %v, want %v", elements, got, model)
		}
		for _, index := range kept {
			if next, _ := marks.Next(index); next != index {
				t.Fatalf("the mark of %d is lost", index)
			}
		}
	}
}

// A recorder is a table that notes the extent at which it last got a page.
type recorder struct {
	Table[int]
	extent uint32
}

func (w *recorder) addPage(uint32) { w.extent = w.space.Extent() }

func TestPageThatCanBeFoundIsWithinTheExtent(t *testing.T) {
	space, w := InPages(), new(recorder)
	space.Lay(nil, w.Place)
	space.follow(w)
	if space.Cover(100); w.extent <= 100 {
		t.Errorf("a scan would have stopped at %d", w.extent)
	}
}

func TestMissingElementIsAThrowaway(t *testing.T) {
	fixed := OnHeap(10)
	fixed.Lay(nil, fixed.Place)
	for _, space := range []*Space{fixed, InPages()} {
		var values Table[int]
		space.Lay(nil, values.Place)
		for _, index := range []uint32{1000, ^uint32(0)} {
			if *values.At(index) = 1; *values.At(index) != 0 || values.Find(index) != nil {
				t.Errorf("element %d exists", index)
			}
		}
	}
}

func TestPointersCannotLieInASegment(t *testing.T) {
	if _, err := Size(1, func(l *Layout) { Place[struct{ name string }](l) }); err == nil {
		t.Error("a string was placed")
	}
}

func TestBufferReusesALargeArrayButDoesNotKeepIt(t *testing.T) {
	var b Buffer[int]
	fill := func() {
		for i := range 10_000 {
			b.Append(i)
		}
		for i, item := range b.Items {
			if item != i {
				t.Fatalf("item %d is %d", i, item)
			}
		}
		b.Reset()
	}
	if allocations := testing.AllocsPerRun(100, fill); allocations != 0 {
		t.Errorf("%v allocations per round", allocations)
	}
	if runtime.GC(); b.spare.Value() != nil || cap(b.Items) >= 10_000 {
		t.Error("the array is kept")
	}
}

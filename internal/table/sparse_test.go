package table

import (
	"slices"
	"testing"
)

func sparseOf(slots int) *Sparse[uint32] {
	space, values := InSegment(slots), new(Sparse[uint32])
	place := func(l *Layout) { space.Place(l); values.Place(l) }
	size, _ := Size(slots, place)
	space.Lay(make([]byte, size), place)
	space.Cover(uint32(slots - 1))
	return values
}

func scanned(values *Sparse[uint32]) (indices []uint32) {
	for index := range values.All() {
		indices = append(indices, index)
	}
	return indices
}

func TestSparseScanVisitsOnlyTheRunsInUse(t *testing.T) {
	const slots = 1<<20 + 2
	values := sparseOf(slots)
	values.Use(5000)
	values.Use(slots - 1)
	values.Runs.Prune(5000/RunSlots, func() bool { return false })
	if got := scanned(values); len(got) != RunSlots+2 || !slices.Contains(got, 5000) {
		t.Errorf("it visited %v", got)
	}
	values.Runs.Prune(5000/RunSlots, func() bool { return true })
	if got := scanned(values); !slices.Equal(got, []uint32{slots - 2, slots - 1}) {
		t.Errorf("after pruning it visited %v", got)
	}
}

func TestPruneDoesNotHideASlotThatIsUsedMeanwhile(t *testing.T) {
	values := sparseOf(RunSlots)
	values.Use(1)
	values.Runs.Prune(0, func() bool { values.Use(2); return true })
	if !slices.Contains(scanned(values), 2) {
		t.Error("a scan passes it over")
	}
}

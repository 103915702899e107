package park

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/table"
)

func TestSortByOrderAgreesWithTheLibrarySort(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var keys, scratch []uint64
	for range 300 {
		keys = keys[:0]
		for index, width := uint64(0), r.IntN(33); r.IntN(200) != 0; index++ {
			keys = append(keys, uint64(r.Uint32())>>width<<32|index)
		}
		want := slices.Sorted(slices.Values(keys))
		if keys, scratch = sortByOrder(keys, scratch); !slices.Equal(keys, want) {
			t.Fatalf("got %x, want %x", keys, want)
		}
	}
}

func TestHotStateFillsWholeCacheLines(t *testing.T) {
	for name, size := range map[string]int{
		"Slot":     overlay.Size[Slot](),
		"counters": overlay.Size[counters](),
		"doorbell": overlay.Size[doorbell](),
	} {
		if size%table.CacheLine != 0 {
			t.Errorf("%s has %d bytes", name, size)
		}
	}
}

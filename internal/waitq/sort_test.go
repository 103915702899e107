package waitq

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortAgreesWithTheLibrarySort(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var keys []uint64
	for range 300 {
		keys = keys[:0]
		for index, width := uint64(0), r.IntN(33); r.IntN(200) != 0; index++ {
			keys = append(keys, uint64(r.Uint32())>>width<<32|index)
		}
		want := slices.Sorted(slices.Values(keys))
		if keys = Sort(keys, 32); !slices.Equal(keys, want) {
			t.Fatalf("got %x, want %x", keys, want)
		}
	}
}

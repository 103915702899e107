package waitq

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestListAgreesWithASliceFromBothEnds(t *testing.T) {
	type item struct{ link Link[item] }
	var (
		items [6]item
		list  List[item]
		model []*item
	)
	random := rand.New(rand.NewPCG(1, 2))
	for step := range 2000 {
		it := &items[random.IntN(len(items))]
		if at := slices.Index(model, it); at < 0 {
			list.PushBack(it, &it.link)
			model = append(model, it)
		} else {
			list.Remove(&it.link)
			model = slices.Delete(model, at, at+1)
			if it.link != (Link[item]{}) {
				t.Fatalf("step %d: a removed item keeps its links", step)
			}
		}
		var forward, backward []*item
		for it := list.Front(); it != nil; it = it.link.Next() {
			forward = append(forward, it)
		}
		for it := list.Back(); it != nil; it = it.link.Prev() {
			backward = slices.Insert(backward, 0, it)
		}
		if !slices.Equal(forward, model) || !slices.Equal(backward, model) || list.Empty() != (len(model) == 0) {
			t.Fatalf("step %d: %v forward and %v backward, want %v", step, forward, backward, model)
		}
	}
}

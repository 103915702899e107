package pipeline

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAccountKnowsItsOldestOpenRunWhateverTheOrderOfClosing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type openRun struct{ first, index uint64 }
		var (
			a    account
			open []openRun
		)
		for first := range rapid.Uint64Range(1, 200).Draw(t, "steps") {
			if n := rapid.IntRange(-len(open)-1, len(open)-1).Draw(t, "run to close"); n < 0 {
				open = append(open, openRun{first, a.open.push(first)})
			} else {
				a.closeRun(open[n].index)
				open = slices.Delete(open, n, n+1)
			}
			if a.open.empty() != (len(open) == 0) || len(open) != 0 && *a.open.front() != open[0].first {
				t.Fatalf("the account has %v, and these are open: %v", a.open.all(), open)
			}
			if len(a.open.items) > 2*len(a.open.all()) {
				t.Fatalf("it keeps %d items for %d", len(a.open.items), len(a.open.all()))
			}
		}
	})
}

func TestClosingARunInTheMiddleMovesNoOther(t *testing.T) {
	var a account
	for first := range uint64(5) {
		a.open.push(first)
	}
	if a.closeRun(2); !slices.Equal(a.open.all(), []uint64{0, 1, delivered, 3, 4}) {
		t.Errorf("the account has %v", a.open.all())
	}
}

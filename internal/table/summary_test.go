package table

import "testing"

func TestOldDoubtClearsNothing(t *testing.T) {
	var s summary
	s.include(3)
	s.prune(3, func() bool {
		// The child was empty. It is marked now, and another searcher raises a doubt.
		s.include(3)
		s.prune(3, func() bool { return false })
		return true
	})
	if s.children() == 0 {
		t.Error("a marked child cannot be reached")
	}
}

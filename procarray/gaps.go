package procarray

import (
	"math/bits"
	"slices"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/table"
)

// gaps is the array's set of running IDs below xmax. The array's lock guards it, though
// snapshots copy it without; see snapshot.go.
//
// Every ID from xmax up is running, so taking one leaves no trace here. It enters when
// a later one ends, and leaves when it ends itself. A death can leave the set half
// changed, and a repair then builds it again from the members.
type gaps struct {
	state  *gapState // on a line that the lock's holder has anyway
	recent list[uint64]
	old    list[oldWord]
}

type gapState struct {
	first         uint64 // the number of the word at start
	start, end    uint32 // of the recent words in their list; the one at start is not empty
	olds, emptied uint32
	count         uint32 // of IDs
}

func (g *gaps) place(l *table.Layout) {
	each := uint32(1)
	if l.Shared() {
		each = 2 // as many again can be in doubt
	}
	g.recent.place(l, each)
	g.old.place(l, each)
}

// set returns the IDs. It is good until the next change.
func (g *gaps) set() idSet {
	return idSet{g.old.first(g.state.olds), g.state.first, g.recentWords()}
}

// copyTo needs no lock, and may then give nonsense.
//
//go:norace
func (g *gaps) copyTo(set *idSet) {
	s := g.state
	set.first = s.first
	set.old = refill(set.old, g.old.peek(0, s.olds))
	set.recent = refill(set.recent, g.recent.peek(s.start, s.end))
}

//go:norace
func refill[T any](dst, src []T) []T {
	dst = dst[:0]
	if !hook.Race {
		return append(dst, src...)
	}
	for i := range src { //nolint:staticcheck // the runtime would show the detector a bulk copy
		dst = append(dst, src[i])
	}
	return dst
}

func (g *gaps) recentWords() []uint64 {
	words := g.recent.first(g.state.end)
	return words[min(int(g.state.start), len(words)):]
}

// span is the most recent words to keep: about two bits for each running ID. The
// lists have room for a word for each ID that can be running, which is what slots counts.
func (g *gaps) span(slots uint32) uint64 {
	const least = 8
	return uint64(max(min(least+2*g.state.count/idsPerWord, slots), 1))
}

func (g *gaps) clear() {
	*g.state = gapState{}
	g.recent.discard()
	g.old.discard()
}

// add takes the IDs in [from, to), which are above all in the set. If they do not
// fit it reports false, and the set must be rebuilt.
func (g *gaps) add(from, to ID, slots uint32) bool {
	if to-from > ID(slots) {
		return false
	}
	for from != to {
		n := min(to-from, idsPerWord-from%idsPerWord)
		if !g.addWord(from.word(), (1<<n-1)*from.bit(), slots) {
			return false
		}
		from += n
	}
	return true
}

func (g *gaps) addWord(number, ids uint64, slots uint32) bool {
	s := g.state
	s.count += uint32(bits.OnesCount64(ids))
	if !g.retireUntil(number, slots) {
		return false
	}
	kept := g.recentWords()
	if len(kept) == 0 {
		s.first, s.start = number, 0
	}
	last := uint32(number - s.first)
	// Sliding only once half the list is unused keeps the cost of each word constant.
	if s.start != 0 && (s.start > last || s.start+last >= slots) {
		copy(g.recent.first(s.end), kept)
		s.start = 0
	}
	s.end = s.start + last + 1
	words := g.recentWords()
	if len(words) < max(len(kept), 1) {
		return false
	}
	clear(words[len(kept):])
	words[len(words)-1] |= ids
	return true
}

// remove takes out an ID below xmax. It reports false as add does.
func (g *gaps) remove(id ID, slots uint32) bool {
	s, set := g.state, g.set()
	word := set.find(id)
	if word == nil || *word&id.bit() == 0 {
		return false
	}
	*word &^= id.bit()
	if s.count--; s.count == 0 {
		g.clear()
		return true
	}
	if *word == 0 && id.word() < s.first {
		if s.emptied++; s.emptied > s.olds/2 {
			g.compactOld()
		}
	}
	return g.retireUntil(s.first+uint64(len(set.recent))-1, slots)
}

// retireUntil drops recent words from the front, until the first is not empty and the
// one numbered last is within its span. Those that are not empty become old.
func (g *gaps) retireUntil(last uint64, slots uint32) bool {
	s, span := g.state, g.span(slots)
	for _, ids := range g.recentWords() {
		if ids != 0 && last-s.first < span {
			break
		}
		if ids != 0 && !g.addOld(oldWord{s.first, ids}, slots) {
			return false
		}
		s.first++
		s.start++
	}
	return true
}

func (g *gaps) addOld(w oldWord, slots uint32) bool {
	if g.state.olds >= slots {
		g.compactOld()
	}
	g.state.olds++
	old := g.old.first(g.state.olds)
	if len(old) != 0 {
		old[len(old)-1] = w
	}
	return len(old) != 0
}

func (g *gaps) compactOld() {
	kept := slices.DeleteFunc(g.old.first(g.state.olds), func(w oldWord) bool { return w.bits == 0 })
	g.state.olds, g.state.emptied = uint32(len(kept)), 0
}

package syncrep

import (
	"slices"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
)

// A rule is a Config's count above its method.
type rule uint64

func makeRule(method Method, count int) rule { return rule(count)<<8 | rule(method) }

func (r rule) method() Method { return Method(r) }
func (r rule) count() int     { return int(r >> 8) }

type positions [levelCount]Position

type standbyState struct {
	slot      atomic.Uint64 // a park.ID, or 0 if nobody is connected here
	positions [levelCount]atomic.Uint64
	priority  atomic.Uint32 // 0 if not listed
	caughtUp  atomic.Bool
	leaving   atomic.Bool   // closed; the lock's holder counts its last reply, then disconnects it
	namesake  atomic.Uint32 // the lowest index that has had the same name
	_         [12]byte
	name      storedName // guarded by the lock
}

func (s *standbyState) isCandidate() bool {
	return s.priority.Load() != 0 && s.caughtUp.Load() && s.positions[Flush].Load() != 0
}

// disconnect clears leaving last, so that a death here leaves the rest to the lock's next holder.
func (s *standbyState) disconnect() {
	s.caughtUp.Store(false)
	s.slot.Store(0)
	s.leaving.Store(false)
}

func (p *primary) standbys() []standbyState {
	return p.replication.standbys[:min(p.replication.extent.Load(), MaxStandbys)]
}

// A roll says which candidate stands for each connection: one more than its index, or 0.
type roll [MaxStandbys]uint8

// candidates appends a key for each: its priority above its index, so that on a tie the
// lower index sorts first. Connections that share a name may be one standby, whose old
// connection has yet to be found dead, so the first of them stands for them all.
func candidates(standbys []standbyState, keys []uint32) (_ []uint32, standsFor roll) {
	var byNamesake roll
	for i := range standbys {
		if s := &standbys[i]; s.isCandidate() {
			first := &byNamesake[s.namesake.Load()%MaxStandbys]
			if *first == 0 {
				*first, keys = uint8(i+1), append(keys, s.priority.Load()<<8|uint32(i))
			}
			standsFor[i] = *first
		}
	}
	return keys, standsFor
}

// held returns the positions that satisfy the rule, and whether the standby at
// index is among those that count. Without the lock, the caller must check that
// the version has not changed.
func (p *primary) held(index int) (held positions, counts bool) {
	rule, standbys := rule(p.replication.rule.Load()), p.standbys()
	// Positions first: read later, they could be those of a standby that was
	// displaced before it reported them.
	var reported [MaxStandbys]positions
	for i := range standbys {
		for level := range held {
			reported[i][level] = Position(standbys[i].positions[level].Load())
		}
	}
	var buffer [MaxStandbys]uint32
	chosen, standsFor := candidates(standbys, buffer[:0])
	for i, first := range standsFor[:len(standbys)] {
		for level := 0; first != 0 && level < levelCount; level++ {
			reported[first-1][level] = max(reported[first-1][level], reported[i][level])
		}
	}
	hook.At("primary.held.listed")
	k := rule.count()
	if k == 0 || len(chosen) < k {
		return positions{}, false
	}
	if rule.method() == First {
		slices.Sort(chosen)
		chosen = chosen[:k]
	}
	var reports [MaxStandbys]Position
	for level := range held {
		for i, key := range chosen {
			reports[i] = reported[uint8(key)][level]
			counts = counts || index >= 0 && uint8(key)+1 == standsFor[index]
		}
		slices.Sort(reports[:len(chosen)])
		held[level] = reports[len(chosen)-k]
	}
	return held, counts
}

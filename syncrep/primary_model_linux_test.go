package syncrep

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

type modelStandby struct {
	*Standby
	name     string
	caughtUp bool
	holds    positions
}

// primaryModel works the rules out from their definitions, by counting.
type primaryModel struct {
	t                *testing.T
	rng              *rand.Rand
	commits, senders *Primary

	config   Config
	standbys [6]modelStandby // a newcomer takes the first free place
	released positions
	queued   []modelWaiter
}

// voters returns the standbys whose word counts: one for each name, which holds what any of
// its connections does.
func (m *primaryModel) voters() (voters []modelStandby) {
	for _, name := range m.config.Names {
		for _, s := range m.standbys {
			if listed := name == "*" || strings.EqualFold(name, s.name); !listed || !s.caughtUp || s.holds[Flush] == 0 {
				continue
			}
			at := slices.IndexFunc(voters, func(v modelStandby) bool { return strings.EqualFold(v.name, s.name) })
			if at < 0 {
				at, voters = len(voters), append(voters, s)
			}
			for level, pos := range s.holds {
				voters[at].holds[level] = max(voters[at].holds[level], pos)
			}
		}
	}
	if m.config.Method == First {
		return voters[:min(len(voters), m.config.Count)]
	}
	return voters
}

func (m *primaryModel) check() {
	voters := m.voters()
	for level := range Level(levelCount) {
		for _, proposer := range voters {
			votes, pos := 0, proposer.holds[level]
			for _, voter := range voters {
				if voter.holds[level] >= pos {
					votes++
				}
			}
			if votes >= m.config.Count {
				m.released[level] = max(m.released[level], pos)
			}
		}
		if got := m.commits.Position(level); got != m.released[level] {
			m.t.Fatalf("%v is at %d, want %d, under %q with %+v", level, got, m.released[level], m.config, m.standbys)
		}
	}
	m.queued = slices.DeleteFunc(m.queued, func(w modelWaiter) bool {
		if w.pos <= m.released[w.level] || len(m.config.Names) == 0 {
			w.wantReleased(m.t)
			return true
		}
		w.wantWaiting(m.t)
		return false
	})
}

// near returns a position a little behind or ahead of what has been released.
func (m *primaryModel) near(level Level) Position {
	return max(m.released[level], 3) - 3 + Position(m.rng.IntN(20))
}

func (m *primaryModel) anyOf(names ...string) string { return names[m.rng.IntN(len(names))] }

func (m *primaryModel) reconfigure() {
	m.config = Config{}
	for range m.rng.IntN(5) {
		m.config.Names = append(m.config.Names, m.anyOf("a", "B", "c", "d", "*"))
		m.config.Method, m.config.Count = Method(m.rng.IntN(2)), 1+m.rng.IntN(3)
	}
	wantError(m.t, m.commits.Configure(background, m.config))
}

func (m *primaryModel) connect() {
	if i := slices.IndexFunc(m.standbys[:], func(s modelStandby) bool { return s.Standby == nil }); i >= 0 {
		name := m.anyOf("a", "b", "C", "d", "e")
		m.standbys[i] = modelStandby{Standby: must(m.senders.Connect(background, name)), name: name}
	}
}

func (m *primaryModel) reply(s *modelStandby) {
	for level := range Level(levelCount) {
		if s.holds[level] = m.near(level); m.rng.IntN(16) == 0 {
			s.holds[level] = 0
		}
	}
	wantError(m.t, s.Report(background, Reply{s.holds[Write], s.holds[Flush], s.holds[Apply]}))
}

func (m *primaryModel) enqueueOrCancel() {
	if len(m.queued) == 32 {
		i := m.rng.IntN(len(m.queued))
		wantError(m.t, m.queued[i].Wait(cancelled), ErrNotConfirmed, context.Canceled)
		m.queued = slices.Delete(m.queued, i, i+1)
	}
	level := Level(m.rng.IntN(levelCount))
	pos := m.near(level)
	m.queued = append(m.queued, modelWaiter{watch(m.commits.Enqueue(background, level, pos)), level, pos})
}

func (m *primaryModel) step() {
	s := &m.standbys[m.rng.IntN(len(m.standbys))]
	switch roll := m.rng.IntN(20); {
	case roll < 1:
		m.reconfigure()
	case roll < 7:
		m.enqueueOrCancel()
	case s.Standby == nil:
		m.connect()
	case roll < 8:
		s.Close()
		*s = modelStandby{}
	case roll < 12:
		s.CaughtUp()
		s.caughtUp = true
	default:
		m.reply(s)
	}
}

func TestPrimaryAgreesWithModel(t *testing.T) {
	eachPrimary(t, "", func(t *testing.T, commits, senders *Primary) {
		m := primaryModel{t: t, rng: rand.New(rand.NewPCG(1, uint64(senders.view.Core.changes))), commits: commits, senders: senders}
		for range 2000 {
			m.step()
			m.check()
		}
		if slices.Min(m.released[:]) < 100 {
			t.Fatalf("the run released too little to show anything: %v", m.released)
		}
	})
}

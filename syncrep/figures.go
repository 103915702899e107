package syncrep

import (
	"fmt"
	"math"
	"slices"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/segment"
)

func (q *queues) Figures(host park.Host) (f observe.Figures) {
	f.Locks = []observe.Lock{q.lock.Figures(waiterClass, "waiter"), q.lock.Figures(senderClass, "sender")}
	f.WatermarkHits = q.hits.Load()
	for i, name := range q.names {
		f.Levels = append(f.Levels, observe.Level{Name: name, Released: q.levels[i].released.Load()})
	}
	addWaiters := func(level int, of segment.Process, n int, upTo uint64) {
		l := &f.Levels[level]
		l.Depth, l.Lag = l.Depth+n, max(l.Lag, upTo-min(upTo, l.Released))
		f.AddWaiters(of, n)
	}
	for index, e := range q.entries.All() {
		if status := e.status.Load(); isWaiting(status) && status&forWatcher == 0 && host.Owned(index, uint32(status>>32)) {
			addWaiters(min(int(Level(status>>8)), len(q.names)-1), host.Owner(index), 1, e.unlockedPosition())
		}
	}
	for i := range q.rows {
		r := &q.rows[i]
		for level := range f.Levels {
			if depth, session := int(min(r.depths[level].Load(), math.MaxInt32)), park.Session(r.session.Load()); depth != 0 && host.IsOpen(session) {
				addWaiters(level, host.Opener(session), depth, r.wanted[level].Load())
			}
		}
	}
	for i := range f.Levels {
		if w := &q.levels[i]; f.Levels[i].Depth != 0 {
			f.Levels[i].Stalled = w.stalled.Age(w.stallKey())
		}
	}
	q.lock.Describe(host, &f)
	switch q.state.closure.Load() {
	case closedPlainly:
		f.Closed = "no cause was given"
	case closedWithCause:
		f.Closed = fmt.Sprint(q.cause.Get(primitive.KnownErrors{}, 0))
	case abandoned:
		f.Broken = abandonment
	case broken:
		f.Broken = damage
	}
	return f
}

// unlockedPosition can only make one reading wrong.
//
//go:norace
func (e *entry) unlockedPosition() uint64 { return uint64(e.position) }

// NoteHolds passes over an empty waitlist, since a watcher may only be between two entries.
// It reads without the lock, which can only make one note wrong.
//
//go:norace
func (q *queues) NoteHolds() {
	for i := range q.levels {
		if w := &q.levels[i]; w.head != 0 || w.heapLen != 0 {
			w.stalled.Note(w.stallKey())
		}
	}
}

// stallKey stays the same while there are waiters and the position stands.
//
//go:norace
func (w *waitlist) stallKey() uint64 { return w.released.Load() + w.spells<<40 | 1<<63 }

func (m *watermark) Policy() park.RepairPolicy {
	return park.RepairPolicy{Runs: &m.entries.Runs, Poll: m.poll}
}

func (m *watermark) poll() {
	m.queues.poll()
	m.bound.standing.Note(m.bound.inverted.Load())
}

// Figures adds a hold for each process whose open positions keep the mark where it is.
func (m *watermark) Figures(host park.Host) observe.Figures {
	f := m.queues.Figures(host)
	mark := Position(f.Levels[0].Released)
	for i := range m.bounds[:min(int(m.progress.extent.Load()), len(m.bounds))] {
		if b := &m.bounds[i]; b.load() <= mark {
			var process segment.Process
			if id := b.owner.Load(); !m.shared {
				process = host.Self()
			} else if host.Present(id) {
				process = host.Owner(park.ID(id).Index())
			}
			f.Holds = append(f.Holds, observe.Hold{Role: observe.Open, Process: process, Count: 1, Age: min(f.Levels[0].Stalled, b.standing.Age(b.inverted.Load()))})
		}
	}
	return f
}

func (p *primary) Figures(host park.Host) observe.Figures {
	f := p.queues.Figures(host)
	config, names := p.unlockedNames()
	cfg := config.load()
	f.Rule, f.Needed = cfg.String(), cfg.Count
	standbys := p.standbys()
	ranked, standsFor := candidates(standbys, nil)
	slices.Sort(ranked)
	for i := range standbys {
		s := &standbys[i]
		id := park.ID(s.slot.Load())
		if !host.Present(uint64(id)) {
			continue
		}
		state := "potential"
		switch rank := slices.IndexFunc(ranked, func(key uint32) bool { return int(uint8(key)) == i }); {
		case s.priority.Load() == 0:
			state = "async"
		case standsFor[i] == 0:
			state = "catchup"
		case rank < 0: // another connection stands for its name
		case cfg.Method == Any:
			state = "quorum"
		case rank < cfg.Count:
			state = "sync"
		}
		f.Standbys = append(f.Standbys, observe.Standby{
			Name: names[i].String(), Sender: host.Owner(id.Index()), SyncState: state,
			Write: s.positions[Write].Load(), Flush: s.positions[Flush].Load(), Apply: s.positions[Apply].Load(),
		})
	}
	return f
}

// unlockedNames copies the config and the standbys' names. One that is being written can
// only make one reading wrong.
//
//go:norace
func (p *primary) unlockedNames() (config storedConfig, names [MaxStandbys]storedName) {
	for i := range names {
		names[i] = p.replication.standbys[i].name
	}
	return p.replication.configs[p.replication.configured.Load()%2], names
}

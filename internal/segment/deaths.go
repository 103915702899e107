package segment

// The header remembers the last few deaths, for reports. Whoever ends an attachment's entry
// writes its record, so one that dies in between leaves a death that is counted and not named.

import (
	"slices"
	"sync/atomic"
	"time"
)

const keptDeaths = 64

// A Death is the end of an attachment that did not close. It came between the two times.
type Death struct {
	Identity
	LastRan time.Time // zero if that is not known
	Noticed time.Time // zero until a survivor has
}

type deathRecord struct {
	number atomic.Uint64 // among the segment's deaths; stored last
	deathText
}

type deathText struct {
	polled, noticed, pid int64
	namespace            uint64
	name                 [16]byte
	_                    [8]byte
}

func (h *header) describeDeath(p Process) deathText {
	said := &h.selfReports[p.Index()]
	return deathText{polled: said.lastPolled(), pid: int64(h.pids[p.Index()].Load()), namespace: said.namespace, name: said.name}
}

func (h *header) keepDeath(number uint64, text deathText) {
	record := &h.lastDeaths[number%keptDeaths]
	record.number.Store(0)
	text.noticed = time.Now().UnixNano()
	record.deathText = text
	record.number.Store(number)
}

// unnoticedDeaths matter when a whole service is killed, and leaves nobody to notice.
func (h *header) unnoticedDeaths(peers []PeerInfo) (deaths []Death) {
	for _, peer := range slices.Backward(peers) {
		if peer.State == Dead && Process(h.processes[peer.Process.Index()].Load()) == peer.Process {
			deaths = append(deaths, h.describeDeath(peer.Process).death())
		}
	}
	return deaths
}

// noticedDeaths returns the latest first.
func (h *header) noticedDeaths() (deaths []Death) {
	latest := h.deaths.Load()
	for back := range min(latest, keptDeaths) {
		if record := &h.lastDeaths[(latest-back)%keptDeaths]; record.number.Load() == latest-back {
			deaths = append(deaths, record.death())
		}
	}
	return deaths
}

func (d deathText) death() Death {
	at := func(nanos int64) (t time.Time) {
		if nanos > 0 {
			t = time.Unix(0, nanos)
		}
		return t
	}
	return Death{Identity{int(d.pid), getText(d.name[:]), d.namespace}, at(d.polled), at(d.noticed)}
}

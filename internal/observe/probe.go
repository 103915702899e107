package observe

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/kind"
)

// A Source is a set or a primitive. It becomes one by embedding a Probe or a
// Late, whose methods are unexported so that they add nothing to its API.
type Source interface{ probe() Probe }

// A Protocol is the core of a primitive: a park.Protocol, which cannot be named here.
type Protocol interface{ Repair() }

// A Probe reaches the counters of the value that embeds it.
type Probe struct {
	read    func() Figures
	setTime func(on bool)
	core    Protocol
}

// NewProbe returns a Probe. setTime may be nil.
func NewProbe(read func() Figures, setTime func(on bool)) Probe {
	return Probe{read: read, setTime: setTime}
}

// ProbeOf is NewProbe for a primitive.
func ProbeOf(core Protocol, read func() Figures, setTime func(on bool)) Probe {
	return Probe{read, setTime, core}
}

func (p Probe) probe() Probe { return p }

// Core returns what ProbeOf was given.
func Core(s Source) Protocol { return s.probe().core }

// Read returns s's figures, summed over all processes, past and present.
func Read(s Source) Figures { return s.probe().read() }

// SetTiming turns the sampling of wait and flush times on or off, in all processes.
func SetTiming(s Source, on bool) {
	if setTime := s.probe().setTime; setTime != nil {
		setTime(on)
	}
}

// Late is a Probe for a type whose zero value is valid. Until Bind it reports
// that nobody has waited.
type Late struct {
	bound  atomic.Pointer[Probe]
	timing atomic.Bool
}

// Bind makes l stand for p.
func Bind(l *Late, p Probe) {
	l.bound.Store(&p)
	SetTiming(p, l.timing.Load())
}

func (l *Late) probe() Probe {
	if p := l.bound.Load(); p != nil {
		return *p
	}
	return NewProbe(func() Figures {
		return Figures{Kind: kind.Kind{Family: kind.Semaphore}, Waits: new(Waits)}
	}, func(on bool) {
		// Either Bind sees the wish, or this sees the probe.
		l.timing.Store(on)
		if p := l.bound.Load(); p != nil {
			SetTiming(p, on)
		}
	})
}

// Tokens returns those of a *sema.Semaphore, whose Late cannot reach them. Package sema sets it.
var Tokens func(semaphore Source) int

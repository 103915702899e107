package observe

import "unsafe"

// A Source is a set or a primitive. It becomes one by embedding a Probe or a Lazy,
// whose methods are unexported so that they add nothing to its API.
//
// It is an alias so that metrics.Source and inspect.Source can be this same type without naming it.
type Source = interface{ probe() Probe }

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

// Lazy takes the place of a Probe in a type T whose zero value is valid, so that no constructor
// can store one. It must be T's first field, which T's package checks at compile time.
// M's zero value makes the Probe when it is needed.
type Lazy[T any, M interface{ Probe(*T) Probe }] struct{}

func (l *Lazy[T, M]) probe() Probe {
	var maker M
	return maker.Probe((*T)(unsafe.Pointer(l))) // sound, since a struct and its first field have one address
}

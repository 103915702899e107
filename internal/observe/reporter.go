package observe

import "unsafe"

// A Source is a set or a primitive. It becomes one by embedding a Reporter or a Lazy,
// whose methods are unexported so that they add nothing to its API.
//
// It is an alias so that metrics.Source and inspect.Source can be this same type without naming it.
type Source = interface{ reporter() Reporter }

// A Protocol is the core of a primitive: a park.Protocol, which cannot be named here.
type Protocol interface{ Repair() }

// A Reporter reaches the counters of the value that embeds it.
type Reporter struct {
	read    func() Figures
	setTime func(on bool)
	core    Protocol
}

// NewReporter returns a Reporter. setTime may be nil.
func NewReporter(read func() Figures, setTime func(on bool)) Reporter {
	return Reporter{read: read, setTime: setTime}
}

// ReporterOf is NewReporter for a primitive.
func ReporterOf(core Protocol, read func() Figures, setTime func(on bool)) Reporter {
	return Reporter{read, setTime, core}
}

func (r Reporter) reporter() Reporter { return r }

// Core returns what ReporterOf was given.
func Core(s Source) Protocol { return s.reporter().core }

// Read returns s's figures, summed over all processes, past and present.
func Read(s Source) Figures { return s.reporter().read() }

// SetTiming turns the sampling of wait and flush times on or off, in all processes.
func SetTiming(s Source, on bool) {
	if setTime := s.reporter().setTime; setTime != nil {
		setTime(on)
	}
}

// Lazy takes the place of a Reporter in a type T whose zero value is valid, so that no constructor
// can store one. It must be T's first field, which T's package checks at compile time.
// M's zero value makes the Reporter when it is needed.
type Lazy[T any, M interface{ Reporter(*T) Reporter }] struct{}

func (l *Lazy[T, M]) reporter() Reporter {
	var maker M
	return maker.Reporter((*T)(unsafe.Pointer(l))) // sound, since a struct and its first field have one address
}

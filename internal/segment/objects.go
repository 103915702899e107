package segment

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// A Phase is a part of the repairs.
type Phase int

// The library's own repairs never wait. A user's function may wait for anything that
// they put right, so it comes after them all. It may wait for a lock too, so each
// lock's function runs aside, on a goroutine of its own.
const (
	Library Phase = iota
	Aside
	Users
)

// PredecessorSize is how much of a replaced region an upgrade keeps.
const PredecessorSize = 192

// A Head starts a primitive's region in every version, and must stay so.
type Head struct {
	// Succeeded is set once the region has no more need of any that it has replaced.
	Succeeded atomic.Bool
}

// An Object is a set or a semaphore that is open in a segment.
type Object interface {
	// Repair runs at each prompt and each poll, and must cost little if nothing is
	// due. It may be called during and after Close.
	Repair(Phase)
	// AwaitRepairs waits for those that have been set aside so far.
	AwaitRepairs()
	// Interrupt ends its waits and refuses later ones. It does not block.
	Interrupt()
	// Close comes after Interrupt, and waits for the calls under way.
	Close()
}

// objects holds an attachment's Objects, by name.
type objects struct {
	mu     sync.Mutex
	byName map[string]*entry
}

type entry struct {
	Object
	unhook []func() // guarded by the lock of objects
}

func (l *objects) all() []*entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.byName))
}

// AddObject enters t under name, unless the name has an object, and returns whichever
// has it now. If the segment is closing, t may be closed before AddObject returns.
func (s *Segment) AddObject(name string, t Object) Object {
	l := &s.objects
	e := &entry{Object: t}
	l.mu.Lock()
	if earlier := l.byName[name]; earlier != nil {
		l.mu.Unlock()
		return earlier.Object
	}
	if l.byName == nil {
		l.byName = map[string]*entry{}
	}
	// Both at once: another opener may be given t, and sleep on it.
	l.byName[name], e.unhook = e, []func(){s.AddDuty(name)}
	l.mu.Unlock()

	unhook := s.OnClose(func() {
		// A call on t may be waiting on any other object.
		for _, other := range l.all() {
			other.Interrupt()
		}
		t.Close()
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	e.unhook = append(e.unhook, unhook)
	return t
}

// RemoveObject undoes AddObject.
func (s *Segment) RemoveObject(name string) {
	l := &s.objects
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, unhook := range l.byName[name].unhook {
		unhook()
	}
	delete(l.byName, name)
}

func (l *objects) repairAll() {
	all := l.all()
	for phase := range Users + 1 {
		for _, e := range all {
			e.Repair(phase)
		}
	}
}

// awaitRepairs calls every object's. Those may be waiting for a later repairAll.
func (l *objects) awaitRepairs() {
	for _, e := range l.all() {
		e.AwaitRepairs()
	}
}

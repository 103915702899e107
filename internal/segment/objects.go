package segment

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// A Pass is one look for repairs that are due.
type Pass struct {
	// Departures is the segment's count of them, read before the pass.
	Departures uint64
	// Force has a repair run here even if another attachment has begun it.
	Force bool
	// Background picks the repairs that run a user's function, which may wait. The others never do.
	Background bool
}

// predecessorSize is how much of a replaced region an upgrade keeps.
const predecessorSize = 192

// A Head starts a primitive's region in every version, and must stay so.
type Head struct {
	// Succeeded is set once the region has no more need of any that it has replaced.
	Succeeded atomic.Bool
}

// An Object is a set or a semaphore that is open in a segment.
type Object interface {
	// Repair runs at each notification and each poll, and must cost little if nothing is
	// due. It reports whether it has left a repair to an attachment that had begun it.
	// It may be called during and after Close.
	Repair(Pass) (leftToAnother bool)
	// AwaitRepairs waits for those that have been started in the background so far.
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
	l.byName[name], e.unhook = e, []func(){s.Subscribe(name)}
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

// RepairAll gives pass to every object.
func (s *Segment) RepairAll(pass Pass) (leftToAnother bool) {
	for _, e := range s.objects.all() {
		leftToAnother = e.Repair(pass) || leftToAnother
	}
	return leftToAnother
}

// awaitRepairs calls every object's. Those may be waiting for a later pass.
func (l *objects) awaitRepairs() {
	for _, e := range l.all() {
		e.AwaitRepairs()
	}
}

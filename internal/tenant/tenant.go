// Package tenant lets the library's own objects follow an attachment's life in
// more steps than the public hooks of package shm offer.
package tenant

import (
	"maps"
	"slices"
	"sync"
)

// A Tenant is a set or a semaphore that is open in a segment.
type Tenant interface {
	// Repair follows a departure. It may be called during and after Close.
	Repair()
	// Interrupt ends its waits and refuses later ones. It does not block.
	Interrupt()
	// Close comes after Interrupt, and waits for the calls under way.
	Close()
}

// A Segment is a *shm.Segment, which embeds a List.
type Segment interface {
	OnClose(func()) (stop func())
	lister
}

type lister interface{ list() *List }

var _ lister = (*List)(nil)

// A List holds an attachment's tenants, by name.
type List struct {
	mu        sync.Mutex
	byName    map[string]*entry
	regionFor func(name string) string
}

// NewList returns an empty List. regionFor answers RegionFor.
func NewList(regionFor func(name string) string) List {
	return List{byName: map[string]*entry{}, regionFor: regionFor}
}

// RegionFor returns the name of the region for a set or a primitive. After an
// upgrade, the one with its own name may hold an earlier layout.
func RegionFor(seg Segment, name string) string { return seg.list().regionFor(name) }

type entry struct {
	Tenant
	unhook func() // guarded by the list's lock
}

func (l *List) list() *List { return l }

func (l *List) all() []*entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.byName))
}

// Add enters t under name, unless the name has a tenant, and returns whichever
// has it now. If the segment is closing, t may be closed before Add returns.
func Add(seg Segment, name string, t Tenant) Tenant {
	l, e := seg.list(), &entry{Tenant: t, unhook: func() {}}
	l.mu.Lock()
	if earlier := l.byName[name]; earlier != nil {
		l.mu.Unlock()
		return earlier.Tenant
	}
	l.byName[name] = e
	l.mu.Unlock()

	unhook := seg.OnClose(func() {
		// A call on t may be waiting on any other tenant.
		for _, other := range l.all() {
			other.Interrupt()
		}
		t.Close()
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	e.unhook = unhook
	return t
}

// Remove undoes Add.
func Remove(seg Segment, name string) {
	l := seg.list()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byName[name].unhook()
	delete(l.byName, name)
}

// RepairAll repairs every tenant.
func RepairAll(seg Segment) {
	for _, e := range seg.list().all() {
		e.Repair()
	}
}

// Package tenant lets the library's own objects follow an attachment's life more
// closely than the public hooks of package shm allow.
package tenant

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/glance"
	"github.com/wakeup/wakeup/internal/kind"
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

// A Tenant is a set or a semaphore that is open in a segment.
type Tenant interface {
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

// An Attachment is what a segment offers its tenants.
type Attachment interface {
	OnClose(f func()) (stop func())
	// Closing reports whether Close has begun.
	Closing() bool
	// Region is the public one, and fails unless all who gave a kind gave the same label.
	Region(label glance.Label, size int) ([]byte, error)
	// Predecessor returns the start of the region that an upgrade has replaced by this one,
	// or nil. It is of any earlier or later version of the family.
	Predecessor(name string, family kind.Family) []byte
	// ExistingRegion returns a region whatever its size, or nil.
	ExistingRegion(name string) []byte

	// Who describes a process, for a report.
	Who(glance.Process) glance.Peer
	// ShowWaiters returns what publishes the number of this process's waiters on a
	// semaphore. Its calls must not overlap.
	ShowWaiters(name string) func(waiters int)

	// AddDuty says that this attachment repairs something, until drop is called. Of
	// attachments with the same duties, a departure prompts only one.
	AddDuty(name string) (drop func())
	// Prompt has the tenants of enough attachments repaired to cover every duty.
	Prompt()
	// Sweep looks for deaths. Neither it nor Prompt waits, so a repair may call them.
	Sweep()
	// Burials rises at least once for each death, before that is seen as a departure.
	Burials() uint64
}

// A List holds an attachment's tenants, by name.
type List struct {
	Attachment
	mu     sync.Mutex
	byName map[string]*entry
}

type entry struct {
	Tenant
	unhook []func() // guarded by the list's lock
}

// A Link leads from the shm.Segment that embeds it to its List, and adds nothing
// to its API.
type Link struct{ list *List }

// NewLink returns a Link to an empty List.
func NewLink(a Attachment) Link { return Link{&List{Attachment: a, byName: map[string]*entry{}}} }

func (l Link) tenants() *List { return l.list }

// A Segment is a *shm.Segment.
type Segment interface{ tenants() *List }

var _ Segment = Link{}

// Of returns a segment's tenants.
func Of(seg Segment) *List { return seg.tenants() }

func (l *List) all() []*entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.byName))
}

// Add enters t under name, unless the name has a tenant, and returns whichever
// has it now. If the segment is closing, t may be closed before Add returns.
func (l *List) Add(name string, t Tenant) Tenant {
	e := &entry{Tenant: t}
	l.mu.Lock()
	if earlier := l.byName[name]; earlier != nil {
		l.mu.Unlock()
		return earlier.Tenant
	}
	// Both at once: another opener may be given t, and sleep on it.
	l.byName[name], e.unhook = e, []func(){l.AddDuty(name)}
	l.mu.Unlock()

	unhook := l.OnClose(func() {
		// A call on t may be waiting on any other tenant.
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

// Remove undoes Add.
func (l *List) Remove(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, unhook := range l.byName[name].unhook {
		unhook()
	}
	delete(l.byName, name)
}

// RepairAll calls every tenant's Repair.
func (l *List) RepairAll() {
	all := l.all()
	for phase := range Users + 1 {
		for _, e := range all {
			e.Repair(phase)
		}
	}
}

// AwaitRepairs calls every tenant's. Those may be waiting for a later RepairAll.
func (l *List) AwaitRepairs() {
	for _, e := range l.all() {
		e.AwaitRepairs()
	}
}

// Package shm provides segments: memory that several processes share, divided
// into named regions, with a record of who is attached and alive.
//
// Unrelated processes find a segment by name or path; children can inherit
// one by descriptor. A segment appears whole or not at all, with all its space
// reserved, so a full file system is an error at creation and never a fault
// later.
//
// A segment holds live state, not stored data: it is not synced to disk. An attachment that
// finds nobody attached begins a new run. The embedder's regions, semaphores' tokens, a proc
// array's next ID and any repair that is owed stay. Positions, standby configs, closures and
// requests start anew, since the log that they spoke of may have changed. Config.Fresh
// discards everything. A segment of an earlier release is upgraded in place.
//
// Processes that share a segment trust each other. Damaged contents give
// [ErrBroken] where they are noticed, but nothing stops a peer from writing lies
// or truncating the file.
//
// Segments need Linux with /proc mounted. Elsewhere every way of getting one
// returns [errors.ErrUnsupported].
package shm

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/tenant"
)

var (
	// ErrClosed is returned for a segment that was closed, and by everything
	// that was opened in it.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that shared state is damaged, or that a process died
	// where its work cannot be repaired. Survivors can call [Segment.Remove]
	// and create the segment anew under the same name.
	ErrBroken = errs.ErrBroken
	// ErrMismatch means that a region exists with another size or shape.
	ErrMismatch = errs.ErrMismatch
	// ErrNotSegment means that a file is empty, truncated, unfinished or foreign.
	ErrNotSegment = errs.New("not a whole wakeup segment")
	// ErrVersion means that a segment has a later layout version; or that a live process is
	// using an earlier one, or another version of the set or primitive that the error names.
	ErrVersion = errs.New("segment has another layout version")
	// ErrFull means that a segment has no room for another region or process.
	ErrFull = errs.New("segment is full")
)

type link = tenant.Link

// A Segment is one attachment to shared memory. It is safe for concurrent use,
// and stays attached until Close.
type Segment struct {
	link

	path    string   // empty if anonymous or inherited
	file    *os.File // this attachment's own open file description; its lock proves life
	mem     []byte
	head    *header
	self    Process
	first   bool
	created bool
	claim   claim
	nameMu  sync.Mutex // the name's lock does not keep this attachment's goroutines apart

	closed      atomic.Bool
	closeOnce   sync.Once
	hearsEvents bool
	lookout     lookout
	alarm       alarm
	watchers    sync.WaitGroup // the poll and the listener

	recoverMu   sync.Mutex    // held while announcing
	announced   atomic.Uint64 // the departures that hooks and tenants have heard of
	departureMu sync.Mutex    // held while a user's departure hook runs
	onDeparture hooks
	onClose     hooks
}

// start maps the file and enters this process in it. It needs the gate.
func (s *Segment) start() error {
	p, err := readPreamble(s.file)
	if err == nil || errors.Is(err, errUnfinished) { // only its maker gets this far with that
		err = keepOutOldProcesses(s.file, p)
	}
	if err != nil {
		return err
	}
	// A mapping keeps its description open, and a reader of a dead process's /proc files can
	// keep the mapping. So it must not be the description whose lock proves life.
	mapped := s.file
	if other, err := reopen(s.file); err == nil { // its mode may not let its own creator open it
		defer other.Close()
		mapped = other
	}
	if s.mem, err = mapFile(mapped, int(p.Size)); err != nil {
		return err
	}
	s.head = overlay.Value[header](s.mem)
	if s.path == "" {
		err = s.claimInherited()
	} else if s.first {
		s.head.path[copy(s.head.path[:len(s.head.path)-1], s.claim.path)] = 0
		s.forgetRemover()
	}
	if err == nil {
		err = s.enrol()
	}
	if err != nil {
		unmap(s.mem)
		return err
	}
	s.link = tenant.NewLink(attachment{s})
	s.startWatching()
	return nil
}

// Close ends all this process's waits in the segment with [ErrClosed], then
// waits for calls and repairs under way, and detaches. It does not remove the name.
// Closing again does nothing. Close must not be called from a function that
// the segment or one of its primitives is running.
//
// A call that races with Close cannot fault. The bytes of a region, though,
// are no longer shared after Close, and must not be used.
func (s *Segment) Close() (err error) {
	s.closeOnce.Do(func() {
		s.closed.Store(true)
		s.awaitDepartureHooks()
		s.onClose.run()
		s.stopWatching() // only now: a repair may have been waiting on a tenant

		s.recoverMu.Lock()
		defer s.recoverMu.Unlock()
		// Lock-free calls may still be running. Give them zeroes until
		// the collector shows that none is left. Announce the departure only
		// then, so that peers repair whatever such a call left half done.
		err = errors.Join(blank(s.mem), s.withdraw())
		s.claim.drop()
		closeLocked(s.file)
		retire(s)
	})
	return fail("close", s.file.Name(), err)
}
